/* Several daemons behind one address, each on a host of its own, as docs/instances.md has them. */
#include <arpa/inet.h>

#include "support/harness.h"
#include "support/upgrades.h"

#define EXAMPLES SOURCE_DIR "/conf/examples/"
#define SHARED_IP "192.0.2.10"
#define SHARED_PORT 1883
#define SHARED_ADDRESS SHARED_IP ":1883"
#define SERVERS 3

struct host {
    struct netns netns;
    int number;
    struct culvertd *daemon;
};

/* A switch for the hosts, which is also their router, 192.0.2.1, and has the servers. */
static struct netns network;
static struct background_server *servers[SERVERS];

static void create_network(void) {
    network = netns_create();
    run_ok("ip link add lan type bridge && ip address add 192.0.2.1/24 dev lan && "
           "ip link set lan up");
    for (int i = 0; i < SERVERS; i++) {
        run_ok("ip address add 10.0.1.%d dev lo", i + 2);
        servers[i] = echo_server_start(format("10.0.1.%d:1883", i + 2), "");
    }
}

/* It has 192.0.2.NUMBER on eth0. The test is left in it. */
static struct host add_host(int number) {
    const struct host host = {netns_create(), number, NULL};
    run_ok("ip link add eth0 type veth peer name port%d netns /proc/%d/fd/%d && "
           "ip address add 192.0.2.%d/24 dev eth0 && ip link set eth0 up && "
           "ip route add default via 192.0.2.1",
           number, getpid(), network.fd, number);
    netns_enter(network);
    run_ok("ip link set port%d master lan up", number);
    netns_enter(host.netns);
    return host;
}

/* keepalived gets mounts of its own, with the user and the control socket that the package makes.
 */
static struct host start_under_keepalived(int number) {
    struct host host = add_host(number);
    const char *folder = scratch_path(format("host%d", number));
    run_ok("mkdir -p %s/run/culvert && cd %s && chown nobody run/culvert && "
           "install -m 755 '" CULVERTCTL "' . && "
           "sed \"s|/usr/bin/culvertctl|$PWD/culvertctl|\" '" EXAMPLES "keepalived.conf' > conf && "
           "sed '/^culvert:/d; s/^nobody:/culvert:/' /etc/passwd > passwd",
           folder, folder);
    host.daemon = culvertd_start_with(
        &(struct culvertd_options){.process.unprivileged = true,
                                   .control = format("%s/run/culvert/control.sock", folder)},
        "control: %s/run/culvert/control.sock\n%s", folder,
        file_read(EXAMPLES "floating-address.yaml"));
    process_start("unshare --mount sh -c 'cd %s && mount --bind passwd /etc/passwd && "
                  "mount --bind run /run && "
                  "exec /usr/sbin/keepalived --dont-fork --no-syslog --log-console -f $PWD/conf'",
                  folder);
    return host;
}

static bool holds_the_address(const struct host *host) {
    netns_enter(host->netns);
    const bool holds = strstr(run_ok("ip -4 address show dev eth0"), SHARED_IP "/");
    netns_enter(network);
    return holds;
}

