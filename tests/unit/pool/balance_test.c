/* Which server a client gets. */
#include <string.h>

#include "unit/pool/one_pool.h"

#define BACKUPS "{address: 3, backup: true}, {address: 4, backup: true}"

static struct client clients[40];

TestSuite(balance, .init = one_pool_start);

Test(balance, equal_servers_take_turns_in_the_files_order) {
    configure("servers: [3, 1, 2]");
    cr_expect_str_eq(visits(7), "cabcabc");
}

Test(balance, weights_hold_exactly_in_every_cycle) {
    configure("servers: [{address: 1, weight: 7}, {address: 2, weight: 3}, 3, "
              "{address: 4, weight: 1000}]");
    for (int cycle = 0; cycle < 100; cycle++) {
        const char *letters = visits(1011);
        cr_assert(count_of('a', letters) == 7 && count_of('b', letters) == 3 &&
                      count_of('c', letters) == 1,
                  "in cycle %d", cycle);
    }
}

Test(balance, a_heavy_servers_turns_are_spread_out) {
    configure("servers: [{address: 1, weight: 4}, 2, 3, 4, 5]");
    const char *letters = visits(80);
    cr_expect(count_of('a', letters) == 40 && !strstr(letters, "aaa"), "%s", letters);
}

Test(balance, a_server_that_was_away_does_not_catch_up) {
    configure("servers: [1, 2]");
    set_drained('a', true);
    cr_expect_eq(count_of('b', visits(100)), 100);
    set_drained('a', false);
    cr_expect_str_eq(visits(6), "ababab");
}

Test(balance, the_rotation_survives_the_end_of_its_schedule) {
    pool->schedule_time = ((int64_t)1 << 62) - ((int64_t)1 << 33);
    configure("servers: [1, 2, 3]");
    cr_expect_str_eq(visits(15), "abcabcabcabcabc");
    cr_expect_lt(pool->schedule_time, (int64_t)1 << 40);
}

Test(balance, frequent_commits_starve_no_server) {
    char letters[31] = "";
    for (size_t i = 0; i < 30; i++) {
        configure("servers: [1, 2, 3]");
        letters[i] = visits(1)[0];
    }
    cr_expect(count_of('a', letters) == 10 && count_of('c', letters) == 10, "%s", letters);
}

Test(balance, least_connections_fills_by_weight_and_refills_a_gap) {
    configure("servers: [1, {address: 2, weight: 3}], balance: least_connections");
    char letters[ARRAY_SIZE(clients) + 1] = "";
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        letters[i] = arrive(&clients[i]);
    cr_expect(server('a')->active == 10 && server('b')->active == 30);
    leave(&clients[strchr(letters, 'a') - letters]);
    cr_expect_str_eq(visits(3), "aaa");
}

Test(balance, least_connections_rotates_among_equals) {
    configure("servers: [1, 2, 3], balance: least_connections");
    const char *letters = visits(30);
    cr_expect(count_of('a', letters) == 10 && count_of('b', letters) == 10, "%s", letters);
}

Test(balance, only_the_first_healthy_backup_is_used_and_only_when_all_else_is_down) {
    configure("servers: [" BACKUPS ", 1, 2], check: true");
    set_health("abcd", HEALTH_UP);
    cr_expect_str_eq(visits(4), "abab");
    set_health("a", HEALTH_DOWN);
    cr_expect_str_eq(visits(2), "bb");
    set_health("b", HEALTH_DOWN);
    cr_expect_str_eq(visits(3), "ccc");
    set_health("c", HEALTH_DOWN);
    cr_expect_str_eq(visits(2), "dd");
    set_health("d", HEALTH_DOWN);
    cr_expect_str_eq(visits(1), "-");
    set_health("ca", HEALTH_UP);
    cr_expect_str_eq(visits(2), "aa");
}

Test(balance, a_backup_is_no_overflow_for_a_full_server) {
    configure("servers: [{address: 1, max_connections: 1}, " BACKUPS "]");
    arrive(&clients[0]);
    cr_expect_str_eq(visits(1), "?");
}

Test(balance, one_refused_connect_sends_no_client_to_a_standby) {
    configure("servers: [1, " BACKUPS "], check: true");
    set_health("acd", HEALTH_UP);
    cr_expect_eq(arrive(&clients[0]), 'a');
    cr_expect_eq(fail_and_retry(&clients[0]), '-');
    cr_expect_str_eq(visits(1), "a");
}

Test(balance, without_checks_a_failed_connect_leads_to_the_backups_in_order) {
    configure("servers: [1, " BACKUPS "]");
    cr_expect_eq(arrive(&clients[0]), 'a');
    cr_expect_eq(fail_and_retry(&clients[0]), 'c');
    cr_expect_eq(fail_and_retry(&clients[0]), 'd');
    cr_expect_str_eq(visits(2), "dd");
    pass_time(BACK_OFF_TIME);
    cr_expect_eq(arrive(&clients[1]), 'a');
    balance_succeed(&clients[1].request, server('a'), simulated_now);
    cr_expect_str_eq(visits(2), "aa");
}

Test(balance, a_retry_never_gets_a_server_that_it_has_tried) {
    configure("servers: [{address: 1, weight: 100}, 2, 3], check: true");
    set_health("abc", HEALTH_UP);
    char letters[5] = {arrive(&clients[0])};
    for (size_t i = 1; i < 4; i++)
        letters[i] = fail_and_retry(&clients[0]);
    cr_expect_str_eq(letters, "abc-");
    const struct server_counts counts = server_counts(server('a'));
    cr_expect(counts.active == 0 && counts.connections == 1 && counts.failures == 1);
}

Test(balance, an_unchecked_server_rests_after_a_failed_connect) {
    configure("servers: [1, 2]");
    arrive(&clients[0]);
    cr_expect_eq(fail_and_retry(&clients[0]), 'b');
    pass_time(BACK_OFF_TIME - 1);
    cr_expect_str_eq(visits(4), "bbbb");
    pass_time(1);
    cr_expect_eq(count_of('a', visits(4)), 1);
}

Test(balance, when_all_rest_they_are_tried_in_turn) {
    configure("servers: [1, 2]");
    arrive(&clients[0]);
    fail_and_retry(&clients[0]);
    cr_expect_eq(fail_and_retry(&clients[0]), '-');
    cr_expect_eq(arrive(&clients[1]), 'a');
    balance_fail(&clients[1].request, server('a'), true, simulated_now);
    cr_expect_eq(arrive(&clients[2]), 'b');
}

Test(balance, a_shortage_on_this_host_is_not_held_against_the_server) {
    configure("servers: [1, 2]");
    arrive(&clients[0]);
    balance_fail(&clients[0].request, server('a'), false, simulated_now);
    cr_expect_str_eq(visits(2), "ba");
    cr_expect_eq(server('a')->failures, 0);
}

Test(balance, a_grant_carries_the_pools_way_of_dialling) {
    configure("servers: [1], retries: 5, send_proxy: v2, source: 127.0.0.9");
    arrive(&clients[0]);
    const struct server_request *request = &clients[0].request;
    const struct ip source = ip_of("127.0.0.9");
    cr_expect(request->retries == 5 && request->send_proxy == SEND_PROXY_V2);
    cr_expect(request->source.count == 1 && ip_equal(&request->source.ips[0], &source));
}
