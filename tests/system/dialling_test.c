/* Reaching servers: names, the source address, and addresses that lead back to the daemon. */
#include "support/harness.h"
#include "support/visits.h"

static const char *at_host(int host, int port) {
    return format("127.0.0.%d:%d", host, port);
}

/* Servers a and b on one port, at 127.0.0.2 and 127.0.0.3. */
static int start_twins(void) {
    const int port = reserve_port();
    named_server_start(at_host(2, port), 'a');
    named_server_start(at_host(3, port), 'b');
    return port;
}

static struct culvertd *start_with_name(const char *hosts, int port, const char *pool_keys) {
    return culvertd_start_with(
        &(struct culvertd_options){.hosts = hosts},
        "listeners: {front: {listen: 0, to: main}}\n"
        "pools: {main: {servers: ['db.test:%d'], resolve_interval: 50ms, %s}}",
        port, pool_keys);
}

SystemTest(dialling, every_address_of_a_name_is_used) {
    const struct culvertd *daemon =
        start_with_name("127.0.0.2 db.test\n127.0.0.3 db.test", start_twins(), "");
    const char *names = visit_in_turn(culvertd_address(daemon, "front"), 6);
    cr_assert(!strcmp(names, "ababab") || !strcmp(names, "bababa"), "%s", names);
}

SystemTest(dialling, a_name_is_missing_then_appears_then_moves_then_fails) {
    const int port = start_twins();
    const struct culvertd *daemon = start_with_name("", port, "");
    const char *front = culvertd_address(daemon, "front");
    expect_server_state(daemon, format("db.test:%d", port), "down");
    expect_turned_away(front);

    culvertd_set_hosts(daemon, "127.0.0.2 db.test");
    eventually(visit_from(NULL, front) == 'a');
    const struct visit old = visit_open(front);

    culvertd_set_hosts(daemon, "127.0.0.3 db.test");
    eventually(visit_from(NULL, front) == 'b');
    expect_visits(front, "bbb");
    expect_echo(old.fd, "outlives the move");

    culvertd_set_hosts(daemon, "");
    culvertd_expect_log(daemon, "keeping its last answer");
    pause_seconds(0.2); /* several more look-ups */
    expect_visits(front, "bbb");
    cr_assert_eq(culvertd_log_count(daemon, "keeping its last answer"), 1);
}

SystemTest(dialling, a_missing_name_fails_no_reload_and_spoils_no_other_server) {
    const char *a = named_server('a');
    const struct culvertd *daemon = start_with_name("", 1, "");
    culvertd_reload(daemon, "listeners: {front: {listen: 0, to: ['other.test:1', '%s']}}", a);
    expect_visits(culvertd_address(daemon, "front"), "aaa");
    expect_server_state(daemon, "other.test:1", "down");
}

SystemTest(dialling, each_address_of_a_name_is_checked_by_itself) {
    const int port = start_twins();
    const struct culvertd *daemon =
        start_with_name("127.0.0.2 db.test\n127.0.0.4 db.test", port, "check: {" BRISK_CHECK "}");
    expect_visits(culvertd_address(daemon, "front"), "aaa");
    expect_server_state(daemon, at_host(4, port), "down");
    expect_stat(daemon, "totals.retries", 0);
}

SystemTest(dialling, a_server_drained_by_name_stays_drained_when_the_name_moves) {
    const int port = start_twins();
    const struct culvertd *daemon = start_with_name("127.0.0.2 db.test", port, "");
    const char *front = culvertd_address(daemon, "front");
    expect_visits(front, "a");
    control_ok(daemon, "drain db.test");
    culvertd_set_hosts(daemon, "127.0.0.3 db.test");
    eventually(!strcmp(stat_text(daemon, "servers.0.address"), at_host(3, port)));
    expect_turned_away(front);
    control_ok(daemon, "enable db.test");
    expect_visits(front, "b");
}

SystemTest(dialling, clients_and_checks_come_from_the_source_address) {
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, to: main}}\n"
        "pools: {main: {source: 127.0.0.9, servers: ['%s'], check: {send: ping, interval: 24h}}}",
        server.address);
    expect_contains(socket_peer_address(server_accept(&server)), "127.0.0.9:");
    const struct link link = link_open(culvertd_address(daemon, "front"), &server);
    expect_contains(socket_peer_address(link.server), "127.0.0.9:");
    expect_relayed(link);
}

