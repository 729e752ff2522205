/* Taking servers out and bringing them back: names, drains, empty pools and slow starts. */
#include "support/harness.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define POOL_FILE "listeners: {front: {listen: 0, to: main}}\npools: {main: {%s}}"

static const char *named_pair(const char *a, const char *b, const char *keys_of_a) {
    return format("servers: [{name: db1, address: '%s', %s}, {name: db2, address: '%s'}]", a,
                  keys_of_a, b);
}

static size_t share_of(const char *name, const char *address, size_t visits) {
    return count_occurrences(visit_in_turn(address, visits), name);
}

SystemTest(maintenance, drain_and_enable_take_a_name) {
    const char *a = named_server('a');
    const struct culvertd *daemon = culvertd_start(POOL_FILE, named_pair(a, named_server('b'), ""));
    const char *front = culvertd_address(daemon, "front");
    for (const char *const *name = STRINGS("db1", "main/db1"); *name; name++) {
        cr_assert_str_eq(json_text_at(control_ok(daemon, "drain %s", *name), "servers.db1.address"),
                         a);
        expect_visits(front, "bbb");
        control_ok(daemon, "enable %s", *name);
        cr_assert_eq(share_of("a", front, 4), 2);
    }
    expect_contains(control_error(daemon, "drain other/db1"), "other/db1");
}

SystemTest(maintenance, a_pool_tells_two_servers_of_one_name_apart) {
    const char *pair = named_pair(named_server('a'), named_server('b'), "");
    const struct culvertd *daemon = culvertd_start(
        "listeners: {one: {listen: 0, to: {%s}}, two: {listen: 0, to: {%s}}}", pair, pair);
    control_ok(daemon, "drain one/db1");
    expect_visits(culvertd_address(daemon, "one"), "bbbb");
    cr_assert_eq(share_of("a", culvertd_address(daemon, "two"), 4), 2);
}

SystemTest(maintenance, a_drain_in_the_file_holds_from_the_start_and_returns_with_each_reload) {
    const char *a = named_server('a');
    const char *pair = named_pair(a, named_server('b'), "drain: true");
    const struct culvertd *daemon = culvertd_start(POOL_FILE, pair);
    const char *front = culvertd_address(daemon, "front");
    expect_visits(front, "bbb");
    expect_server_state(daemon, a, "drained");

    control_ok(daemon, "enable db1");
    cr_assert_eq(share_of("a", front, 4), 2);
    culvertd_reload(daemon, POOL_FILE, pair);
    expect_visits(front, "bbb");
}

SystemTest(maintenance, removing_a_drain_from_the_file_enables_even_after_an_upgrade) {
    const char *a = named_server('a'), *b = named_server('b');
    const struct culvertd *daemon = culvertd_start(POOL_FILE, named_pair(a, b, ""));
    const char *front = culvertd_address(daemon, "front");
    const struct visit held = visit_open(front);
    cr_assert_eq(held.server, 'a');
    for (int upgrades = 0; upgrades <= 1; upgrades++) {
        culvertd_reload(daemon, POOL_FILE, named_pair(a, b, "drain: true"));
        if (upgrades)
            upgrade(daemon);
        expect_visits(front, "bbb");
        expect_echo(held.fd, "carries on");
        culvertd_reload(daemon, POOL_FILE, named_pair(a, b, ""));
        cr_assert_eq(share_of("a", front, 4), 2);
    }
}

SystemTest(maintenance, a_reload_leaves_a_drain_by_command_alone) {
    const char *pair = named_pair(named_server('a'), named_server('b'), "");
    const struct culvertd *daemon = culvertd_start(POOL_FILE, pair);
    control_ok(daemon, "drain db1");
    culvertd_reload(daemon, POOL_FILE, format("retries: 1, %s", pair));
    expect_visits(culvertd_address(daemon, "front"), "bbb");
}

SystemTest(maintenance, a_pool_may_be_empty) {
    const struct culvertd *daemon = culvertd_start(POOL_FILE, "servers: []");
    const char *front = culvertd_address(daemon, "front");
    expect_turned_away(front);
    expect_stat(daemon, "totals.closed.no_server", 1);

    culvertd_reload(daemon, POOL_FILE, format("servers: ['%s']", named_server('a')));
    const struct visit held = visit_open(front);
    culvertd_reload(daemon, POOL_FILE, "servers: [], balance: source_hash");
    upgrade(daemon);
    expect_turned_away(front);
    expect_echo(held.fd, "carries on");
}