/* It gives up soon, since the kernel's second SYN would come a whole second later. */
static bool is_served(void) {
    const struct timeval limit = {.tv_usec = 250000};
    const struct sockaddr_in address = {AF_INET, htons(SHARED_PORT), {inet_addr(SHARED_IP)}, {0}};
    cleanup_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    return connect(fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
           send(fd, "?", 1, MSG_NOSIGNAL) == 1 && recv(fd, &(char){0}, 1, 0) == 1;
}

static void expect_takeover_after(void (*fail)(const struct host *active)) {
    create_network();
    const struct host hosts[] = {start_under_keepalived(2), start_under_keepalived(3)};
    bool first_is_active;
    eventually((first_is_active = holds_the_address(&hosts[0])) != holds_the_address(&hosts[1]) &&
               is_served());
    const struct host *active = &hosts[!first_is_active], *standby = &hosts[first_is_active];
    const long accepted = stat_number(standby->daemon, "totals.accepted");

    const double failed_at = now_seconds();
    fail(active);
    eventually(is_served() && stat_number(standby->daemon, "totals.accepted") > accepted);
    const double gap = now_seconds() - failed_at;
    cr_log_info("served again after %.1f s", gap);
    cr_assert(gap < 5 || SANITIZED, "it took %.1f s", gap);
    cr_assert(holds_the_address(standby));
}

static void kill_the_daemon(const struct host *host) {
    culvertd_signal(host->daemon, SIGKILL);
    culvertd_wait(host->daemon);
}

/* Its keepalived cannot tell the other that it gives up. */
static void unplug(const struct host *host) {
    run_ok("ip link set port%d nomaster", host->number);
    kill_the_daemon(host);
}

static void cut_off_from_the_servers(const struct host *host) {
    netns_drop(format("ip saddr 192.0.2.%d ip daddr 10.0.1.0/24", host->number));
}

SystemTest(instances, keepalived_moves_the_address_from_a_lost_machine) {
    expect_takeover_after(unplug);
}

SystemTest(instances, keepalived_moves_the_address_from_a_dead_daemon) {
    expect_takeover_after(kill_the_daemon);
}

SystemTest(instances, keepalived_moves_the_address_from_a_machine_without_servers) {
    expect_takeover_after(cut_off_from_the_servers);
    netns_drop_nothing();
}

/* Each lists the servers in another order. The test is left among the clients, 198.51.100.0/25. */
static void start_behind_ecmp(struct culvertd *daemons[static 3]) {
    create_network();
    for (int i = 0; i < 3; i++) {
        add_host(i + 2);
        run_ok("ip address add " SHARED_IP " dev lo");
        daemons[i] =
            culvertd_start("listeners: {mqtt: {listen: '" SHARED_ADDRESS "', to: brokers}}\n"
                           "pools: {brokers: {balance: source_hash, servers: [%s, %s, %s]}}",
                           servers[i]->address, servers[(i + 1) % SERVERS]->address,
                           servers[(i + 2) % SERVERS]->address);
    }
    netns_enter(network);
    netns_sysctl("net/ipv4/ip_forward", "1");
    /* Addresses and ports. Policy 1 would take the hash that a veth passes on from the sender's
     * socket, which changes with a retransmission. */
    netns_sysctl("net/ipv4/fib_multipath_hash_policy", "3");
    netns_sysctl("net/ipv4/fib_multipath_hash_fields", "0x37");
    run_ok("ip route add " SHARED_IP " nexthop via 192.0.2.2 nexthop via 192.0.2.3 "
           "nexthop via 192.0.2.4");
    const struct netns clients = netns_create();
    netns_join("wan", clients, "198.51.100.1/24", network, "198.51.100.254/24");
    run_ok("ip route add local 198.51.100.0/25 dev lo && ip route add default via 198.51.100.254");
}

/* Opens connections until each daemon has had one. Returns their number. */
static size_t reach_each(struct culvertd *const daemons[static 3], const char *source,
                         int clients[static 100]) {
    size_t count = 0;
    long accepted[3];
    for (int i = 0; i < 3; i++)
        accepted[i] = stat_number(daemons[i], "totals.accepted");
    for (int i = 0; i < 3; i++) {
        while (stat_number(daemons[i], "totals.accepted") == accepted[i]) {
            cr_assert_lt(count, 100, "the route leaves daemon %d out", i);
            clients[count] = client_connect_from(source, SHARED_ADDRESS);
            expect_echo(clients[count++], "hello");
        }
    }
    return count;
}

SystemTest(instances, behind_ecmp_each_sends_a_client_to_the_same_server) {
    struct culvertd *daemons[3];
    start_behind_ecmp(daemons);
    bool is_used[SERVERS] = {0};
    for (int client = 1; client <= 16; client++) {
        const size_t count = reach_each(daemons, format("198.51.100.%d:0", client), (int[100]){0});
        for (int i = 0; i < SERVERS; i++) {
            const unsigned accepted = atomic_exchange(&servers[i]->accepted, 0);
            cr_assert(accepted == 0 || accepted == count, "client %d was split", client);
            is_used[i] |= accepted > 0;
        }
    }
    cr_assert(is_used[0] && is_used[1] && is_used[2]);
}

SystemTest(instances, behind_ecmp_each_is_upgraded_under_load) {
    struct culvertd *daemons[3];
    start_behind_ecmp(daemons);
    int clients[100];
    const size_t count = reach_each(daemons, "198.51.100.1:0", clients);
    struct traffic *traffic = traffic_start(SHARED_ADDRESS, 9, 6);
    for (int i = 0; i < 3; i++) {
        upgrade(daemons[i]);
        traffic_expect_progress(traffic);
    }
    traffic_finish(traffic);
    for (size_t i = 0; i < count; i++)
        expect_echo(clients[i], "still there");
}
