/* A daemon of the last release upgrades to the present build under traffic, with a connection in
 * every state. If that fails, it serves on with all of them. */
#include "release/released.h"
#include "support/harness.h"
#include "support/openings.h"
#include "support/takeover.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define THROTTLED_SIZE (40 * KIB)
#define RESETTING_SIZE (256 * KIB)
#define SPLIT 20 /* how much of a PROXY header or a hello is sent before the upgrade */

struct stream {
    struct link link;
    struct payload sent;
};

struct site {
    struct culvertd *daemon;
    struct server server, silent;
    const char *a, *b, *metrics, *removed_address;
    const char *file; /* the part that no reload changes */
    size_t resting_sockets;
    struct traffic *traffic[3];

    int in_header, in_hello, holder, waiting, connecting, removed;
    struct stream buffered, piped, throttled, resetting;
    struct link half_closed;
    double reset_at;
    int drained, drain_request, half_request;
};

static const char *address_of(const struct site *site, const char *listener) {
    return culvertd_address(site->daemon, listener);
}

static struct bytes opening(void) {
    return bytes_join(proxy_v2_header("192.0.2.1:1", "192.0.2.2:2", 0), client_hello("api.test"));
}

static void start(struct site *site) {
    site->server = server_listen(LOOPBACK);
    site->silent = server_unresponsive();
    site->a = named_server('a');
    site->b = named_server('b');
    site->metrics = reserve_address();
    site->removed_address = reserve_address();
    site->file = format("threads: {workers: 2}\nmetrics: '%s'\nlog: {access: %s}\n"
                        "defaults: {timeouts: {connect: 2m, handshake: 2m}}\n"
                        "pools:\n"
                        "  echo: {servers: ['db.test:%d'], check: {timeout: 60s}}\n"
                        "  played: ['%s']\n"
                        "  pair: ['%s', '%s']\n"
                        "  single: {servers: [{address: '%s', max_connections: 1}]}\n"
                        "listeners:\n"
                        "  named: {listen: 'here.test:%d', to: echo}\n"
                        "  local: {listen: '%s', to: echo}\n"
                        "  echo: {listen: 0, mode: echo}\n"
                        "  plain: {listen: 0, to: played}\n"
                        "  slow: {listen: 0, to: played, limits: {bandwidth: 10KiB/s}}\n"
                        "  pair: {listen: 0, to: pair}\n"
                        "  full: {listen: 0, to: single}\n"
                        "  silent: {listen: 0, to: '%s'}\n"
                        "  routed: {listen: 0, accept_proxy: [127.0.0.1], "
                        "routes: {api.test: {servers: ['%s'], send_proxy: v1}}}\n",
                        site->metrics, scratch_path("access.log"),
                        address_port(echo_server_start(LOOPBACK, "")->address),
                        site->server.address, site->a, site->b, site->a, reserve_port(),
                        unix_address("local"), site->silent.address, site->a);
    site->daemon = released_start(
        (struct culvertd_options){.hosts = "127.0.0.1 here.test db.test", .steer_takeover = true},
        "%s  removed: {listen: '%s', to: '%s'}\ntuning: {splice: off}", site->file,
        site->removed_address, site->a);
    site->resting_sockets = process_descriptors_to(site->daemon->process, "socket:");
}

static struct stream stream_open(const struct site *site, const char *listener, uint64_t seed) {
    return (struct stream){link_open(address_of(site, listener), &site->server), {.seed = seed}};
}

/* A stream whose last reads happened to be small stalls in a buffer instead, and is given up. */
static bool stalls_in_a_pipe(struct site *site) {
    site->piped = stream_open(site, "plain", 2);
    payload_send_until_blocked(site->piped.link.server, &site->piped.sent);
    if (stat_number(site->daemon, "buffers.pipes_held") > 0)
        return true;
    abort_connection(site->piped.link.client);
    abort_connection(site->piped.link.server);
    return false;
}

/* The reload in the middle turns splice on, and removes a listener. */
static void open_stalled_and_removed(struct site *site) {
    site->buffered = stream_open(site, "plain", 1);
    payload_send_until_blocked(site->buffered.link.client, &site->buffered.sent);
    eventually(stat_number(site->daemon, "buffers.bytes_held") > 0);
    site->removed = visit_open(site->removed_address).fd;
    culvertd_reload(site->daemon, "%s", site->file);
    eventually(stalls_in_a_pipe(site));
}

