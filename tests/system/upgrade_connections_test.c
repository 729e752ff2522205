/* A connection carries on through an upgrade, in whatever state it is. */
#include "support/harness.h"
#include "support/openings.h"
#include "support/proxied.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define PATIENT "timeouts: {connect: 60s, handshake: 60s}"

/* The second time, the state is one that was itself adopted. */
static void upgrade_twice(const struct culvertd *daemon, long connections) {
    for (int i = 0; i < 2; i++)
        cr_assert_eq(json_number_at(upgrade(daemon), "connections"), connections);
}

DataPathTest(upgrade_connections, stalled_both_ways_with_unsent_bytes) {
    const struct proxied front = proxied_start("", "");
    const struct link link = proxied_link(&front);
    struct payload up = {.seed = 1}, down = {.seed = 2};
    payload_send_until_blocked(link.client, &up);
    payload_send_until_blocked(link.server, &down);
    expect_connection(front.daemon, link.client, "stalled", "both");

    upgrade_twice(front.daemon, 1);
    half_close(link.client);
    half_close(link.server);
    payload_expect_whole(link.server, up, 0);
    payload_expect_whole(link.client, down, 0);
    expect_stat(front.daemon, "totals.bytes_in", up.offset);
    expect_stat(front.daemon, "totals.bytes_out", down.offset);
    expect_stat(front.daemon, "totals.closed.finished", 1);
}

DataPathTest(upgrade_connections, a_stalled_echo_on_a_unix_socket) {
    const char *address = unix_address("echo");
    const struct culvertd *daemon =
        culvertd_start("listeners: {echo: {listen: '%s', mode: echo}}", address);
    const int client = client_connect(address);
    struct payload sent = {.seed = 1};
    payload_send_until_blocked(client, &sent);
    half_close(client);
    eventually(
        stat_number(daemon, "buffers.bytes_held") + stat_number(daemon, "buffers.pipes_held") > 0);
    upgrade_twice(daemon, 1);
    payload_expect_whole(client, sent, 0);
    expect_echo(client_connect(address), "the socket file is still there");
}

SystemTest(upgrade_connections, half_closed_by_either_side) {
    const struct proxied front = proxied_start("", "");
    const struct link one = proxied_link(&front), two = proxied_link(&front);
    half_close(one.client);
    expect_eof(one.server);
    half_close(two.server);
    expect_eof(two.client);

    upgrade_twice(front.daemon, 2);
    expect_connection(front.daemon, one.client, "state", "half_closed");
    send_text(one.server, "reply");
    close(one.server);
    cr_assert_str_eq(receive_to_eof(one.client), "reply");
    send_text(two.client, "last words");
    close(two.client);
    cr_assert_str_eq(receive_to_eof(two.server), "last words");
    expect_stat(front.daemon, "totals.closed.finished", 2);
}

/* The survivor has five seconds to make progress, which a slow machine can spend on the upgrade:
 * then the stream is short, but must never look complete. */
SystemTest(upgrade_connections, passing_on_a_reset_to_a_survivor_that_is_behind) {
    const struct proxied front = proxied_start("", "");
    const struct link link = proxied_link(&front);
    struct payload sent = {.seed = 1}, received = sent;
    setsockopt(link.client, SOL_SOCKET, SO_RCVBUF, &(int){64 * KIB}, sizeof(int));
    payload_send(link.server, &sent, 256 * KIB);
    wait_until_delivered(link.server);
    const double aborted = now_seconds();
    abort_connection(link.server);
    expect_connection(front.daemon, link.client, "state", "resetting");

    upgrade(front.daemon);
    cr_assert_eq(payload_expect_to_end(link.client, &received), ECONNRESET);
    cr_assert(received.offset == sent.offset || now_seconds() - aborted >= 5);
    expect_stat(front.daemon, "totals.closed.server_reset", 1);
}

