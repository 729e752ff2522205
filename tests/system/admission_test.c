/* Who gets in, and how fast: allow, deny and a listener's limits. */
#include "support/harness.h"
#include "support/openings.h"
#include "support/visits.h"

struct door {
    struct culvertd *daemon;
    const char *address;
};

static struct door start_on(const char *listen, const char *keys) {
    struct culvertd *daemon =
        culvertd_start("threads: {workers: 3}\nlisteners: {front: {listen: '%s', to: '%s', %s}}",
                       listen, named_server('a'), keys);
    return (struct door){daemon, culvertd_address(daemon, "front")};
}

static struct door start(const char *keys) {
    return start_on("0", keys);
}

static bool admits(const struct door *door, const char *source_ip) {
    return visit_from(format("%s:0", source_ip), door->address) == 'a';
}

/* A client that a trusted proxy speaks for. Its address is only ever text in the header. */
static struct visit visit_as(const struct door *door, const char *client_ip) {
    return visit_open_with(NULL, door->address,
                           proxy_v1_line(format("%s:4000", client_ip), "192.0.2.100:443"));
}

SystemTest(admission, allow_lets_in_nobody_else_and_deny_wins) {
    const struct door door = start("allow: [127.0.1.0/24, 127.0.3.3], deny: [127.0.1.128/25]");
    cr_assert(admits(&door, "127.0.1.0") && admits(&door, "127.0.1.127"));
    cr_assert(admits(&door, "127.0.3.3"));
    cr_assert(!admits(&door, "127.0.1.128") && !admits(&door, "127.0.1.255"));
    cr_assert(!admits(&door, "127.0.2.0") && !admits(&door, "127.0.3.2"));
    expect_stat(door.daemon, "totals.rejected.denied", 4);
    expect_stat(door.daemon, "servers.0.connections", 3);
}

SystemTest(admission, an_empty_allow_admits_nobody_and_an_empty_deny_everybody) {
    expect_visits(start("allow: []").address, "-");
    expect_visits(start("deny: []").address, "a");
}

SystemTest(admission, a_listeners_deny_adds_to_the_defaults_and_its_allow_replaces_them) {
    struct culvertd *daemon = culvertd_start(
        "defaults: {deny: [127.0.1.1], allow: [127.0.2.0/24]}\n"
        "listeners: {front: {listen: 0, to: '%s', deny: [127.0.1.2], allow: [127.0.1.0/24]}}",
        named_server('a'));
    const struct door door = {daemon, culvertd_address(daemon, "front")};
    cr_assert(!admits(&door, "127.0.1.1") && !admits(&door, "127.0.1.2"));
    cr_assert(admits(&door, "127.0.1.3") && !admits(&door, "127.0.2.1"));
}

SystemTest(admission, ipv4_rules_match_on_a_dual_stack_listener) {
    skip_unless_ipv6();
    const struct door door = start_on(":0", "allow: [127.0.1.0/24], deny: [127.0.1.2]");
    cr_assert(admits(&door, "127.0.1.1") && !admits(&door, "127.0.1.2"));
    expect_turned_away(format("[::1]:%d", address_port(door.address)));
}

SystemTest(admission, a_rule_for_all_of_one_family_leaves_the_other_alone) {
    skip_unless_ipv6();
    const struct door no_ipv6 = start_on(":0", "deny: ['::/0']");
    expect_visits(no_ipv6.address, "a");
    expect_visits(format("[::1]:%d", address_port(no_ipv6.address)), "-");
    const struct door no_ipv4 = start_on(":0", "deny: [0.0.0.0/0]");
    expect_visits(no_ipv4.address, "-");
    expect_visits(format("[::1]:%d", address_port(no_ipv4.address)), "a");
}

SystemTest(admission, a_unix_client_counts_as_127_0_0_1) {
    expect_visits(start_on(unix_address("allowed"), "allow: [127.0.0.1]").address, "a");

    /* A Unix socket has no reset to send. */
    const struct door denied = start_on(unix_address("denied"), "deny: [127.0.0.1]");
    expect_eof(client_connect(denied.address));
    expect_stat(denied.daemon, "totals.rejected.denied", 1);
}

