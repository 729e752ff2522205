/* What clients meet while the servers of an ordinary pool are full, away or on their way back. */
#include "support/harness.h"
#include "support/visits.h"

/* The listeners "front" and "hasty" differ in their connect timeout. */
#define QUEUE_FILE                                                                                 \
    "defaults: {timeouts: {queue: %s}}\n"                                                          \
    "listeners:\n"                                                                                 \
    "  front: {listen: 0, to: main, timeouts: {connect: 60s}}\n"                                   \
    "  hasty: {listen: 0, to: main, timeouts: {connect: 200ms}}\n"                                 \
    "pools: {main: {%s}}"

static struct culvertd *start(const char *queue, const char *pool_keys) {
    return culvertd_start(QUEUE_FILE, queue, pool_keys);
}

static void expect_turned_away_after(const char *address, double seconds) {
    const double started = now_seconds();
    expect_turned_away(address);
    cr_assert_geq(now_seconds() - started, seconds - 0.01);
}

SystemTest(outages, the_queue_timeout_bounds_the_wait_for_a_full_pool) {
    const struct culvertd *daemon =
        start("600ms", format("servers: [{address: '%s', max_connections: 1}]", named_server('a')));
    visit_open(culvertd_address(daemon, "front"));
    expect_turned_away_after(culvertd_address(daemon, "hasty"), 0.6);
    expect_turned_away_after(culvertd_address(daemon, "front"), 0.6);
    expect_stat(daemon, "totals.closed.no_server", 2);
}

SystemTest(outages, the_queue_timeout_bounds_the_wait_for_a_pool_with_none_up) {
    const char *a = reserve_address();
    const struct culvertd *daemon = start("600ms", format("servers: ['%s'], check: true", a));
    expect_server_state(daemon, a, "down");
    expect_turned_away_after(culvertd_address(daemon, "hasty"), 0.6);
    expect_stat(daemon, "totals.closed.no_server", 1);
}

static int queued_client(const struct culvertd *daemon) {
    const int client = client_connect(culvertd_address(daemon, "front"));
    send_text(client, "early");
    expect_connection(daemon, client, "state", "waiting");
    return client;
}

SystemTest(outages, queued_clients_are_served_when_a_server_comes_up) {
    const char *a = reserve_address();
    const struct culvertd *daemon =
        start("60s", format("servers: ['%s'], check: {" BRISK_CHECK "}", a));
    expect_server_state(daemon, a, "down");
    const int clients[] = {queued_client(daemon), queued_client(daemon), queued_client(daemon)};
    named_server_start(a, 'a');
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        expect_text(clients[i], "aearly");
}

SystemTest(outages, queued_clients_are_served_when_a_server_is_enabled) {
    const char *a = named_server('a');
    const struct culvertd *daemon =
        start("60s", format("servers: [{address: '%s', drain: true}]", a));
    const int client = queued_client(daemon);
    control_ok(daemon, "enable %s", a);
    expect_text(client, "aearly");
}

SystemTest(outages, queued_clients_are_served_when_a_reload_fills_an_empty_pool) {
    const struct culvertd *daemon = start("60s", "servers: []");
    const int client = queued_client(daemon);
    culvertd_reload(daemon, QUEUE_FILE, "60s", format("servers: ['%s']", named_server('a')));
    expect_text(client, "aearly");
}

/* Returns a connection that the backup took while the primary was away. */
static struct visit visit_backup_until_primary_returns(const char *keys, struct culvertd **daemon) {
    const char *a = reserve_address();
    *daemon = start("auto", format("servers: ['%s', {address: '%s', backup: true}], %s", a,
                                   named_server('x'), keys));
    const char *front = culvertd_address(*daemon, "front");
    const struct visit visit = visit_open(front);
    cr_assert_eq(visit.server, 'x');
    expect_server_state(*daemon, a, "down");
    named_server_start(a, 'a');
    expect_server_state(*daemon, a, "up");
    cr_assert_eq(visit_from(NULL, front), 'a');
    return visit;
}

SystemTest(outages, on_down_close_clears_a_backup_when_a_primary_returns) {
    struct culvertd *daemon;
    expect_reset(
        visit_backup_until_primary_returns("on_down: close, check: {" BRISK_CHECK "}", &daemon).fd);
    eventually(stat_number(daemon, "totals.closed.server_down") >= 1);
}

SystemTest(outages, on_down_keep_leaves_a_backup_its_connections) {
    struct culvertd *daemon;
    expect_echo(visit_backup_until_primary_returns("check: {" BRISK_CHECK "}", &daemon).fd, "kept");
}

SystemTest(outages, on_down_close_clears_only_the_address_that_a_name_has_lost) {
    const int port = reserve_port();
    named_server_start(format("127.0.0.2:%d", port), 'a');
    named_server_start(format("127.0.0.3:%d", port), 'b');
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.hosts = "127.0.0.2 db.test\n127.0.0.3 db.test"},
        "listeners: {front: {listen: 0, to: main}}\n"
        "pools: {main: {servers: ['db.test:%d'], resolve_interval: 50ms, on_down: close, "
        "check: {" BRISK_CHECK "}}}",
        port);
    const char *front = culvertd_address(daemon, "front");
    struct visit on_a, on_b;
    eventually((on_a = visit_open(front)).server == 'a');
    eventually((on_b = visit_open(front)).server == 'b');

    culvertd_set_hosts(daemon, "127.0.0.3 db.test");
    expect_reset(on_a.fd);
    expect_echo(on_b.fd, "spared");
    eventually(stat_number(daemon, "totals.closed.server_down") >= 1);
}

