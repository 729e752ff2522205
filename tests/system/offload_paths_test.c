/* Forwarding in the kernel across networks that differ, change and lose packets. */
#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "support/harness.h"
#include "support/offloaded.h"
#include "support/programs.h"

static const struct rig_options ipv4 = {0}, ipv6 = {.ipv6 = true};

static void expect_forwarding_in(const struct rig *rig) {
    const struct proxied proxy = offloaded_start(rig, "", "");
    const struct link link = proxied_link(&proxy);
    expect_forwarded(proxy.daemon, link);
    expect_whole_streams(&proxy, link);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);

    const struct link killed = proxied_link(&proxy);
    control_ok(proxy.daemon, "kill listener=front");
    expect_reset(killed.client);
    expect_reset(killed.server);
}

/* One test for each address family, whose body gets the rig's options. */
#define FamilyTest(name)                                                                           \
    static void name(struct rig_options options);                                                  \
    SystemTest(offload_paths, name##__ipv4) {                                                      \
        name(ipv4);                                                                                \
    }                                                                                              \
    SystemTest(offload_paths, name##__ipv6) {                                                      \
        name(ipv6);                                                                                \
    }                                                                                              \
    static void name(struct rig_options options)

FamilyTest(through_routers) {
    options.routed = true;
    expect_forwarding_in(rig_create(options));
}

FamilyTest(with_real_checksums) {
    options.links = LINKS_NO_OFFLOADS;
    expect_forwarding_in(rig_create(options));
}

/* Packets arrive with their checksums left open, and the proxy's device cannot finish them. */
FamilyTest(from_a_device_with_offloads_to_one_without) {
    const struct rig *rig = rig_create(options);
    rig_run(rig, rig->proxy, "ethtool -K front tx off && ethtool -K back tx off");
    expect_forwarding_in(rig);
}

FamilyTest(with_loss_and_reordering) {
    options.links = LINKS_LOSSY;
    const struct rig *rig = rig_create(options);
    expect_forwarding_in(rig);
    cr_assert(rig->clients.wire->lost > 0 && rig->servers.wire->reordered > 0);
}

static struct tcp_info tcp_info_of(int fd) {
    struct tcp_info info;
    cr_assert_eq(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}), 0);
    return info;
}

/* A sender that is told of more room than there is goes past the window. The reader then ignores
 * its ACKs too, so the other direction stalls. */
SystemTest(offload_paths, with_three_window_scales) {
    const struct rig *rig = rig_create(ipv4);
    rig_tune_route(rig, &rig->clients, "window 100000");
    rig_run(rig, rig->proxy, "echo 4096 131072 500000000 > /proc/sys/net/ipv4/tcp_rmem");
    const struct proxied proxy = offloaded_start(rig, "", "");
    const struct link link = proxied_link(&proxy);
    const struct tcp_info client = tcp_info_of(link.client), server = tcp_info_of(link.server);
    cr_assert(client.tcpi_rcv_wscale < server.tcpi_rcv_wscale &&
              server.tcpi_rcv_wscale < server.tcpi_snd_wscale);

    struct payload up = {.seed = 1}, down = {.seed = 2};
    payload_send_until_blocked(link.client, &up);
    payload_send_until_blocked(link.server, &down);
    payload_expect(link.server, &(struct payload){.seed = 1}, up.offset);
    payload_expect(link.client, &(struct payload){.seed = 2}, down.offset);
    expect_whole_streams(&proxy, link);
    const struct netns ends[] = {rig->clients.end, rig->servers.end};
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        const char *drops = rig_run(rig, ends[i], "nstat -as '*ZeroWindowDrop' '*BeyondWindow'");
        cr_assert_null(strstr(drops, "Window"), "%s", drops);
    }
}

SystemTest(offload_paths, with_window_scaling_on_one_leg_only) {
    const struct rig *rig = rig_create(ipv4);
    rig_set_tcp(rig, rig->clients.end, "window_scaling", 0);
    expect_forwarding_in(rig);
}

SystemTest(offload_paths, with_no_tcp_options_on_either_leg) {
    const struct rig *rig = rig_create((struct rig_options){.links = LINKS_LOSSY});
    for (const char *const *name = STRINGS("timestamps", "sack", "window_scaling"); *name; name++)
        rig_set_tcp(rig, rig->proxy, *name, 0);
    expect_forwarding_in(rig);
}

