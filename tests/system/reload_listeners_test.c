/* What a reload does to listeners, their sockets and their limits. */
#include "support/harness.h"
#include "support/visits.h"

#define TWO_LISTENERS "listeners: {a: {listen: '%s', to: '%s'}, b: {listen: '%s', to: '%s'}}"
#define LIMITED "listeners: {front: {listen: 0, to: '%s', limits: {%s}}}"

static const char *echo_on(const char *name, const char *listen) {
    return format("listeners: {%s: {listen: '%s', mode: echo}}", name, listen);
}

SystemTest(reload_listeners, they_come_and_go_and_a_removed_ones_connections_run_on) {
    const char *old = reserve_address(), *new = unix_address("new");
    const struct culvertd *daemon = culvertd_start("%s", echo_on("old", old));
    const int client = client_connect(old);
    expect_echo(client, "before");

    culvertd_reload(daemon, "%s", echo_on("new", new));
    expect_refused(old);
    expect_echo(client_connect(new), "new");
    expect_echo(client, "after");
    expect_connection(daemon, client, "listener", "old");
    cr_assert_eq(json_array_size(json_at(control_ok(daemon, "stats"), "listeners.old.addresses")),
                 0);

    hang_up(client);
    eventually(!json_at(control_ok(daemon, "stats"), "listeners.old"));
    expect_stat(daemon, "totals.accepted", 2);
    expect_stat(daemon, "totals.bytes_in",
                strlen("before"
                       "new"
                       "after"));

    culvertd_reload(daemon, "%s", echo_on("old", old));
    cr_assert_neq(access(scratch_path("new"), F_OK), 0);
}

SystemTest(reload_listeners, one_that_is_renamed_or_moved_keeps_its_counters) {
    const char *first = reserve_address(), *second = reserve_address();
    const struct culvertd *daemon = culvertd_start("%s", echo_on("old", first));
    expect_echo(client_connect(first), "1");

    culvertd_reload(daemon, "%s", echo_on("new", first));
    expect_echo(client_connect(first), "2");
    expect_stat(daemon, "listeners.new.active", 2);
    cr_assert_eq(json_array_size(json_at(control_ok(daemon, "stats"), "listeners")), 1);

    culvertd_reload(daemon, "%s", echo_on("new", second));
    expect_refused(first);
    expect_echo(client_connect(second), "3");
    expect_stat(daemon, "listeners.new.accepted", 3);
    expect_stat(daemon, "listeners.new.bytes_in", 3);
    expect_stat(daemon, "totals.accepted", 3);
}

SystemTest(reload_listeners, two_may_swap_addresses) {
    const char *one = reserve_address(), *two = reserve_address();
    const char *a = named_server('a'), *b = named_server('b');
    const struct culvertd *daemon = culvertd_start(TWO_LISTENERS, one, a, two, b);
    expect_visits(one, "aa");
    culvertd_reload(daemon, TWO_LISTENERS, two, a, one, b);
    expect_visits(one, "b");
    expect_visits(two, "a");
    expect_stat(daemon, "listeners.a.accepted", 3);
}

SystemTest(reload_listeners, one_may_change_its_mode) {
    const char *front = reserve_address();
    const struct culvertd *daemon = culvertd_start("%s", echo_on("front", front));
    const int echoed = client_connect(front);
    expect_echo(echoed, "echo");
    culvertd_reload(daemon, "listeners: {front: {listen: '%s', to: '%s'}}", front,
                    named_server('a'));
    expect_visits(front, "a");
    expect_echo(echoed, "still echo");
}

/* It stays open behind the wide one: closing it would reset the clients in its backlog. */
static void allow_for_the_narrow_socket(struct culvertd *daemon) {
    daemon->resting_descriptors++;
}

static void expect_widening_to_fail_no_client(const char *threads) {
    const int port = reserve_port();
    const char *narrow = format("%s\n%s", threads, echo_on("echo", format("%d", port)));
    const char *wide = format("%s\n%s", threads, echo_on("echo", format(":%d", port)));
    const char *other_address = format("127.0.0.2:%d", port);
    const struct culvertd *daemon = culvertd_start("%s", narrow);
    struct traffic *traffic = traffic_start(format("127.0.0.1:%d", port), 1, 6);
    for (int i = 0; i < 20; i++) {
        culvertd_reload(daemon, "%s", wide);
        expect_echo(client_connect(other_address), "wide");
        traffic_expect_progress(traffic);
        culvertd_reload(daemon, "%s", narrow);
        expect_refused(other_address);
    }
}

