/* Server sets: what a reload or a new answer for a name changes, and what it keeps. */
#include "unit/pool/one_pool.h"

static struct client client;

TestSuite(pool, .init = one_pool_start);

static bool selects(const char *text, const char *label) {
    struct selector selector;
    selector_parse(text, &selector);
    return server_matches(server_named(label), &selector);
}

Test(pool, a_staged_set_has_no_effect_and_a_discarded_one_leaves_no_trace) {
    configure("servers: [1, 2]");
    stage("servers: [{address: 1, weight: 9}, 3, 'db.example:5']");
    cr_expect_eq(pool_latest_set(pool)->source_count, 3);
    cr_expect_str_eq(visits(4), "abab");
    pool_discard(pool);
    cr_expect(pool_latest_set(pool)->source_count == 2 && HASH_COUNT(pool->servers) == 2 &&
              !pool->host_names);
    cr_expect_str_eq(visits(4), "abab");
}

Test(pool, health_marks_and_counts_survive_a_reordered_list) {
    configure("servers: [1, 2, 3], check: true");
    set_health("ac", HEALTH_UP);
    set_health("b", HEALTH_DOWN);
    set_drained('c', true);
    visits(2);
    configure("servers: [3, 2, 1, 4], check: true");
    cr_expect_str_eq(visits(3), "aaa");
    cr_expect_eq(server('a')->connections, 5);
    cr_expect_str_eq(server_state_name(server('b')), "down");
    cr_expect_str_eq(server_state_name(server('c')), "drained");
    cr_expect_str_eq(server_state_name(server('d')), "checking");
}

Test(pool, a_server_that_was_down_is_up_once_it_is_no_longer_checked) {
    configure("servers: [1], check: true");
    set_health("a", HEALTH_DOWN);
    configure("servers: [1]");
    cr_expect_str_eq(visits(1), "a");
}

Test(pool, a_server_can_become_a_backup_and_return) {
    configure("servers: [{address: 1, max_connections: 1}, 2]");
    arrive(&client);
    configure("servers: [{address: 1, backup: true}, 2]");
    set_drained('b', true);
    cr_expect_str_eq(visits(2), "aa");
    set_drained('b', false);
    configure("servers: [1, {address: 2, backup: true}]");
    cr_expect_str_eq(visits(2), "aa");
}

Test(pool, a_removed_server_lasts_as_long_as_its_connections) {
    configure("servers: [1]");
    arrive(&client);
    configure("servers: [2]");
    cr_expect_str_eq(visits(2), "bb");
    cr_expect(server('a') && !server('a')->is_listed);
    leave(&client);
    turn();
    cr_expect_null(server('a'));
}

Test(pool, a_drained_server_is_draining_while_it_has_connections) {
    configure("servers: [1]");
    arrive(&client);
    set_drained('a', true);
    cr_expect_str_eq(server_state_name(server('a')), "draining");
    leave(&client);
    cr_expect_str_eq(server_state_name(server('a')), "drained");
}

Test(pool, a_server_that_leads_back_here_gets_no_client) {
    capture_stderr();
    stage("servers: [1, 2]");
    pool_latest_set(pool)->sources[0].members.items[0].looping = true;
    pool_commit(pool);
    cr_expect_str_eq(visits(2), "bb");
    cr_expect(strstr(captured_stderr(), "db/127.0.0.1:1 is down: it leads back"));
}

Test(pool, a_loss_is_announced_only_under_on_down_close) {
    configure("servers: [1, 2], check: true");
    set_health("ab", HEALTH_UP);
    struct client other = {0};
    cr_assert(arrive(&client) == 'a' && arrive(&other) == 'b');
    set_health("a", HEALTH_DOWN);
    cr_expect_eq(servers_lost, 0);
    configure("servers: [1, 2], check: true, on_down: close");
    set_health("bb", HEALTH_DOWN);
    cr_expect(servers_lost == 1 && server_outcome(server('b')) == CONNECTIONS_END);
}