FamilyTest(with_a_narrower_link_to_the_client) {
    options.links = LINKS_NO_OFFLOADS;
    const struct rig *rig = rig_create(options);
    rig_narrow(rig, "front", rig->proxy, rig->clients.end);
    expect_forwarding_in(rig);
}

/* The end on the other side can only learn of it by ICMP. A veth with offloads would pass large
 * packets whatever its MTU. */
static void expect_to_survive_narrowing(struct rig_options options, bool at_router) {
    options.links = LINKS_NO_OFFLOADS;
    options.routed = at_router;
    for (int at_clients = 0; at_clients < 2; at_clients++) {
        const struct rig *rig = rig_create(options);
        const struct rig_side *side = at_clients ? &rig->clients : &rig->servers;
        const struct proxied proxy = offloaded_start(rig, "", "");
        const struct link link = proxied_link(&proxy);
        rig_narrow(rig, at_router ? "far" : side->device, at_router ? side->router : rig->proxy,
                   side->end);
        expect_whole_streams(&proxy, link);
        cr_assert_eq(tcp_info_of(at_clients ? link.server : link.client).tcpi_pmtu, 1300);
    }
}

FamilyTest(a_path_narrows_at_a_router) {
    expect_to_survive_narrowing(options, true);
}

FamilyTest(the_proxys_own_links_narrow) {
    expect_to_survive_narrowing(options, false);
}

FamilyTest(a_peer_changes_its_mac_address) {
    const struct rig *rig = rig_create(options);
    const struct proxied proxy = offloaded_start(rig, "", "");
    const struct link link = proxied_link(&proxy);
    rig_run(rig, rig->servers.end,
            "cd /proc/sys/net && echo 1 > ipv4/conf/back/arp_notify && "
            "echo 1 > ipv6/conf/back/ndisc_notify && ip link set back address 02:00:00:00:00:01");
    expect_whole_streams(&proxy, link);
}

SystemTest(offload_paths, the_route_to_a_peer_moves_to_another_interface) {
    const struct rig *rig = rig_create(ipv4);
    netns_join("spare", rig->proxy, "203.0.113.1/24", rig->servers.end, "203.0.113.2/24");
    const struct proxied proxy = offloaded_start(rig, "", "");
    const struct link link = proxied_link(&proxy);
    rig_run(rig, rig->proxy, "ip route add %s via 203.0.113.2", rig->servers.ip);
    rig_run(rig, rig->servers.end, "ip route add %s via 203.0.113.1 && ip link set back down",
            rig->servers.proxy_ip);
    expect_whole_streams(&proxy, link);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
}

/* The address moves from "back" to an interface on top of it, so the hooks see each packet twice.
 */
static void stack_on_back(const struct rig *rig, const char *kind) {
    netns_enter(rig->proxy);
    const struct outcome added = run("ip link add name stacked %s", kind);
    if (added.status != 0)
        cr_skip_test("needs a device of %s: %s", kind, added.errors);
    rig_run(rig, rig->proxy,
            "ip address flush back && ip address add %s/25 dev stacked && ip link set stacked up",
            rig->servers.proxy_ip);
}

SystemTest(offload_paths, through_a_bridge) {
    const struct rig *rig = rig_create(ipv4);
    stack_on_back(rig, "type bridge");
    rig_run(rig, rig->proxy, "ip link set back master stacked");
    expect_forwarding_in(rig);
}

/* The daemon's socket would give up on a peer whose answers it finds wrong. */
SystemTest(offload_paths, keepalive_probes_are_answered_through_a_bridge) {
    const struct rig *rig = rig_create(ipv4);
    stack_on_back(rig, "type bridge");
    rig_run(rig, rig->proxy, "ip link set back master stacked");
    const struct proxied proxy = offloaded_start(rig, "", "keepalive: 1s");
    expect_forwarded(proxy.daemon, proxied_link(&proxy));
    expect_probes_answered(rig, &proxy);
}