SystemTest(reload_listeners, widening_and_narrowing_under_churn_fails_no_client) {
    expect_widening_to_fail_no_client("");
}

SystemTest(reload_listeners, widening_and_narrowing_works_without_a_boss) {
    expect_widening_to_fail_no_client("threads: {boss: 0, workers: 2}");
}

SystemTest(reload_listeners, a_widened_port_is_not_left_open_to_a_second_daemon) {
    const int port = reserve_port();
    struct culvertd *daemon = culvertd_start("%s", echo_on("echo", format("%d", port)));
    allow_for_the_narrow_socket(daemon);
    culvertd_reload(daemon, "%s", echo_on("echo", format(":%d", port)));
    const struct outcome intruder =
        run("timeout 20 socat TCP-LISTEN:%d,bind=127.0.0.1,reuseaddr,reuseport -", port);
    expect_contains(intruder.errors, strerror(EADDRINUSE));
}

/* The cap keeps them in the backlog. */
static struct culvertd *expect_backlog_served_after(const char *listen_before,
                                                    const char *listen_after) {
    struct culvertd *daemon =
        culvertd_start("max_connections: 1\n%s", echo_on("echo", listen_before));
    const char *front = culvertd_address(daemon, "echo");
    int clients[10];
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        send_text(clients[i] = client_connect(front), "waited");
    expect_text(clients[0], "waited");

    culvertd_reload(daemon, "%s", echo_on("echo", listen_after));
    for (size_t i = 1; i < ARRAY_SIZE(clients); i++)
        expect_text(clients[i], "waited");
    return daemon;
}

SystemTest(reload_listeners, clients_in_the_backlog_are_served_afterwards) {
    expect_backlog_served_after("0", "0");
}

SystemTest(reload_listeners, clients_in_the_backlog_of_a_widened_socket_are_served_too) {
    const int port = reserve_port();
    allow_for_the_narrow_socket(
        expect_backlog_served_after(format("%d", port), format(":%d", port)));
}

SystemTest(reload_listeners, max_connections_of_one_is_still_one) {
    const char *file = format("max_connections: 1\n%s", echo_on("echo", "0"));
    const struct culvertd *daemon = culvertd_start("%s", file);
    const int first = client_connect(culvertd_address(daemon, "echo"));
    expect_echo(first, "first");
    const int second = client_connect(culvertd_address(daemon, "echo"));
    send_text(second, "second");
    culvertd_reload(daemon, "defaults: {keepalive: 5s}\n%s", file);
    expect_silence(second, 0.2);
    hang_up(first);
    expect_text(second, "second");
}

static void expect_old_connections_to_count(const char *limits_before, const char *limits_after) {
    const char *server = named_server('a');
    const struct culvertd *daemon = culvertd_start(LIMITED, server, limits_before);
    const char *front = culvertd_address(daemon, "front");
    const struct visit old[] = {visit_open(front), visit_open(front)};
    culvertd_reload(daemon, LIMITED, server, limits_after);
    expect_visits(front, "-");
    hang_up(old[0].fd);
    expect_stat(daemon, "totals.active", 1);
    expect_visits(front, "a");
    expect_echo(old[1].fd, "runs on");
}

SystemTest(reload_listeners, old_connections_count_towards_limits) {
    expect_old_connections_to_count("connections: 5", "connections: 2");
    expect_old_connections_to_count("per_source: 5", "per_source: 2");
}

SystemTest(reload_listeners, old_connections_count_towards_new_limits) {
    expect_old_connections_to_count("", "per_source: 2");
    expect_old_connections_to_count("", "connections: 2");
}

SystemTest(reload_listeners, a_new_deny_turns_away_only_new_clients) {
    const char *server = named_server('a');
    const struct culvertd *daemon = culvertd_start_proxy(server, "");
    const struct visit old = visit_open(culvertd_address(daemon, "front"));
    culvertd_reload(daemon, "listeners: {front: {listen: 0, to: '%s', deny: [127.0.0.1]}}", server);
    expect_visits(culvertd_address(daemon, "front"), "-");
    expect_echo(old.fd, "runs on");
}

