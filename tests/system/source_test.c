/* A pool's `source` as a range and as `client`, in private network namespaces. */
#include "support/harness.h"
#include "support/openings.h"
#include "support/sshd.h"
#include "support/visits.h"

#define ONLY_CAP_NET_RAW "setpriv --inh-caps=-all --bounding-set=-all,+net_raw"
#define NO_CAPABILITY "setpriv --inh-caps=-all --bounding-set=-all"

/* The commands that culvert.yaml(5) gives for the proxy's host. */
#define DELIVER_REPLIES_LOCALLY                                                                    \
    "nft add table inet culvert\n"                                                                 \
    "nft add chain inet culvert replies '{ type filter hook prerouting priority mangle; }'\n"      \
    "nft add rule inet culvert replies meta l4proto tcp socket transparent 1 meta mark set 1\n"    \
    "ip -4 rule add fwmark 1 lookup 100\n"                                                         \
    "ip -6 rule add fwmark 1 lookup 100\n"                                                         \
    "ip -4 route add local default dev lo table 100\n"                                             \
    "ip -6 route add local default dev lo table 100\n"

static const char *host_of(const char *address) {
    return format("%.*s", (int)(strrchr(address, ':') - address), address);
}

/* The host that the server sees for a client, once bytes have passed both ways. */
static const char *host_seen(int client, const struct server *server) {
    const struct link link = {client, server_accept(server)};
    expect_relayed(link);
    return host_of(socket_peer_address(link.server));
}

static const char *file_with(const char *server, const char *source) {
    return format("listeners: {front: {listen: ':2000', to: {servers: '%s', source: %s}}}", server,
                  source);
}

SystemTest(source, each_client_keeps_its_own_address_in_an_ipv6_range) {
    netns_create();
    skip_unless_ipv6();
    run_ok("ip route add local fd00:1::/64 dev lo");
    const struct server server = server_listen("[::1]:1001");
    culvertd_start("%s", file_with(server.address, "[127.0.0.0/8, 'fd00:1::/64']"));
    const char *a = host_seen(client_connect_from("127.0.0.2:0", "127.0.0.1:2000"), &server);
    const char *b = host_seen(client_connect_from("127.0.0.3:0", "127.0.0.1:2000"), &server);
    expect_contains(a, "[fd00:1::");
    cr_assert_str_neq(a, b);
    cr_assert_str_eq(host_seen(client_connect_from("127.0.0.2:0", "127.0.0.1:2000"), &server), a);
}

/* With two ports for each address, one client fills `capacity` connections and no more. */
static void expect_capacity(const char *server, const char *source, int capacity, bool is_limit) {
    named_server_start(server, 'a');
    const struct culvertd *daemon = culvertd_start("%s", file_with(server, source));
    netns_sysctl("net/ipv4/ip_local_port_range", "20000 20001");
    for (int i = 0; i < capacity; i++)
        cr_assert_eq(
            visit_open_with(format("127.0.0.1:%d", 3000 + 7 * i), "127.0.0.1:2000", "").server, 'a',
            "connection %d", i);
    if (!is_limit)
        return;
    cr_assert_eq(visit_from("127.0.0.1:2999", "127.0.0.1:2000"), TURNED_AWAY);
    culvertd_expect_log(daemon, "no source port is free");
    cr_assert_eq(server_number(daemon, server, "failures"), 0);
}

SystemTest(source, a_range_has_the_ports_of_all_its_addresses) {
    netns_create();
    expect_capacity("127.0.0.1:1001", "127.9.0.0/29", 12, true);
}

SystemTest(source, an_ipv6_range_has_the_ports_of_all_its_addresses) {
    netns_create();
    skip_unless_ipv6();
    run_ok("ip route add local fd00:1::/64 dev lo");
    expect_capacity("[::1]:1001", "'fd00:1::/126'", 6, true);
}

SystemTest(source, one_client_can_use_more_of_a_range_than_one_connect_tries) {
    netns_create();
    expect_capacity("127.0.0.1:1001", "127.0.0.0/8", 100, false);
}

