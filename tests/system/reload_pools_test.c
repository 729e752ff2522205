/* What a reload does to pools and their servers. */
#include "support/harness.h"
#include "support/openings.h"
#include "support/visits.h"

/* Only the first check ever runs, so what the daemon knows of a server it has kept. */
#define CHECK_ONCE "check: {interval: 24h, timeout: 60s}"
#define LIMITED "servers: [{address: '%s', max_connections: %d, weight: %d}]"
#define GREETING_CHECK "check: {expect: a, timeout: 60s}"

static printf_like(1, 2) const char *file_with(const char *pool, ...) {
    return format("threads: {workers: 2}\n"
                  "listeners: {front: {listen: 0, to: main, timeouts: {connect: 60s}}}\n"
                  "pools: {main: {%s}}",
                  format_arguments(pool));
}

SystemTest(reload_pools, a_down_and_a_drained_server_stay_so_when_the_list_is_reordered) {
    const char *down = reserve_address(), *drained = named_server('b'), *up = named_server('c');
    const struct culvertd *daemon = culvertd_start(
        "%s", file_with("servers: ['%s', '%s', '%s'], " CHECK_ONCE, down, drained, up));
    expect_server_state(daemon, down, "down");
    control_ok(daemon, "drain %s", drained);
    named_server_start(down, 'a');

    culvertd_reload(daemon, "%s",
                    file_with("servers: ['%s', '%s', '%s'], " CHECK_ONCE, drained, up, down));
    expect_visits(culvertd_address(daemon, "front"), "cccccc");
    expect_server_state(daemon, down, "down");
    expect_server_state(daemon, drained, "drained");
    culvertd_expect_log(daemon, "reloaded");
    cr_assert_eq(culvertd_log_count(daemon, " is down"), 1);
}

SystemTest(reload_pools, an_old_connection_is_subject_to_a_new_on_down) {
    struct background_server *server = named_server_start(reserve_address(), 'a');
    const struct culvertd *daemon =
        culvertd_start("%s", file_with("servers: ['%s']", server->address));
    const struct visit old = visit_open(culvertd_address(daemon, "front"));
    culvertd_reload(
        daemon, "%s",
        file_with("servers: ['%s'], on_down: close, check: {" BRISK_CHECK "}", server->address));
    expect_server_state(daemon, server->address, "up");
    expect_echo(old.fd, "not yet");
    background_server_stop(server);
    expect_reset(old.fd);
    expect_stat(daemon, "totals.closed.server_down", 1);
}

SystemTest(reload_pools, a_servers_limit_of_one_is_still_one_and_raising_it_serves_the_queue) {
    const char *server = named_server('a');
    const struct culvertd *daemon = culvertd_start("%s", file_with(LIMITED, server, 1, 1));
    const char *front = culvertd_address(daemon, "front");
    visit_open(front);
    culvertd_reload(daemon, "%s", file_with(LIMITED, server, 1, 2));
    const int waiter = client_connect(front);
    expect_connection(daemon, waiter, "state", "waiting");
    culvertd_reload(daemon, "%s", file_with(LIMITED, server, 2, 2));
    expect_text(waiter, "a");
}

SystemTest(reload_pools, a_removed_server_is_listed_until_its_last_connection_ends) {
    const char *a = named_server('a'), *b = named_server('b');
    const struct culvertd *daemon = culvertd_start("%s", file_with("servers: ['%s']", a));
    const struct visit old = visit_open(culvertd_address(daemon, "front"));
    culvertd_reload(daemon, "%s", file_with("servers: ['%s']", b));
    expect_visits(culvertd_address(daemon, "front"), "bb");
    cr_assert(server_number(daemon, a, "removed"));
    cr_assert_eq(server_number(daemon, a, "active"), 1);
    hang_up(old.fd);
    eventually(!json_find(json_at(control_ok(daemon, "servers"), "servers"), "address", a));
}

SystemTest(reload_pools, a_server_that_returns_still_counts_its_old_connections) {
    const char *a = named_server('a'), *b = named_server('b');
    const struct culvertd *daemon = culvertd_start("%s", file_with("servers: ['%s']", a));
    const char *front = culvertd_address(daemon, "front");
    visit_open(front);
    culvertd_reload(daemon, "%s", file_with("servers: ['%s']", b));
    culvertd_reload(daemon, "%s",
                    file_with("servers: [{address: '%s', max_connections: 1}, '%s']", a, b));
    expect_visits(front, "bbb");
    cr_assert(!server_number(daemon, a, "removed"));
}