SystemTest(upgrade_connections, a_later_cut_is_still_a_reset) {
    const struct proxied front = proxied_start("", "");
    const struct link aborted = proxied_link(&front), orphaned = proxied_link(&front);
    expect_relayed(aborted);
    expect_relayed(orphaned);
    upgrade(front.daemon);
    abort_connection(aborted.client);
    expect_reset(aborted.server);
    culvertd_signal(front.daemon, SIGKILL);
    culvertd_wait(front.daemon);
    expect_reset(orphaned.client);
    expect_reset(orphaned.server);
}

SystemTest(upgrade_connections, connecting) {
    const struct server server = server_unresponsive();
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, to: {servers: ['%s'], send_proxy: v1}, " PATIENT "}}",
        server.address);
    const char *front = culvertd_address(daemon, "front");
    const int client = client_open_with(front, BYTES("early"));
    expect_connection(daemon, client, "state", "connecting");

    upgrade_twice(daemon, 1);
    server_accept(&server); /* makes room for the next SYN */
    const struct link link = {client, server_accept(&server)};
    expect_text(link.server, format("%searly", proxy_v1_line(socket_local_address(client), front)));
    expect_relayed(link);
}

SystemTest(upgrade_connections, connecting_to_a_server_that_then_refuses) {
    const struct server first = server_unresponsive();
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: ['%s', '%s'], " PATIENT "}}",
                       first.address, named_server('b'));
    const int client = client_open_with(culvertd_address(daemon, "front"), BYTES("early"));
    expect_connection(daemon, client, "state", "connecting");
    upgrade(daemon);
    shutdown(first.fd, SHUT_RDWR); /* stops listening, and keeps the port */
    expect_text(client, "bearly");
    expect_stat(daemon, "totals.retries", 1);
}

SystemTest(upgrade_connections, waiting_for_a_full_server_in_the_same_order) {
    const struct culvertd *daemon =
        culvertd_start("threads: {workers: 1}\n"
                       "listeners: {front: {listen: 0, to: {servers: [{address: '%s', "
                       "max_connections: 1}]}, " PATIENT "}}",
                       named_server('a'));
    const char *front = culvertd_address(daemon, "front");
    int clients[5] = {visit_open(front).fd};
    for (size_t i = 1; i < ARRAY_SIZE(clients); i++)
        expect_connection(daemon, clients[i] = client_connect(front), "state", "waiting");

    upgrade_twice(daemon, ARRAY_SIZE(clients));
    cr_assert_eq(stat_number(daemon, "servers.0.active"), 1);
    for (size_t i = 1; i < ARRAY_SIZE(clients); i++) {
        hang_up(clients[i - 1]);
        expect_text(clients[i], "a");
    }
}

SystemTest(upgrade_connections, at_any_point_of_a_proxy_header_and_a_hello) {
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, accept_proxy: [127.0.0.1], " PATIENT ", "
                       "routes: {api.test: {servers: ['%s'], send_proxy: v1}}}}",
                       named_server('a'));
    const char *front = culvertd_address(daemon, "front");
    const struct bytes header = proxy_v2_header("192.0.2.1:1", "192.0.2.2:2", 0);
    const struct bytes hello = client_hello("api.test"), opening = bytes_join(header, hello);
    const size_t splits[] = {0, 5, 20, header.size, header.size + 3, opening.size - 1};
    int clients[ARRAY_SIZE(splits)];
    size_t kept = 0;
    for (size_t i = 0; i < ARRAY_SIZE(splits); i++) {
        clients[i] = client_open_with(front, (struct bytes){opening.data, splits[i]});
        kept += splits[i] < header.size ? splits[i] : splits[i] - header.size;
    }
    expect_stat(daemon, "totals.active", ARRAY_SIZE(splits));
    wait_until_read(daemon, kept);

    upgrade_twice(daemon, ARRAY_SIZE(splits));
    for (size_t i = 0; i < ARRAY_SIZE(splits); i++) {
        send_bytes(clients[i], opening.data + splits[i], opening.size - splits[i]);
        expect_text(clients[i], "aPROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n");
        expect_opening(clients[i], hello);
    }
}