SystemTest(admission, rules_judge_the_address_in_a_trusted_header) {
    const struct door door =
        start("accept_proxy: [127.0.0.1], allow: [192.0.2.0/24], deny: [192.0.2.7]");
    cr_assert_eq(visit_as(&door, "192.0.2.1").server, 'a');
    cr_assert_eq(visit_as(&door, "192.0.2.7").server, TURNED_AWAY);
    cr_assert_eq(visit_as(&door, "198.51.100.1").server, TURNED_AWAY);
    expect_stat(door.daemon, "totals.rejected.denied", 2);

    expect_text(client_open_with(door.address,
                                 proxy_v2_header("[::ffff:192.0.2.1]:1", "[2001:db8::1]:443", 0)),
                "a");
    expect_reset(client_open_with(door.address,
                                  proxy_v2_header("[::ffff:192.0.2.7]:1", "[2001:db8::1]:443", 0)));
}

SystemTest(admission, source_hash_uses_the_address_in_a_trusted_header) {
    struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, accept_proxy: [127.0.0.1], "
                       "to: {balance: source_hash, servers: ['%s', '%s']}}}",
                       named_server('a'), named_server('b'));
    const struct door door = {daemon, culvertd_address(daemon, "front")};
    for (int host = 1; host <= 30; host++) {
        const char *ip = format("127.0.1.%d", host);
        cr_assert_eq(visit_as(&door, ip).server, visit_from(format("%s:0", ip), door.address));
    }
}

SystemTest(admission, the_connection_limit_holds_across_workers_and_frees_its_places) {
    const struct door door = start("limits: {connections: 4}");
    struct visit held[4];
    for (size_t i = 0; i < ARRAY_SIZE(held); i++)
        cr_assert_eq((held[i] = visit_open(door.address)).server, 'a');
    expect_visits(door.address, "---");
    expect_stat(door.daemon, "totals.rejected.connections", 3);

    hang_up(held[0].fd);
    abort_connection(held[1].fd);
    expect_stat(door.daemon, "totals.active", 2);
    cr_assert_eq(visit_open(door.address).server, 'a');
    cr_assert_eq(visit_open(door.address).server, 'a');
    expect_visits(door.address, "-");
}

SystemTest(admission, a_burst_cannot_slip_past_a_limit) {
    const struct door door = start("limits: {connections: 10, per_source: 7}");
    process_freeze(door.daemon->process);
    for (int i = 0; i < 60; i++)
        client_connect_from(i % 2 ? "127.0.1.1:0" : "127.0.1.2:0", door.address);
    culvertd_signal(door.daemon, SIGCONT);
    expect_stat(door.daemon, "totals.accepted", 60);
    expect_stat(door.daemon, "totals.active", 10);
    expect_stat(door.daemon, "servers.0.connections", 10);
}

SystemTest(admission, per_source_counts_each_address_by_itself) {
    const struct door door = start("limits: {per_source: 2}");
    const struct visit first = visit_open_with("127.0.1.1:0", door.address, "");
    cr_assert_eq(visit_open_with("127.0.1.1:0", door.address, "").server, 'a');
    cr_assert(!admits(&door, "127.0.1.1") && admits(&door, "127.0.1.2"));
    expect_stat(door.daemon, "totals.rejected.per_source", 1);

    hang_up(first.fd);
    expect_stat(door.daemon, "totals.active", 1);
    cr_assert(admits(&door, "127.0.1.1"));
}

SystemTest(admission, per_source_counts_the_clients_behind_a_proxy) {
    const struct door door = start("accept_proxy: [127.0.0.1], limits: {per_source: 1}");
    cr_assert_eq(visit_as(&door, "192.0.2.1").server, 'a');
    cr_assert_eq(visit_as(&door, "192.0.2.2").server, 'a');
    cr_assert_eq(visit_as(&door, "192.0.2.1").server, TURNED_AWAY);
    expect_stat(door.daemon, "totals.rejected.per_source", 1);
}

SystemTest(admission, accept_rate_bursts_by_one_seconds_worth_and_then_refills) {
    const struct door door = start("limits: {accept_rate: 5/s}");
    pause_seconds(1.2); /* saves up nothing more */
    const double started = now_seconds();
    const char *names = visit_in_turn(door.address, 40);
    const size_t admitted = count_occurrences(names, "a");
    cr_assert(strncmp(names, "aaaaa", 5) == 0, "%s", names);
    cr_assert_leq(admitted, 5 + 5 * (now_seconds() - started), "%s", names);
    expect_stat(door.daemon, "totals.rejected.accept_rate", 40 - admitted);
    eventually(admits(&door, "127.0.0.1"));
}