/* Its keepalive answers are small and still pass, so nothing else would end it. */
SystemTest(offload_paths, a_peer_whose_segments_come_in_fragments_is_reset) {
    const struct rig *rig =
        rig_create((struct rig_options){.routed = true, .links = LINKS_NO_OFFLOADS});
    const struct proxied proxy = offloaded_start(rig, "", "keepalive: 1s");
    const struct link link = proxied_link(&proxy);
    setsockopt(link.client, IPPROTO_IP, IP_MTU_DISCOVER, &(int){IP_PMTUDISC_DONT}, sizeof(int));
    rig_run(rig, rig->clients.router, "ip link set front mtu 1300");
    send_bytes(link.client, allocate(1400), 1400);
    expect_reset(link.server);
    expect_reset(link.client);
    culvertd_expect_log(proxy.daemon, "no longer pass the offload hooks");
}

SystemTest(offload_paths, through_a_macvlan) {
    const struct rig *rig = rig_create(ipv4);
    stack_on_back(rig, "link back type macvlan");
    expect_forwarding_in(rig);
}

static void set_tcp_option(int fd, int name, int value) {
    if (setsockopt(fd, IPPROTO_TCP, name, &value, sizeof value) < 0)
        cr_skip_test("needs TCP_REPAIR: %s", strerror(errno));
}

static struct sockaddr_in ipv4_address(const char *ip, int port) {
    return (struct sockaddr_in){AF_INET, htons(port), {inet_addr(ip)}, {0}};
}

/* Connects over IPv4 with this initial sequence number. */
static struct link link_numbered_from(const struct proxied *proxy, uint32_t number) {
    const int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    set_tcp_option(client, TCP_REPAIR, TCP_REPAIR_ON);
    set_tcp_option(client, TCP_REPAIR_QUEUE, TCP_SEND_QUEUE);
    set_tcp_option(client, TCP_QUEUE_SEQ, (int)number);
    set_tcp_option(client, TCP_REPAIR, TCP_REPAIR_OFF_NO_WP);
    const struct sockaddr_in front =
        ipv4_address(proxy->rig->clients.proxy_ip, address_port(proxy->address));
    cr_assert_eq(connect(client, (const struct sockaddr *)&front, sizeof front), 0);
    const struct link link = {client, server_accept(&proxy->server)};
    offload_hand_over(proxy->daemon, link);
    return link;
}

SystemTest(offload_paths, sequence_numbers_wrap_amid_loss) {
    const struct proxied proxy =
        offloaded_start(rig_create((struct rig_options){.links = LINKS_LOSSY}), "", "");
    /* Before the hand-over, in mid-stream, and where a signed number would. */
    const uint32_t numbers[] = {UINT32_MAX - 2, UINT32_MAX - MIB, INT32_MAX - MIB};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        expect_whole_streams(&proxy, link_numbered_from(&proxy, numbers[i]));
    expect_stat(proxy.daemon, "totals.closed.finished", ARRAY_SIZE(numbers));
    expect_stat(proxy.daemon, "totals.bytes_in",
                offload_hand_over_bytes() + ARRAY_SIZE(numbers) * 2 * MIB);
}

/* From the client's own address and port, as a stale or misdirected one would come. */
static void send_reset(const struct proxied *proxy, int client, uint32_t number) {
    const struct rig_side *side = &proxy->rig->clients;
    const struct sockaddr_in to = ipv4_address(side->proxy_ip, 0);
    struct {
        in_addr_t source, destination;
        uint16_t protocol, length;
        struct tcphdr tcp;
    } summed = {inet_addr(side->ip), to.sin_addr.s_addr, htons(IPPROTO_TCP),
                htons(sizeof summed.tcp),
                .tcp = {.th_sport = htons(address_port(socket_local_address(client))),
                        .th_dport = htons(address_port(proxy->address)),
                        .th_seq = htonl(number),
                        .th_off = sizeof summed.tcp / 4,
                        .th_flags = TH_RST}};
    uint16_t words[sizeof summed / 2];
    memcpy(words, &summed, sizeof words);
    uint32_t sum = 0;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        sum += words[i];
    summed.tcp.th_sum = ~(sum % UINT16_MAX);

    cleanup_close int fd = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_TCP);
    cr_assert_gt(
        sendto(fd, &summed.tcp, sizeof summed.tcp, 0, (const struct sockaddr *)&to, sizeof to), 0);
}