SystemTest(source, no_free_port_without_a_source_is_not_the_servers_failure) {
    netns_create();
    expect_capacity("127.0.0.1:1001", "[]", 2, true);
}

SystemTest(source, a_host_without_ipv6_finds_an_ipv6_server_down) {
    netns_create();
    skip_unless_ipv6();
    netns_sysctl("net/ipv6/conf/all/disable_ipv6", "1");
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 2000, to: {servers: '[::1]:1001', check: true}}}");
    expect_server_state(daemon, "[::1]:1001", "down");
    culvertd_expect_log(daemon, "Network is unreachable");
}

SystemTest(source, one_that_cannot_work_is_refused_at_start_and_reload) {
    netns_create();
    skip_unless_ipv6();
    run_ok("ip address add 192.0.2.1/32 dev lo");
    const char *const cases[][3] = {
        {"127.0.0.1:1", "client", "needs the capability CAP_NET_RAW"},
        {"127.0.0.1:1", "192.0.2.0/24", "ip route add local 192.0.2.0/24 dev lo"},
        {"[::1]:1", "'fd00:1::/64'", "ip route add local fd00:1::/64 dev lo"},
        {"198.51.100.1:1", "127.0.0.0/8", "a loopback \"source\" cannot reach"},
    };
    const struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.wrapper = NO_CAPABILITY}, "%s",
                            file_with("192.0.2.1:1", "127.0.0.0/8"));
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        culvertd_rewrite(daemon, "%s", file_with(cases[i][0], cases[i][1]));
        expect_contains(control_error(daemon, "reload"), cases[i][2]);
        const char *command = format(NO_CAPABILITY " '" CULVERTD "' -c %s --control %s",
                                     daemon->config_path, scratch_path("second.sock"));
        const struct outcome start = run("%s", command);
        cr_assert_neq(start.status, 0);
        expect_contains(start.errors, cases[i][2]);
        run_ok("%s --check", command); /* the file may be meant for another host */
    }
    culvertd_rewrite(daemon, "%s", file_with("127.0.0.1:1", "192.0.2.2"));
    control_ok(daemon, "reload"); /* a floating address may come later */
    culvertd_expect_log(daemon, "192.0.2.2 is not an address of this host");
}

struct hosts {
    struct netns client, proxy, server;
};

static void add_ipv6(struct netns netns, const char *device, const char *address) {
    netns_enter(netns);
    run_ok("ip address add %s/64 dev %s nodad", address, device);
}

/* Client and server each have a link to the proxy. Leaves the thread on the proxy's host. */
static struct hosts hosts_create(void) {
    struct hosts hosts = {netns_create(), netns_create(), netns_create()};
    skip_unless_ipv6();
    netns_join("front", hosts.proxy, "192.0.2.1/24", hosts.client, "192.0.2.2/24");
    netns_join("back", hosts.proxy, "198.51.100.1/24", hosts.server, "198.51.100.2/24");
    add_ipv6(hosts.client, "front", "2001:db8:1::2");
    add_ipv6(hosts.server, "back", "2001:db8:2::2");
    run_ok("ip -4 route add default via 198.51.100.1 && ip -6 route add default via 2001:db8:2::1");
    add_ipv6(hosts.proxy, "front", "2001:db8:1::1");
    add_ipv6(hosts.proxy, "back", "2001:db8:2::1");
    netns_sysctl("net/ipv4/conf/all/rp_filter", "1");
    run_ok("ip route add default via 192.0.2.2");
    return hosts;
}

static struct server listen_on_server(const struct hosts *hosts, const char *address) {
    netns_enter(hosts->server);
    const struct server server = server_listen(address);
    netns_enter(hosts->proxy);
    return server;
}

static struct culvertd *start_transparent(const struct server *server, const char *keys) {
    return culvertd_start_with(
        &(struct culvertd_options){.wrapper = ONLY_CAP_NET_RAW},
        "defaults: {source: client, %s}\nlisteners: {front: {listen: ':2000', to: '%s'}}", keys,
        server->address);
}