Test(pool, the_last_user_frees_it_with_what_is_pending) {
    configure("servers: [1, 'db.example:2']");
    arrive(&client);
    configure("servers: [3]");
    leave(&client);
    cr_expect_eq(pools_get(&pools, "db"), pool);
    pool_put(pool);
    cr_expect_eq(pools_find(&pools, "db"), pool);
    pool_put(take_pointer(pool));
    cr_expect_null(pools_find(&pools, "db"));
    turn();
}

Test(pool, it_outlives_its_last_user_until_its_last_connection_ends) {
    configure("servers: [1, 2], check: true");
    set_health("ab", HEALTH_UP);
    arrive(&client);
    pool_put(pool);
    cr_assert_eq(pools_find(&pools, "db"), pool);
    cr_expect(server('a') && !server('b') && pools.checked_count == 0);
    leave(&client);
    turn();
    cr_expect_null(pools_find(&pools, "db"));
}

Test(pool, one_that_comes_back_still_counts_its_connections) {
    configure("servers: [1]");
    arrive(&client);
    pool_put(pool);
    cr_assert_eq(pools_get(&pools, "db"), pool);
    configure("servers: [{address: 1, max_connections: 1}]");
    cr_expect_str_eq(visits(1), "?");
    leave(&client);
    turn();
    cr_expect_eq(pools_find(&pools, "db"), pool);
}

Test(pool, clients_wait_for_a_names_first_answer_and_follow_later_ones) {
    configure("servers: ['db.example:1']");
    cr_expect_eq(arrive(&client), '?');
    answer_with("127.0.0.1:1", "127.0.0.1:2");
    cr_expect_eq(outcome(&client), 'a');
    cr_expect_null(server_named("db.example:1"));
    answer_with("127.0.0.1:3", NULL);
    cr_expect_str_eq(visits(2), "cc");
}

Test(pool, an_address_that_two_entries_lead_to_counts_once) {
    configure("servers: [1, 'db.example:1']");
    answer_with("127.0.0.1:1", "127.0.0.1:2");
    cr_expect_eq(count_of('a', visits(10)), 5);
}

Test(pool, with_a_source_only_addresses_of_its_family_are_used) {
    configure("servers: ['db.example:1'], source: 127.0.0.9");
    answer_with("127.0.0.1:1", "[::1]:2");
    cr_expect_str_eq(visits(2), "aa");
    answer_with("[::1]:2", NULL);
    cr_expect_str_eq(visits(1), "-");
}

Test(pool, a_drained_name_stays_drained_when_it_moves) {
    configure("servers: ['db.example:1', 3]");
    answer_with("127.0.0.1:1", NULL);
    struct selector selector;
    selector_parse("db.example", &selector);
    server_set_drained(server('a'), &selector, true, 0);
    answer_with("127.0.0.1:2", NULL);
    cr_expect_str_eq(visits(2), "cc");
}

Test(pool, selectors_match_whole_parts_in_any_spelling) {
    static const struct {
        const char *selector, *label;
        bool matches;
    } cases[] = {
        {"127.0.0.1:1", "127.0.0.1:1", true},
        {"127.0.0.1:1", "127.0.0.1:11", false},
        {"127.0.0.1", "127.0.0.1:11", true},
        {"127.0.0.1", "127.0.0.10:1", false},
        {"db/127.0.0.1:1", "127.0.0.1:1", true},
        {"d/127.0.0.1:1", "127.0.0.1:1", false},
        {"11", "127.0.0.1:11", true},
        {"db/", "127.0.0.1:1", false},
        {"0:0::1", "[::1]:1", true},
        {"[0::1]:1", "[::1]:1", true},
        {"[::1]", "[::1]:1", true},
        {"unix:/run/db", "unix:/run/db", true},
        {"db/unix:/run/db", "unix:/run/db", true},
        {"unix:/run", "unix:/run/db", false},
        {"DB.example", "127.0.0.7:1", true},
        {"db.example:1", "127.0.0.7:1", true},
        {"db.example:2", "127.0.0.7:1", false},
        {"db", "127.0.0.7:1", false},
    };
    configure("servers: [1, 11, '127.0.0.10:1', '[::1]:1', 'unix:/run/db', 'db.example:1']");
    answer_with("127.0.0.7:1", NULL);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_eq(selects(cases[i].selector, cases[i].label), cases[i].matches, "%s against %s",
                     cases[i].selector, cases[i].label);
}