SystemTest(offload_paths, only_a_reset_with_the_right_number_ends_a_connection) {
    const struct proxied proxy = offloaded_start(rig_create(ipv4), "", "");
    const uint32_t first = 1000000;
    const struct link link = link_numbered_from(&proxy, first);
    uint32_t next = first + 1 + offload_hand_over_bytes();
    const uint32_t errors[] = {-1, 1, 1000, -100000, 1U << 30, 1U << 31};
    for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
        send_reset(&proxy, link.client, next + errors[i]);
    expect_silence(link.server, 1.5);
    cr_assert(is_offloaded(proxy.daemon, link.client));
    expect_relayed(link);

    next += strlen("ping");
    send_reset(&proxy, link.client, next);
    expect_reset(link.server);
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);
}

/* The server repeats its FIN, after the proxy has seen the whole of the close. */
SystemTest(offload_paths, a_lost_last_ack_is_repeated) {
    const struct rig *rig = rig_create(ipv4);
    const struct proxied proxy = offloaded_start(rig, "", "");
    const struct link link = proxied_link(&proxy);
    half_close(link.client);
    expect_eof(link.server);
    netns_enter(rig->servers.end);
    netns_drop("meta l4proto tcp");
    half_close(link.server);
    expect_eof(link.client);
    eventually(tcp_info_of(link.server).tcpi_retransmits >= 2);
    netns_drop_nothing();

    eventually(tcp_info_of(link.server).tcpi_state == TCP_CLOSE);
    int error;
    cr_assert_eq(getsockopt(link.server, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}),
                 0);
    cr_assert_eq(error, 0, "the close ended with: %s", strerror(error));
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
}

static void close_in_turn(int first, int second) {
    half_close(first);
    expect_eof(second);
    half_close(second);
    expect_eof(first);
    close(first);
    eventually(tcp_info_of(second).tcpi_state == TCP_CLOSE);
    close(second);
}

/* The client always has the same port, and the proxy has few for its dials. Until the daemon has
 * closed its old socket, that may cost the client a second SYN; after it, nothing may. */
FamilyTest(ports_are_used_again_at_once) {
    const struct rig *rig = rig_create(options);
    const struct proxied proxy = offloaded_start(rig, "", "");
    rig_run(rig, rig->proxy, "echo 4000 4007 > /proc/sys/net/ipv4/ip_local_port_range");
    for (int round = 0; round < 12; round++) {
        const int client = client_connect_from(rig_address(rig->clients.ip, 3000), proxy.address);
        const struct link link = {client, server_accept(&proxy.server)};
        cr_assert(round % 2 || tcp_info_of(client).tcpi_total_retrans == 0, "in round %d", round);
        offload_hand_over(proxy.daemon, link);
        payload_transfer(link.client, link.server, round, 256 * KIB);
        if (round % 3 == 0) {
            close_in_turn(link.server, link.client);
        } else if (round % 3 == 1) {
            close_in_turn(link.client, link.server);
        } else {
            abort_connection(link.client);
            expect_reset(link.server);
            close(link.server);
        }
        if (round % 2)
            expect_stat(proxy.daemon, "totals.active", 0);
    }
    expect_stat(proxy.daemon, "totals.closed.finished", 8);
    expect_stat(proxy.daemon, "totals.closed.client_reset", 4);
}

/* It has forgotten the connection without a word, as after a power cut. */
SystemTest(offload_paths, a_client_that_restarts_can_use_the_same_port) {
    const struct rig *rig = rig_create(ipv4);
    const struct proxied proxy = offloaded_start(rig, "", "");
    const struct link old = proxied_link(&proxy);
    const char *source = socket_local_address(old.client);
    set_tcp_option(old.client, TCP_REPAIR, TCP_REPAIR_ON);
    close(old.client);

    const int client = client_connect_from(source, proxy.address);
    expect_reset(old.server);
    const struct link link = {client, server_accept(&proxy.server)};
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);
    offload_hand_over(proxy.daemon, link);
    expect_whole_streams(&proxy, link);
}
