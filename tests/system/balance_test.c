/* Which server a client gets. Every daemon has three workers, which must act as one. */
#include "support/harness.h"
#include "support/visits.h"

#define SOURCES 60

struct balancer {
    struct culvertd *daemon;
    const char *address;
};

static printf_like(1, 2) struct balancer start(const char *pool, ...) {
    struct culvertd *daemon = culvertd_start(
        "threads: {workers: 3}\nlisteners: {front: {listen: 0, to: main, timeouts: {connect: 60s}}}"
        "\npools: {main: {%s}}",
        format_arguments(pool));
    return (struct balancer){daemon, culvertd_address(daemon, "front")};
}

/* Connections that stay open are spread over the workers. */
static const char *hold_visits(const char *address, size_t count) {
    char *names = allocate(count + 1);
    for (size_t i = 0; i < count; i++)
        names[i] = visit_open(address).server;
    return names;
}

SystemTest(balance, round_robin_keeps_one_order_across_workers) {
    const struct balancer front = start("servers: ['%s', '%s', '%s', '%s']", named_server('a'),
                                        named_server('b'), named_server('c'), named_server('d'));
    cr_assert_str_eq(hold_visits(front.address, 12), "abcdabcdabcd");
    for (int worker = 0; worker < 3; worker++)
        cr_assert_gt(stat_number(front.daemon, "loops.worker-%d.active", worker), 0);
}

SystemTest(balance, weights_are_exact_and_smooth) {
    const struct balancer front =
        start("servers: [{address: '%s', weight: 4}, {address: '%s', weight: 2}, '%s']",
              named_server('a'), named_server('b'), named_server('c'));
    const char *names = hold_visits(front.address, 28);
    cr_assert_eq(count_occurrences(names, "a"), 16, "%s", names);
    cr_assert_eq(count_occurrences(names, "b"), 8, "%s", names);
    cr_assert(!strstr(names, "aaa") && !strstr(names, "bb"), "turns bunch up: %s", names);
}

static void expect_a_burst_shared_by_weight(const char *balance) {
    const char *heavy = named_server('a'), *light = named_server('b');
    const struct balancer front =
        start("balance: %s, servers: [{address: '%s', weight: 3}, '%s']", balance, heavy, light);
    process_freeze(front.daemon->process);
    for (int i = 0; i < 40; i++)
        client_connect(front.address);
    culvertd_signal(front.daemon, SIGCONT);
    eventually(server_number(front.daemon, heavy, "active") == 30);
    eventually(server_number(front.daemon, light, "active") == 10);
}

SystemTest(balance, round_robin_shares_a_burst_exactly) {
    expect_a_burst_shared_by_weight("round_robin");
}

SystemTest(balance, least_connections_shares_a_burst_exactly) {
    expect_a_burst_shared_by_weight("least_connections");
}

SystemTest(balance, least_connections_refills_the_emptiest_server) {
    const struct balancer front = start("balance: least_connections, servers: ['%s', '%s', '%s']",
                                        named_server('a'), named_server('b'), named_server('c'));
    struct visit visits[9];
    for (size_t i = 0; i < ARRAY_SIZE(visits); i++)
        visits[i] = visit_open(front.address);
    for (size_t i = 0; i < ARRAY_SIZE(visits); i++)
        if (visits[i].server == 'b')
            hang_up(visits[i].fd);
    expect_stat(front.daemon, "totals.active", 6);
    cr_assert_str_eq(hold_visits(front.address, 3), "bbb");
}

SystemTest(balance, least_connections_takes_turns_among_equals) {
    const struct balancer front = start("balance: least_connections, servers: ['%s', '%s']",
                                        named_server('a'), named_server('b'));
    char last = 0;
    for (int i = 0; i < 6; i++) {
        const char server = visit_from(NULL, front.address);
        cr_assert_neq(server, last);
        last = server;
        expect_stat(front.daemon, "totals.active", 0);
    }
}

/* The server of each of many source addresses. */
static const char *hash_sources(const struct balancer *front) {
    char *names = allocate(SOURCES + 1);
    for (int i = 0; i < SOURCES; i++)
        names[i] = visit_from(format("127.0.1.%d:0", i + 1), front->address);
    return names;
}