SystemTest(reload_listeners, the_control_socket_moves_and_still_answers_the_request) {
    const char *old = scratch_path("old.sock"), *new = scratch_path("new.sock");
    struct culvertd *daemon = culvertd_start_with(&(struct culvertd_options){.control = old},
                                                  "control: %s\n%s", old, echo_on("echo", "0"));
    culvertd_reload(daemon, "control: %s\n%s", new, echo_on("echo", "0"));
    cr_assert_neq(access(old, F_OK), 0);
    daemon->control_address = unix_address("new.sock");
    expect_stat(daemon, "reloads", 1);
    cr_assert_str_eq(run_ok("stat -c %%a %s", new), "660\n");
}

static void expect_ready(const char *metrics) {
    const int client = client_connect(metrics);
    send_text(client, "GET /ready HTTP/1.0\r\n\r\n");
    expect_contains(receive_to_eof(client), " 200 ");
    close(client);
}

SystemTest(reload_listeners, the_metrics_address_comes_moves_and_goes) {
    const char *first = reserve_address(), *second = reserve_address();
    const char *echo = echo_on("echo", "0");
    struct culvertd *daemon = culvertd_start("%s", echo);
    culvertd_reload(daemon, "metrics: '%s'\n%s", first, echo);
    expect_ready(first);
    culvertd_reload(daemon, "metrics: '%s'\n%s", second, echo);
    expect_ready(second);
    expect_refused(first);

    culvertd_reload(daemon, "%s", echo_on("echo", second));
    expect_echo(client_connect(second), "a listener may take it over");
    culvertd_reload(daemon, "%s", echo);
    expect_refused(second);
}

SystemTest(reload_listeners, a_deleted_socket_file_is_made_again) {
    const char *address = unix_address("socket");
    const struct culvertd *daemon = culvertd_start("%s", echo_on("echo", address));
    for (int i = 0; i < 3; i++) {
        cr_assert_eq(unlink(address + strlen("unix:")), 0);
        control_ok(daemon, "reload");
        control_ok(daemon, "reload");
        expect_echo(client_connect(address), "back");
    }
}

SystemTest(reload_listeners, no_two_are_listed_under_one_name) {
    const char *first = reserve_address(), *second = reserve_address(), *to = named_server('a');
    const struct culvertd *daemon = culvertd_start(TWO_LISTENERS, first, to, second, to);
    visit_open(first);
    culvertd_reload(daemon, "%s", echo_on("b", second));
    culvertd_reload(daemon, "%s", echo_on("a", second));
    cr_assert_eq(json_array_size(json_at(control_ok(daemon, "stats"), "listeners")), 1);
}

SystemTest(reload_listeners, a_new_name_does_not_end_a_drain) {
    const char *front = reserve_address(), *a = named_server('a'), *b = named_server('b');
    const struct culvertd *daemon =
        culvertd_start("listeners: {old: {listen: '%s', to: ['%s', '%s']}}", front, a, b);
    control_ok(daemon, "drain %s", a);
    culvertd_reload(daemon, "listeners: {new: {listen: '%s', to: ['%s', '%s']}}", front, a, b);
    expect_visits(front, "bbb");
}

SystemTest(reload_listeners, a_removed_pool_is_not_kept_in_view_by_another_listeners_client) {
    const char *first = reserve_address(), *kept = named_server('a');
    const struct culvertd *daemon =
        culvertd_start(TWO_LISTENERS, first, kept, reserve_address(), named_server('b'));
    visit_open(first);
    culvertd_reload(daemon, "listeners: {a: {listen: '%s', to: '%s', timeouts: {idle: 2h}}}", first,
                    kept);
    json_t *stats = control_ok(daemon, "stats");
    cr_assert_eq(json_number_at(stats, "snapshots"), 2);
    cr_assert_eq(json_array_size(json_at(stats, "servers")), 1);
    cr_assert_eq(json_array_size(json_at(stats, "listeners")), 1);
}