static void open_unconnected(struct site *site) {
    const struct bytes bytes = opening();
    const char *routed = address_of(site, "routed");
    site->in_header = client_open_with(routed, (struct bytes){bytes.data, SPLIT});
    site->in_hello = client_open_with(routed, (struct bytes){bytes.data, bytes.size - SPLIT});
    site->holder = visit_open(address_of(site, "full")).fd;
    site->waiting = client_connect(address_of(site, "full"));
    site->connecting = client_open_with(address_of(site, "silent"), BYTES("early"));
    expect_connection(site->daemon, site->in_header, "state", "proxy_header");
    eventually(json_find(json_at(control_ok(site->daemon, "connections"), "connections"), "state",
                         "routing"));
    expect_connection(site->daemon, site->waiting, "state", "waiting");
    expect_connection(site->daemon, site->connecting, "state", "connecting");
}

static void give_commands(struct site *site) {
    site->half_request = client_open_with(site->daemon->control_address, BYTES("blo"));
    control_ok(site->daemon, "block 127.0.1.0/24");
    control_ok(site->daemon, "block 127.0.2.1 --for 1h");
    const struct visit visit = visit_open(address_of(site, "pair"));
    cr_assert_eq(visit.server, 'a');
    site->drained = visit.fd;
    site->drain_request = control_send(site->daemon, format("drain pair/%s --wait", site->a));
    eventually(
        json_find(json_at(control_ok(site->daemon, "servers"), "servers"), "state", "draining"));
}

/* The throttled and the resetting one stay so for only a few seconds, so these come last. */
static void open_ending(struct site *site) {
    site->half_closed = link_open(address_of(site, "plain"), &site->server);
    half_close(site->half_closed.client);
    expect_eof(site->half_closed.server);

    site->throttled = stream_open(site, "slow", 3);
    payload_send(site->throttled.link.client, &site->throttled.sent, THROTTLED_SIZE);

    site->resetting = stream_open(site, "plain", 4);
    const struct link link = site->resetting.link;
    setsockopt(link.client, SOL_SOCKET, SO_RCVBUF, &(int){64 * KIB}, sizeof(int));
    payload_send(link.server, &site->resetting.sent, RESETTING_SIZE);
    wait_until_delivered(link.server);
    site->reset_at = now_seconds();
    abort_connection(link.server);
    expect_connection(site->daemon, link.client, "state", "resetting");
}

static struct site *site_start(void) {
    struct site *site = allocate(sizeof *site);
    start(site);
    open_stalled_and_removed(site);
    open_unconnected(site);
    give_commands(site);
    site->traffic[0] = traffic_start(address_of(site, "named"), 3, 2);
    site->traffic[1] = traffic_start(address_of(site, "local"), 1, 1);
    site->traffic[2] = traffic_start(address_of(site, "echo"), 1, 1);
    open_ending(site);
    return site;
}

static void finish_stream(int from, int to, struct payload sent) {
    half_close(from);
    payload_expect_whole(to, sent, 0);
}

/* A survivor that takes nothing for five seconds is reset without the rest. */
static void expect_ending_to_go_on(const struct site *site) {
    struct payload received = {.seed = site->resetting.sent.seed};
    cr_assert_eq(payload_expect_to_end(site->resetting.link.client, &received), ECONNRESET);
    cr_assert(received.offset == RESETTING_SIZE || now_seconds() - site->reset_at >= 5);

    finish_stream(site->throttled.link.client, site->throttled.link.server, site->throttled.sent);
    send_text(site->half_closed.server, "reply");
    close(site->half_closed.server);
    cr_assert_str_eq(receive_to_eof(site->half_closed.client), "reply");
}

static void expect_stalled_and_removed_to_go_on(const struct site *site) {
    finish_stream(site->buffered.link.client, site->buffered.link.server, site->buffered.sent);
    finish_stream(site->piped.link.server, site->piped.link.client, site->piped.sent);
    expect_echo(site->removed, "runs on");
    expect_connection(site->daemon, site->removed, "listener", "removed");
    expect_refused(site->removed_address);
}

static void finish_opening(int client, size_t sent) {
    const struct bytes bytes = opening();
    send_bytes(client, bytes.data + sent, bytes.size - sent);
    expect_text(client, "aPROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n");
    expect_opening(client, client_hello("api.test"));
}

static void expect_unconnected_to_go_on(const struct site *site) {
    finish_opening(site->in_header, SPLIT);
    finish_opening(site->in_hello, opening().size - SPLIT);
    expect_connection(site->daemon, site->waiting, "state", "waiting");
    hang_up(site->holder);
    expect_text(site->waiting, "a");
    server_accept(&site->silent); /* makes room for the next SYN */
    const struct link link = {site->connecting, server_accept(&site->silent)};
    expect_text(link.server, "early");
    expect_relayed(link);
}