SystemTest(admission, a_denied_client_uses_up_no_limit) {
    const struct door door = start("deny: [127.0.0.1], limits: {accept_rate: 1/s, connections: 1}");
    expect_visits(door.address, "-----");
    cr_assert(admits(&door, "127.0.1.1"));
}

#define RATE_BEHIND_PROXY "accept_proxy: [127.0.0.1], limits: {accept_rate: 2/s}"

/* 192.0.2.7 is shut out for this reason. */
static void expect_rate_left_for_others(const struct door *door, const char *reason) {
    for (int i = 0; i < 20; i++)
        cr_assert_eq(visit_as(door, "192.0.2.7").server, TURNED_AWAY);
    for (int i = 0; i < 2; i++)
        cr_assert_eq(visit_as(door, "192.0.2.1").server, 'a', "the rate was used up");
    expect_stat(door->daemon, format("totals.rejected.%s", reason), 20);
}

SystemTest(admission, a_blocked_client_behind_a_proxy_uses_no_accept_rate) {
    const struct door door = start(RATE_BEHIND_PROXY);
    control_ok(door.daemon, "block 192.0.2.7");
    expect_rate_left_for_others(&door, "blocked");
}

SystemTest(admission, a_denied_client_behind_a_proxy_uses_no_accept_rate) {
    const struct door door = start(RATE_BEHIND_PROXY ", deny: [192.0.2.7]");
    expect_rate_left_for_others(&door, "denied");
}

SystemTest(admission, a_client_past_per_source_behind_a_proxy_uses_no_accept_rate) {
    const struct door door =
        start("accept_proxy: [127.0.0.1], limits: {accept_rate: 4/s, per_source: 2}");
    for (int i = 0; i < 2; i++)
        cr_assert_eq(visit_as(&door, "192.0.2.7").server, 'a');
    expect_rate_left_for_others(&door, "per_source");
}

SystemTest(admission, accept_rate_limits_the_clients_behind_a_proxy) {
    const struct door door = start(RATE_BEHIND_PROXY);
    const double started = now_seconds();
    long admitted = 0;
    for (int host = 1; host <= 20; host++)
        admitted += visit_as(&door, format("192.0.2.%d", host)).server == 'a';
    cr_assert(admitted >= 2 && admitted <= 2 + 2 * (now_seconds() - started), "%ld", admitted);
    expect_stat(door.daemon, "totals.rejected.accept_rate", 20 - admitted);
}

/* The first second's worth is the burst, so one and a half take half a second at the least. */
DataPathTest(admission, bandwidth_holds_back_each_direction_and_loses_nothing) {
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon =
        culvertd_start_proxy(server.address, "limits: {bandwidth: 2MiB/s}");
    const struct link link = link_open(culvertd_address(daemon, "front"), &server);
    const int ends[] = {link.client, link.server};
    for (size_t from = 0; from < 2; from++) {
        const double started = now_seconds();
        struct sender *sender = sender_start(ends[from], from, 3 * MIB, THEN_HALF_CLOSE);
        struct payload received = {.seed = from};
        cr_assert_eq(payload_expect_to_end(ends[!from], &received), 0);
        cr_assert_eq(received.offset, 3 * MIB);
        cr_assert_geq(now_seconds() - started, 0.49);
        cr_assert_eq(sender_finish(sender), 0);
    }
}

/* The backlog of the first would take far longer than a test is patient. */
SystemTest(admission, bandwidth_is_for_each_connection_and_direction) {
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon =
        culvertd_start_proxy(server.address, "limits: {bandwidth: 100B/s}");
    const char *front = culvertd_address(daemon, "front");
    const struct link greedy = link_open(front, &server);
    payload_send(greedy.client, &(struct payload){.seed = 1}, 32 * KIB);
    payload_expect(greedy.server, &(struct payload){.seed = 1}, 100);

    payload_transfer(greedy.server, greedy.client, 2, 100);
    expect_relayed(link_open(front, &server));
    control_ok(daemon, "kill listener=front");
}