/* Two ports give four connections only if each is shared between the two servers. */
SystemTest(dialling, source_ports_that_run_out_are_named_and_cost_no_server_its_health) {
    netns_create();
    const char *a = named_server_start("127.0.0.1:1001", 'a')->address;
    const char *b = named_server_start("127.0.0.1:1002", 'b')->address;
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 1000, to: main}}\n"
        "pools: {main: {source: 127.0.0.9, servers: ['%s', '%s'], check: {" BRISK_CHECK "}}}",
        a, b);
    netns_sysctl("net/ipv4/tcp_max_tw_buckets", "0");
    netns_sysctl("net/ipv4/ip_local_port_range", "20000 20001");

    /* A check may hold a port for a moment. */
    int client_port = 2000;
    struct visit held[4];
    for (size_t i = 0; i < ARRAY_SIZE(held); i++)
        eventually(
            (held[i] = visit_open_with(at_host(1, client_port++), "127.0.0.1:1000", "")).server !=
            TURNED_AWAY);
    cr_assert_eq(visit_from(at_host(1, client_port++), "127.0.0.1:1000"), TURNED_AWAY);
    culvertd_expect_log(daemon, "no source port is free");
    culvertd_expect_log(daemon, "cannot check server");
    cr_assert_eq(culvertd_log_count(daemon, "is down"), 0);
    cr_assert_eq(server_number(daemon, a, "failures") + server_number(daemon, b, "failures"), 0);

    hang_up(held[0].fd);
    eventually(visit_from(at_host(1, client_port++), "127.0.0.1:1000") == held[0].server);
}

/* With one source port, a connect to that port on this host is answered by its own socket. */
static struct culvertd *start_before_source_port(const char *host, const char *pool_keys) {
    netns_create();
    run_ok("ip address add 192.0.2.1/32 dev lo");
    if (host[0] == '[') {
        skip_unless_ipv6();
        run_ok("ip address add 2001:db8::1/128 dev lo nodad");
    }
    netns_sysctl("net/ipv4/ip_local_port_range", "20000 20000");
    return culvertd_start("listeners: {front: {listen: 1000, to: {servers: ['%s:20000'], %s}}}",
                          host, pool_keys);
}

static void expect_connect_to_itself_to_fail(const char *host) {
    const struct culvertd *daemon = start_before_source_port(host, "");
    cr_assert_eq(visit_open_with("127.0.0.1:2000", "127.0.0.1:1000", "x").server, TURNED_AWAY,
                 "the client got its own byte back");
    expect_stat(daemon, "totals.closed.connect_failed", 1);
}

static void expect_check_of_itself_to_fail(const char *host) {
    const struct culvertd *daemon = start_before_source_port(host, "check: {interval: 24h}");
    eventually(strcmp(stat_text(daemon, "servers.0.state"), "checking") != 0);
    cr_assert_str_eq(stat_text(daemon, "servers.0.state"), "down");
}

#define SelfConnectTests(name, host)                                                               \
    SystemTest(dialling, a_self_connect_fails_at_##name) {                                         \
        expect_connect_to_itself_to_fail(host);                                                    \
    }                                                                                              \
    SystemTest(dialling, a_self_connect_fails_a_check_at_##name) {                                 \
        expect_check_of_itself_to_fail(host);                                                      \
    }

SelfConnectTests(loopback, "127.0.0.1");
SelfConnectTests(an_own_address, "192.0.2.1");
SelfConnectTests(the_any_address, "0.0.0.0");
SelfConnectTests(an_own_ipv6_address, "[2001:db8::1]");
SelfConnectTests(the_ipv6_any_address, "[::]");

static void expect_loop_refused(const char *listeners) {
    struct culvertd *daemon = culvertd_start_with(&(struct culvertd_options){.no_wait = true},
                                                  "listeners: {%s}", listeners);
    cr_assert_eq(culvertd_wait(daemon), 2);
    cr_assert_eq(culvertd_log_count(daemon, "proxy loop"), 1);
    const struct outcome check = run(CULVERTD " --check -c %s", daemon->config_path);
    cr_assert_eq(check.status, 2);
    expect_contains(check.errors, format("%s:1:", daemon->config_path));
    expect_contains(check.errors, "proxy loop");
}

SystemTest(dialling, a_server_that_is_the_listener_itself_is_refused) {
    const char *self = reserve_address(), *socket = unix_address("self");
    expect_loop_refused(format("front: {listen: '%s', to: '%s'}", self, self));
    expect_loop_refused(format("front: {listen: '%s', to: '%s'}", socket, socket));
}

SystemTest(dialling, a_loop_through_a_wildcard_is_refused) {
    const int port = reserve_port();
    expect_loop_refused(format("front: {listen: ':%d', to: '127.0.0.5:%d'}", port, port));
}

SystemTest(dialling, a_loop_through_a_route_and_a_second_listener_is_refused) {
    const char *one = reserve_address(), *two = reserve_address();
    expect_loop_refused(format("one: {listen: '%s', routes: {a.test: '%s'}}, "
                               "two: {listen: '%s', to: '%s'}",
                               one, two, two, one));
}

SystemTest(dialling, a_name_that_comes_to_loop_is_down_until_it_moves_again) {
    const int port = start_twins();
    const char *front = at_host(1, port);
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.hosts = "127.0.0.2 db.test"},
        "listeners: {front: {listen: '%s', to: {servers: ['db.test:%d'], resolve_interval: 50ms}}}",
        front, port);
    expect_visits(front, "a");

    culvertd_set_hosts(daemon, "127.0.0.1 db.test");
    culvertd_expect_log(daemon, "in a loop");
    expect_turned_away(front);
    expect_stat(daemon, "totals.accepted", 2);

    culvertd_set_hosts(daemon, "127.0.0.3 db.test");
    eventually(visit_from(NULL, front) == 'b');
    cr_assert_eq(culvertd_log_count(daemon, "in a loop"), 1);
}