static void expect_commands_to_hold(const struct site *site) {
    const char *pair = address_of(site, "pair");
    cr_assert_eq(visit_from("127.0.1.9:0", pair), TURNED_AWAY);
    cr_assert_eq(visit_from("127.0.2.1:0", pair), TURNED_AWAY);
    expect_visits(pair, "bbb");
    cr_assert_not(socket_is_readable(site->drain_request));
    hang_up(site->drained);
    cr_assert_str_eq(json_text_at(control_receive(site->drain_request), "servers.0.state"),
                     "drained");
}

/* Every connection since the start is in the counters, the metrics and the access log. */
static void expect_records_to_add_up(const struct site *site) {
    uint64_t connections[ARRAY_SIZE(site->traffic)];
    for (size_t i = 0; i < ARRAY_SIZE(site->traffic); i++) {
        traffic_expect_progress(site->traffic[i]);
        connections[i] = traffic_finish(site->traffic[i]).connections;
    }
    expect_stat(site->daemon, "listeners.named.closed.finished", connections[0]);
    expect_contains(run_ok("curl -fsS --noproxy '*' http://%s/metrics", site->metrics),
                    format("_seconds_count{listener=\"named\"} %ju\n", (uintmax_t)connections[0]));
    eventually(count_occurrences(file_read(scratch_path("access.log")), "listener=named ") ==
               connections[0]);
}

static void expect_all_to_go_on(const struct site *site) {
    send_text(site->half_request, "cks\n");
    cr_assert_eq(json_array_size(json_at(control_receive(site->half_request), "blocks")), 2);
    expect_ending_to_go_on(site);
    expect_stalled_and_removed_to_go_on(site);
    expect_unconnected_to_go_on(site);
    expect_commands_to_hold(site);
    expect_records_to_add_up(site);
}

static void expect_running(const struct site *site, const char *binary) {
    run_ok("cmp /proc/%d/exe '%s'", site->daemon->process->pid, binary);
}

/* The closing checks would hold the present build to the descriptors that the release rested with.
 * Whatever else it keeps, it must keep no connection's socket. */
static void expect_nothing_left_over(const struct site *site) {
    sockets_reset_all();
    expect_stat(site->daemon, "totals.active", 0);
    eventually(process_descriptors_to(site->daemon->process, "socket:") <= site->resting_sockets);
    rest_take_baseline(site->daemon);
    expect_at_rest(site->daemon);
    culvertd_stop(site->daemon);
}

SystemTest(release, it_upgrades_to_the_present_build) {
    const struct site *site = site_start();
    upgrade(site->daemon);
    expect_running(site, CULVERTD);
    expect_all_to_go_on(site);
    expect_nothing_left_over(site);
}

SystemTest(release, what_it_handed_over_lasts_through_another_upgrade_and_a_reload) {
    const struct site *site = site_start();
    upgrade(site->daemon);
    upgrade(site->daemon);
    control_ok(site->daemon, "reload");
    expect_all_to_go_on(site);
    expect_nothing_left_over(site);
}

SystemTest(release, it_serves_on_if_the_new_file_has_a_busy_port) {
    const struct site *site = site_start();
    const char *busy = server_listen(LOOPBACK).address;
    culvertd_rewrite(site->daemon, "%s  busy: {listen: '%s', mode: echo}", site->file, busy);
    expect_contains(control_error(site->daemon, "upgrade"), busy);
    expect_running(site, released_path("src/culvertd"));
    expect_all_to_go_on(site);
}

SystemTest(release, it_serves_on_if_the_present_build_crashes_while_taking_over) {
    const struct site *site = site_start();
    takeover_order(TAKEOVER_CRASH);
    expect_contains(control_error(site->daemon, "upgrade"), "crashed");
    expect_running(site, released_path("src/culvertd"));
    expect_all_to_go_on(site);
}

/* The release notes a host name only on the sockets that it binds anew for it. */
SystemTest(release, a_name_keeps_the_socket_that_a_reload_reused) {
    const int port = reserve_port();
    const char *file = "listeners: {echo: {mode: echo, listen: ";
    struct culvertd *daemon = released_start(
        (struct culvertd_options){.hosts = "127.0.0.1 both.test\n127.0.0.2 both.test"},
        "%s'127.0.0.1:%d'}}", file, port);
    culvertd_reload(daemon, "%s'both.test:%d'}}", file, port);
    upgrade(daemon);
    rest_take_baseline(daemon);
    expect_echo(client_connect(format("127.0.0.1:%d", port)), "first");
    expect_echo(client_connect(format("127.0.0.2:%d", port)), "second");
}