SystemTest(balance, source_hash_is_the_same_on_every_instance) {
    const char *a = named_server('a'), *b = named_server('b'), *c = named_server('c');
    const struct balancer one = start("balance: source_hash, servers: ['%s', '%s', '%s']", a, b, c);
    const struct balancer two = start("balance: source_hash, servers: ['%s', '%s', '%s']", c, a, b);
    const char *names = hash_sources(&one);
    cr_assert(strchr(names, 'a') && strchr(names, 'b') && strchr(names, 'c'), "%s", names);
    cr_assert_str_eq(hash_sources(&one), names);
    cr_assert_str_eq(hash_sources(&two), names);
}

SystemTest(balance, source_hash_moves_only_the_clients_of_a_lost_server) {
    const char *a = named_server('a'), *b = named_server('b');
    struct background_server *c = named_server_start(reserve_address(), 'c');
    const struct balancer all =
        start("balance: source_hash, servers: ['%s', '%s', '%s']", a, b, c->address);
    const struct balancer fewer = start("balance: source_hash, servers: ['%s', '%s']", a, b);
    const char *before = hash_sources(&all), *after = hash_sources(&fewer);
    for (int i = 0; i < SOURCES; i++)
        cr_assert(after[i] == before[i] || before[i] == 'c', "%s became %s", before, after);

    background_server_stop(c);
    cr_assert_str_eq(hash_sources(&all), after);
}

SystemTest(balance, only_the_first_healthy_backup_serves_and_only_while_no_other_is_up) {
    struct background_server *primary = named_server_start(reserve_address(), 'a');
    struct background_server *first = named_server_start(reserve_address(), 'x');
    const struct balancer front =
        start("check: {" BRISK_CHECK "}, servers: [{address: '%s', backup: true}, '%s', "
              "{address: '%s', backup: true}, {address: '%s', backup: true}]",
              first->address, primary->address, named_server('y'), named_server('z'));
    expect_visits(front.address, "aaa");

    background_server_stop(primary);
    expect_server_state(front.daemon, primary->address, "down");
    expect_visits(front.address, "xxx");

    background_server_stop(first);
    expect_server_state(front.daemon, first->address, "down");
    expect_visits(front.address, "yyy");

    named_server_start(primary->address, 'a');
    expect_server_state(front.daemon, primary->address, "up");
    expect_visits(front.address, "aaa");
}

SystemTest(balance, without_checks_a_backup_serves_while_the_others_refuse) {
    const char *primary = reserve_address();
    const struct balancer front =
        start("servers: ['%s', {address: '%s', backup: true}]", primary, named_server('x'));
    expect_visits(front.address, "xxx");
    named_server_start(primary, 'a');
    eventually(visit_from(NULL, front.address) == 'a');
    expect_visits(front.address, "aaa");
}

SystemTest(balance, a_full_server_is_passed_over) {
    const struct balancer front = start("servers: [{address: '%s', max_connections: 2}, '%s']",
                                        named_server('a'), named_server('b'));
    cr_assert_str_eq(hold_visits(front.address, 8), "ababbbbb");
}

SystemTest(balance, clients_wait_in_order_for_a_full_server_and_not_for_its_backup) {
    const struct balancer front =
        start("servers: [{address: '%s', max_connections: 1}, {address: '%s', backup: true}]",
              named_server('a'), named_server('x'));
    int clients[5] = {visit_open(front.address).fd};
    for (size_t i = 1; i < ARRAY_SIZE(clients); i++) {
        clients[i] = client_connect(front.address);
        send_text(clients[i], "early");
        expect_connection(front.daemon, clients[i], "state", "waiting");
    }
    for (size_t i = 1; i < ARRAY_SIZE(clients); i++) {
        expect_silence(clients[i], 0.02);
        hang_up(clients[i - 1]);
        expect_text(clients[i], "aearly");
    }
}

SystemTest(balance, a_client_that_gives_up_waiting_keeps_no_place) {
    const struct balancer front =
        start("servers: [{address: '%s', max_connections: 1}]", named_server('a'));
    const struct visit holder = visit_open(front.address);
    const int impatient = client_connect(front.address);
    expect_connection(front.daemon, impatient, "state", "waiting");
    abort_connection(impatient);
    hang_up(holder.fd);
    expect_visits(front.address, "aa");
}