/* Many retries, so that a slow machine cannot make the server too late. */
SystemTest(outages, a_client_outlasts_the_restart_of_the_only_server) {
    const char *a = reserve_address();
    const struct culvertd *daemon = start("auto", format("servers: ['%s'], retries: 16", a));
    const double started = now_seconds();
    const int client = client_connect(culvertd_address(daemon, "front"));
    send_text(client, "early");
    eventually(server_number(daemon, a, "failures") > 0);
    named_server_start(a, 'a');
    expect_text(client, "aearly");
    cr_assert_geq(now_seconds() - started, 0.49);
    expect_server_state(daemon, a, "up");
}

SystemTest(outages, retries_bounds_the_further_tries_of_the_only_server) {
    for (int retries = 0; retries <= 1; retries++) {
        const struct culvertd *daemon =
            start("auto", format("servers: ['%s'], retries: %d", reserve_address(), retries));
        expect_turned_away_after(culvertd_address(daemon, "front"), 0.5 * retries);
        expect_stat(daemon, "totals.retries", retries);
        expect_stat(daemon, "totals.closed.connect_failed", 1);
    }
}

/* A loaded machine can make a try late but never early, so only earliness is judged. */
SystemTest(outages, an_unchecked_server_that_fails_is_tried_at_growing_intervals) {
    const char *a = reserve_address();
    const struct culvertd *daemon =
        start("auto", format("servers: ['%s', '%s']", a, named_server('b')));
    const char *front = culvertd_address(daemon, "front");
    const double started = now_seconds();
    expect_visits(front, "b");
    expect_server_state(daemon, a, "failing");
    eventually(visit_from(NULL, front) == 'b' && server_number(daemon, a, "failures") >= 2);
    cr_assert_geq(now_seconds() - started, 2 - 0.01);

    named_server_start(a, 'a');
    eventually(visit_from(NULL, front) == 'a');
    cr_assert_geq(now_seconds() - started, 2 + 4 - 0.01);
    expect_server_state(daemon, a, "up");
    cr_assert_eq(count_occurrences(visit_in_turn(front, 4), "a"), 2);
}

/* Whether a new client is left connecting to `server`. Otherwise another one has served it. */
static bool client_tries(const struct culvertd *daemon, const char *server) {
    const int client = client_connect(culvertd_address(daemon, "front"));
    eventually(socket_is_readable(client) || server_number(daemon, server, "active") > 0);
    return !socket_is_readable(client);
}

SystemTest(outages, one_client_alone_tries_a_failing_server) {
    const char *hole = server_unresponsive().address;
    const struct culvertd *daemon =
        start("auto", format("servers: ['%s', '%s']", hole, named_server('b')));
    expect_visits(culvertd_address(daemon, "hasty"), "b");
    expect_server_state(daemon, hole, "failing");
    eventually(client_tries(daemon, hole));
    expect_visits(culvertd_address(daemon, "front"), "bbbbbbbb");
    cr_assert_eq(server_number(daemon, hole, "active"), 1);
    expect_server_state(daemon, hole, "failing");
    control_ok(daemon, "kill listener=front"); /* or it would sit out its connect timeout */
}

static void expect_no_blame_for_source_ports(const char *pool_keys) {
    netns_create();
    const char *front = "127.0.0.1:1000", *a = named_server_start("127.0.0.1:1001", 'a')->address;
    const struct background_server *backup = named_server_start("127.0.0.1:1002", 'x');
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: '%s', to: main}}\n"
                       "pools: {main: {servers: ['%s', {address: '%s', backup: true}], %s}}",
                       front, a, backup->address, pool_keys);
    netns_sysctl("net/ipv4/tcp_max_tw_buckets", "0");
    netns_sysctl("net/ipv4/ip_local_port_range", "20000 20001");

    const struct visit held = visit_open_with("127.0.0.1:2000", front, "");
    cr_assert_eq(held.server, 'a');
    cr_assert_eq(visit_open_with("127.0.0.1:2001", front, "").server, 'a');
    cr_assert_eq(visit_from("127.0.0.1:2002", front), TURNED_AWAY);
    culvertd_expect_log(daemon, "no source port is free");
    cr_assert_eq(server_number(daemon, a, "failures"), 0);
    cr_assert_str_eq(json_text_at(server_entry(daemon, a), "state"), "up");

    hang_up(held.fd);
    expect_stat(daemon, "totals.active", 1);
    cr_assert_eq(visit_from("127.0.0.1:2003", front), 'a');
    cr_assert_eq(backup->accepted, 0);
}

SystemTest(outages, running_out_of_source_ports_blames_no_server) {
    expect_no_blame_for_source_ports("");
}

SystemTest(outages, running_out_of_the_ports_of_a_source_address_blames_no_server) {
    expect_no_blame_for_source_ports("source: 127.0.0.9");
}