static void expect_transparency(const char *client, const char *front, const char *back) {
    const struct hosts hosts = hosts_create();
    run_ok("set -e\n" DELIVER_REPLIES_LOCALLY);
    const struct server server = listen_on_server(&hosts, back);
    start_transparent(&server, "");
    netns_enter(hosts.client);
    cr_assert_str_eq(host_seen(client_connect(front), &server), client);
}

SystemTest(source, the_server_sees_an_ipv4_client) {
    expect_transparency("192.0.2.2", "192.0.2.1:2000", "198.51.100.2:1001");
}

SystemTest(source, the_server_sees_an_ipv6_client) {
    expect_transparency("[2001:db8:1::2]", "[2001:db8:1::1]:2000", "[2001:db8:2::2]:1001");
}

SystemTest(source, the_server_sees_the_proxy_for_a_client_of_the_other_family) {
    expect_transparency("198.51.100.1", "[2001:db8:1::1]:2000", "198.51.100.2:1001");
}

SystemTest(source, the_server_sees_the_client_of_a_proxy_header) {
    const struct hosts hosts = hosts_create();
    run_ok("set -e\n" DELIVER_REPLIES_LOCALLY);
    const struct server server = listen_on_server(&hosts, "198.51.100.2:1001");
    start_transparent(&server, "accept_proxy: 192.0.2.2");
    netns_enter(hosts.client);
    const int client = client_connect("192.0.2.1:2000");
    send_text(client, proxy_v1_line("203.0.113.7:5", "192.0.2.9:6"));
    cr_assert_str_eq(host_seen(client, &server), "203.0.113.7");
}

SystemTest(source, without_the_routing_checks_pass_and_the_log_says_what_is_missing) {
    const struct hosts hosts = hosts_create();
    const struct server server = listen_on_server(&hosts, "198.51.100.2:1001");
    const struct culvertd *daemon = start_transparent(
        &server, "check: {interval: 24h, timeout: 60s}, retries: 0, timeouts: {connect: 200ms}");
    expect_server_state(daemon, server.address, "up");
    netns_enter(hosts.client);
    expect_turned_away("192.0.2.1:2000");
    culvertd_expect_log(daemon, "replies must be routed to this host");
}

SystemTest(source, the_log_names_a_loopback_source_once_the_server_has_moved_away) {
    hosts_create();
    run_ok("ip address add 198.51.100.9/32 dev lo");
    const struct culvertd *daemon =
        culvertd_start("%s", file_with("198.51.100.9:1", "127.0.0.0/8"));
    run_ok("ip address del 198.51.100.9/32 dev lo");
    expect_turned_away("127.0.0.1:2000");
    culvertd_expect_log(daemon, "cannot reach another host");
}

/* Logs in through port 443, and returns the address that sshd logged for it. */
static const char *log_in(const struct process *sshd, const char *key, const char *from) {
    static const char accepted[] = "Accepted publickey for guest from ";
    const size_t logged = strlen(file_read(sshd->errors_path));
    run("ssh -F none -i %s -b %s -o IdentityAgent=none -o BatchMode=yes "
        "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -p 443 guest@127.0.0.1 true",
        key, from);
    const char *line;
    eventually((line = strstr(file_read(sshd->errors_path) + logged, accepted)));
    line += strlen(accepted);
    return format("%.*s", (int)strcspn(line, " "), line);
}

SystemTest(source, sshd_tells_the_clients_of_the_example_apart) {
    netns_create();
    const char *key = scratch_path("key");
    run_ok("ssh-keygen -q -t ed25519 -N '' -f %s", key);
    const struct process *sshd = sshd_start("127.0.0.1:22", key);
    const char *example = file_read(SOURCE_DIR "/conf/examples/ssh-and-tls.yaml");
    struct culvertd *daemon = culvertd_start("%s", example);
    const char *a = log_in(sshd, key, "127.0.0.2"), *b = log_in(sshd, key, "127.0.0.3");
    cr_assert_str_neq(a, b);

    culvertd_stop(daemon);
    culvertd_start("%s", example);
    cr_assert_str_eq(log_in(sshd, key, "127.0.0.3"), b);
    cr_assert_str_eq(log_in(sshd, key, "127.0.0.2"), a);
}