SystemTest(balance, the_wait_for_a_full_server_ends_at_the_connect_timeout) {
    const struct culvertd *daemon =
        culvertd_start("listeners:\n"
                       "  patient: {listen: 0, to: main}\n"
                       "  hasty: {listen: 0, to: main, timeouts: {connect: 300ms}}\n"
                       "pools: {main: {servers: [{address: '%s', max_connections: 1}]}}",
                       named_server('a'));
    const struct visit holder = visit_open(culvertd_address(daemon, "patient"));
    const char *hasty = culvertd_address(daemon, "hasty");
    const double started = now_seconds();
    expect_turned_away(hasty);
    cr_assert_geq(now_seconds() - started, 0.29);
    expect_stat(daemon, "totals.closed.no_server", 1);
    expect_echo(holder.fd, "still here");
}

SystemTest(balance, a_client_is_reset_without_a_wait_when_all_are_down) {
    const char *a = reserve_address(), *x = reserve_address();
    const struct balancer front =
        start("check: true, servers: ['%s', {address: '%s', backup: true}]", a, x);
    expect_server_state(front.daemon, a, "down");
    expect_server_state(front.daemon, x, "down");
    expect_turned_away(front.address);
    expect_stat(front.daemon, "totals.closed.no_server", 1);
}

SystemTest(balance, retries_bounds_the_further_servers_tried) {
    const char *servers = format("servers: ['%s', '%s', '%s']", reserve_address(),
                                 reserve_address(), named_server('c'));
    for (int retries = 0; retries <= 2; retries++) {
        const struct balancer front = start("retries: %d, %s", retries, servers);
        expect_visits(front.address, retries == 2 ? "c" : "-");
        expect_stat(front.daemon, "totals.retries", retries);
        expect_stat(front.daemon, "totals.closed.connect_failed", retries != 2);
    }
}

SystemTest(balance, a_connect_that_times_out_is_retried_with_no_byte_lost) {
    const struct server good = server_listen(LOOPBACK);
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: ['%s', '%s'], timeouts: {connect: 1s}}}",
                       server_unresponsive().address, good.address);
    const int client = client_connect(culvertd_address(daemon, "front"));
    struct sender *sender = sender_start(client, 1, MIB, THEN_HALF_CLOSE);
    struct payload received = {.seed = 1};
    cr_assert_eq(payload_expect_to_end(server_accept(&good), &received), 0);
    cr_assert_eq(received.offset, MIB);
    cr_assert_eq(sender_finish(sender), 0);
    expect_stat(daemon, "totals.retries", 1);
}

SystemTest(balance, an_unchecked_server_that_refuses_is_passed_over_for_a_while) {
    const char *a = reserve_address();
    const struct balancer front = start("servers: ['%s', '%s']", a, named_server('b'));
    const double started = now_seconds();
    expect_visits(front.address, "bbbbbbbbbbbb");
    const long failures = server_number(front.daemon, a, "failures");
    cr_assert(failures >= 1 && failures <= 1 + now_seconds() - started, "%ld failures", failures);

    named_server_start(a, 'a');
    eventually(visit_from(NULL, front.address) == 'a');
}

SystemTest(balance, the_only_server_left_is_never_passed_over) {
    const char *a = reserve_address(), *b = reserve_address();
    const struct balancer front = start("servers: ['%s', '%s']", a, b);
    expect_visits(front.address, "--");
    named_server_start(b, 'b');
    expect_visits(front.address, "bbb");
}

SystemTest(balance, a_client_that_resets_while_it_waits_gives_up_its_place) {
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, timeouts: {connect: off},"
                       " to: {servers: [{address: '%s', max_connections: 1}]}}}",
                       named_server('b'));
    const char *front = culvertd_address(daemon, "front");
    visit_open(front);
    const int waiting = client_connect(front);
    expect_connection(daemon, waiting, "state", "waiting");
    abort_connection(waiting);
    expect_stat(daemon, "totals.closed.client_reset", 1);
}