SystemTest(maintenance, pools_take_keys_from_defaults_unless_they_have_their_own) {
    const char *servers = format("servers: ['%s', '%s']", named_server('a'), named_server('b'));
    const struct culvertd *daemon =
        culvertd_start("defaults: {balance: failover, check: {" BRISK_CHECK "}}\n"
                       "listeners:\n"
                       "  named: {listen: 0, to: main}\n"
                       "  inline: {listen: 0, to: {%s}}\n"
                       "  own: {listen: 0, to: {%s, balance: round_robin}}\n"
                       "pools: {main: {%s}}",
                       servers, servers, servers);
    expect_visits(culvertd_address(daemon, "named"), "aaaa");
    expect_visits(culvertd_address(daemon, "inline"), "aaaa");
    eventually(visit_from(NULL, culvertd_address(daemon, "own")) == 'b');
}

/* Server b comes up beside a. Returns the listener's address. */
static const char *start_with_newcomer(const char *keys) {
    const char *a = named_server('a'), *b = reserve_address();
    const struct culvertd *daemon = culvertd_start(
        POOL_FILE, format("servers: ['%s', '%s'], check: {" BRISK_CHECK "}, %s", a, b, keys));
    expect_server_state(daemon, a, "up");
    expect_server_state(daemon, b, "down");
    named_server_start(b, 'b');
    expect_server_state(daemon, b, "up");
    return culvertd_address(daemon, "front");
}

SystemTest(maintenance, slow_start_gives_a_newcomer_few_clients_at_first) {
    cr_assert_leq(share_of("b", start_with_newcomer("slow_start: 1h"), 40), 5);
}

SystemTest(maintenance, slow_start_also_holds_back_least_connections) {
    const char *front = start_with_newcomer("slow_start: 1h, balance: least_connections");
    size_t share = 0;
    for (int i = 0; i < 40; i++)
        share += visit_open(front).server == 'b';
    cr_assert_leq(share, 5);
}

SystemTest(maintenance, slow_start_ends_at_the_full_weight) {
    const char *front = start_with_newcomer("slow_start: 500ms");
    eventually(share_of("b", front, 20) == 10);
}

SystemTest(maintenance, slow_start_does_not_hold_back_the_only_server) {
    const struct culvertd *daemon = culvertd_start(
        POOL_FILE, format("servers: ['%s'], slow_start: 1h, check: true", named_server('a')));
    expect_visits(culvertd_address(daemon, "front"), "aaaaaa");
}

static struct link link_awaiting_reply(const struct proxied *proxy) {
    const struct link link = proxied_link(proxy);
    send_text(link.client, "request");
    expect_text(link.server, "request");
    return link;
}

/* The turns of several connections pass before any reply comes. Each reply is more than the
 * sockets' buffers hold, and its client is slow to begin reading. */
RelayPathTest(maintenance, a_paced_drain_lets_replies_that_are_due_arrive_whole) {
    const struct proxied proxy = proxied_start("", "");
    struct link links[40];
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        links[i] = link_awaiting_reply(&proxy);
    control_ok(proxy.daemon, "drain %s --over 20s", proxy.server.address);
    expect_silence(links[0].client, 1.2);
    cr_assert_eq(stat_number(proxy.daemon, "totals.closed.drained"), 0);

    const struct link ends[] = {links[0], links[ARRAY_SIZE(links) - 1]};
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        struct sender *sender = sender_start(ends[i].server, i, 8 * MIB, THEN_STAY);
        pause_seconds(0.3);
        payload_expect(ends[i].client, &(struct payload){.seed = i}, 8 * MIB);
        cr_assert_eq(sender_finish(sender), 0);
    }
    for (size_t i = 1; i < ARRAY_SIZE(links) - 1; i++) {
        send_text(links[i].server, "reply");
        expect_text(links[i].client, "reply");
    }
    eventually(stat_number(proxy.daemon, "totals.closed.drained") >= 2);
}

RelayTest(maintenance, a_paced_drain_cuts_busy_connections_only_in_its_last_quarter) {
    const struct proxied proxy = proxied_start("", "");
    const struct link links[] = {link_awaiting_reply(&proxy), link_awaiting_reply(&proxy)};
    const double started = now_seconds();
    control_ok(proxy.daemon, "drain %s --over 1s", proxy.server.address);
    eventually(stat_number(proxy.daemon, "totals.closed.drained") > 0);
    cr_assert_geq(now_seconds() - started, 0.75);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        expect_reset(links[i].client);
}