SystemTest(upgrade_connections, a_stranger_halfway_through_a_proxy_signature) {
    const struct proxied front = proxied_start("", "accept_proxy: [127.0.1.1]");
    const struct link link = proxied_link(&front);
    send_text(link.client, "PRO");
    expect_text(link.server, "PRO");
    upgrade_twice(front.daemon, 1);
    send_text(link.client, "XY UNKNOWN\r\n");
    expect_reset(link.server);
    expect_stat(front.daemon, "totals.closed.untrusted_proxy_header", 1);
}

/* A fresh burst after each upgrade would bring the end a whole second closer. */
SystemTest(upgrade_connections, throttled) {
    const struct proxied front = proxied_start("", "limits: {bandwidth: 10KiB/s}");
    const struct link link = proxied_link(&front);
    struct payload sent = {.seed = 1}, received = sent;
    const double started = now_seconds();
    payload_send(link.client, &sent, 25 * KIB);
    payload_expect(link.server, &received, 10 * KIB);
    upgrade_twice(front.daemon, 1);
    payload_expect(link.server, &received, 15 * KIB);
    cr_assert_geq(now_seconds() - started, 1.49);
}

SystemTest(upgrade_connections, of_a_listener_and_a_pool_that_a_reload_removed) {
    const char *a = named_server('a');
    const struct culvertd *daemon =
        culvertd_start("listeners: {old: {listen: '%s', to: '%s'}}", reserve_address(), a);
    const struct visit visit = visit_open(culvertd_address(daemon, "old"));
    culvertd_reload(daemon, "listeners: {new: {listen: 0, mode: echo}}");

    upgrade_twice(daemon, 1);
    expect_echo(visit.fd, "runs on");
    expect_connection(daemon, visit.fd, "listener", "old");
    expect_connection(daemon, visit.fd, "server", a);
    hang_up(visit.fd);
    expect_stat(daemon, "snapshots", 1);
    expect_stat(daemon, "totals.closed.finished", 1);
}

SystemTest(upgrade_connections, in_the_backlog_past_max_connections) {
    const struct culvertd *daemon = culvertd_start(
        "max_connections: 1\nlisteners: {front: {listen: 0, to: '%s'}}", named_server('a'));
    const struct visit first = visit_open(culvertd_address(daemon, "front"));
    const int second = client_connect(culvertd_address(daemon, "front"));
    upgrade_twice(daemon, 1);
    expect_silence(second, 0.1);
    hang_up(first.fd);
    expect_text(second, "a");
}

/* Checks keep the first server up, and its weight would make it the choice again. */
SystemTest(upgrade_connections, a_server_that_was_tried_is_not_tried_again) {
    const char *refusing = reserve_address(), *last = named_server('c');
    const struct server silent = server_unresponsive();
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: main, " PATIENT "}}\n"
                       "pools: {main: {check: {port: %d, interval: 24h, timeout: 60s}, servers: "
                       "[{address: '%s', weight: 1000}, {address: '%s', weight: 30}, '%s']}}",
                       address_port(last), refusing, silent.address, last);
    eventually(culvertd_log_count(daemon, " is up") == 3);
    const int client = client_connect(culvertd_address(daemon, "front"));
    expect_connection(daemon, client, "server", silent.address);
    cr_assert_eq(server_number(daemon, refusing, "failures"), 1);

    upgrade_twice(daemon, 1);
    shutdown(silent.fd, SHUT_RDWR);
    char greeting = TURNED_AWAY;
    try_receive(client, &greeting, 1);
    cr_assert_eq(server_number(daemon, refusing, "failures"), 1, "it was tried again");
    cr_assert_eq(greeting, 'c');
    expect_stat(daemon, "totals.retries", 2);
}