SystemTest(reload_pools, an_added_server_gets_no_client_before_its_first_result) {
    const char *a = named_server('a'), *silent = server_listen(LOOPBACK).address;
    const struct culvertd *daemon =
        culvertd_start("%s", file_with("servers: ['%s'], " GREETING_CHECK, a));
    culvertd_reload(daemon, "%s", file_with("servers: ['%s', '%s'], " GREETING_CHECK, silent, a));
    expect_visits(culvertd_address(daemon, "front"), "aaaa");
    expect_server_state(daemon, silent, "checking");
    culvertd_reload(daemon, "%s", file_with("servers: ['%s']", a));
}

SystemTest(reload_pools, a_down_server_is_used_again_once_checks_are_off) {
    const char *a = reserve_address();
    const struct culvertd *daemon =
        culvertd_start("%s", file_with("servers: ['%s'], " CHECK_ONCE, a));
    expect_server_state(daemon, a, "down");
    named_server_start(a, 'a');
    culvertd_reload(daemon, "%s", file_with("servers: ['%s']", a));
    expect_visits(culvertd_address(daemon, "front"), "a");
}

SystemTest(reload_pools, a_shorter_check_interval_does_not_wait_out_the_old_one) {
    const char *a = reserve_address();
    const struct culvertd *daemon =
        culvertd_start("%s", file_with("servers: ['%s'], " CHECK_ONCE, a));
    expect_server_state(daemon, a, "down");
    named_server_start(a, 'a');
    culvertd_reload(daemon, "%s", file_with("servers: ['%s'], check: {" BRISK_CHECK "}", a));
    expect_server_state(daemon, a, "up");
}

SystemTest(reload_pools, frequent_reloads_neither_starve_checks_nor_restart_the_rotation) {
    struct background_server *c = named_server_start(reserve_address(), 'c');
    const char *file = file_with("servers: ['%s', '%s', '%s'], check: {interval: 300ms, fall: 2, "
                                 "timeout: 60s}",
                                 named_server('a'), named_server('b'), c->address);
    const struct culvertd *daemon = culvertd_start("%s", file);
    eventually(culvertd_log_count(daemon, " is up") == 3);
    char names[7] = "";
    for (size_t i = 0; i < 6; i++) {
        control_ok(daemon, "reload");
        names[i] = visit_from(NULL, culvertd_address(daemon, "front"));
    }
    cr_assert_str_eq(names, "abcabc");

    background_server_stop(c);
    eventually(control_ok(daemon, "reload") && culvertd_log_count(daemon, " is down") == 1);
}

SystemTest(reload_pools, the_balancing_method_and_weights_change) {
    const char *a = named_server('a'), *b = named_server('b');
    const struct culvertd *daemon = culvertd_start("%s", file_with("servers: ['%s']", a));
    const char *front = culvertd_address(daemon, "front");
    visit_open(front);
    visit_open(front);
    culvertd_reload(daemon, "%s",
                    file_with("balance: least_connections, servers: ['%s', '%s']", a, b));
    cr_assert_eq(visit_open(front).server, 'b');
    cr_assert_eq(visit_open(front).server, 'b');
    culvertd_reload(daemon, "%s", file_with("servers: [{address: '%s', weight: 3}, '%s']", a, b));
    cr_assert_eq(count_occurrences(visit_in_turn(front, 8), "a"), 6);
}

SystemTest(reload_pools, a_name_keeps_its_last_answer) {
    const int port = address_port(named_server('a'));
    const struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.hosts = "127.0.0.1 db.test"}, "%s",
                            file_with("servers: ['db.test:%d']", port));
    expect_visits(culvertd_address(daemon, "front"), "a");
    culvertd_set_hosts(daemon, "");
    culvertd_reload(daemon, "%s", file_with("servers: ['db.test:%d'], retries: 1", port));
    expect_visits(culvertd_address(daemon, "front"), "a");
}

SystemTest(reload_pools, a_client_in_mid_hello_outlives_its_route_and_pool) {
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, routes: {api.test: old}, timeouts: {handshake: 60s}}}\n"
        "pools: {old: {servers: ['%s']}}",
        named_server('a'));
    const char *front = culvertd_address(daemon, "front");
    const struct bytes hello = client_hello("api.test");
    const int client = client_open_with(front, (struct bytes){hello.data, 20});
    wait_until_read(daemon, 20);

    culvertd_reload(daemon,
                    "listeners: {front: {listen: 0, routes: {api.test: new}}}\n"
                    "pools: {new: {servers: ['%s']}}",
                    named_server('b'));
    expect_text(client_open_with(front, hello), "b");
    send_bytes(client, hello.data + 20, hello.size - 20);
    expect_text(client, "a");
    expect_opening(client, hello);
    hang_up(client);
    eventually(!json_find(json_at(control_ok(daemon, "servers"), "servers"), "pool", "old"));
}
