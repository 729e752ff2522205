/* One server at a time. */
#include "pool/failover.h"
#include "unit/pool/one_pool.h"

#define FAILOVER "balance: failover, check: true"

static struct client first, second;

static void set_up(void) {
    one_pool_start();
    configure("servers: [1, 2, 3], " FAILOVER);
}

TestSuite(failover, .init = set_up);

Test(failover, the_order_of_first_results_does_not_decide) {
    set_health("cb", HEALTH_UP);
    cr_expect_eq(arrive(&first), '?');
    set_health("a", HEALTH_UP);
    cr_expect_eq(outcome(&first), 'a');
    cr_expect_str_eq(visits(3), "aaa");
}

Test(failover, it_stays_on_its_server_when_an_earlier_one_returns_and_through_a_reload) {
    set_health("a", HEALTH_DOWN);
    set_health("bca", HEALTH_UP);
    cr_expect_str_eq(visits(2), "bb");
    configure("servers: [3, 1, 2], " FAILOVER);
    cr_expect_str_eq(visits(2), "bb");
    set_health("b", HEALTH_DOWN);
    cr_expect_str_eq(visits(2), "cc");
}

Test(failover, nobody_reaches_the_next_server_before_the_last_has_no_connection) {
    set_health("ab", HEALTH_UP);
    arrive(&first);
    set_health("a", HEALTH_DOWN);
    cr_expect(servers_lost > 0 && server_outcome(server('a')) == CONNECTIONS_END);
    cr_expect(arrive(&second) == '?');
    leave(&first);
    cr_expect_eq(outcome(&second), 'b');
}

Test(failover, connections_stay_on_a_down_server_until_another_is_up) {
    set_health("a", HEALTH_UP);
    set_health("bc", HEALTH_DOWN);
    arrive(&first);
    set_health("a", HEALTH_DOWN);
    turn();
    cr_expect(servers_lost == 0 && server_outcome(server('a')) == CONNECTIONS_STAY);
    set_health("c", HEALTH_UP);
    turn();
    cr_expect(servers_lost > 0 && server_outcome(server('a')) == CONNECTIONS_END);
}

Test(failover, a_drain_of_the_active_server_is_a_switchover_that_an_enable_does_not_undo) {
    set_health("ab", HEALTH_UP);
    arrive(&first);
    set_drained('a', true);
    set_drained('a', false);
    cr_expect_eq(server_outcome(server('a')), CONNECTIONS_DRAIN);
    cr_expect_eq(server_drain_deadline(server('a'), simulated_now),
                 simulated_now + SWITCHOVER_TIME);
    leave(&first);
    cr_expect_str_eq(visits(1), "b");
}

Test(failover, a_failed_connect_waits_for_a_check_and_never_leads_to_a_standby) {
    set_health("ab", HEALTH_UP);
    arrive(&first);
    cr_expect_eq(fail_and_retry(&first), '?');
    cr_expect_eq(arrive(&second), '?');
    set_health("a", HEALTH_DOWN);
    cr_expect(outcome(&first) == 'b' && outcome(&second) == 'b');
}

Test(failover, a_second_server_that_passes_is_reported_once) {
    capture_stderr();
    log_set_level(LEVEL_WARNING);
    set_health("ab", HEALTH_UP);
    set_health("c", HEALTH_DOWN);
    cr_expect(failover_is_also_passing(server('b')) && !failover_is_also_passing(server('a')) &&
              !failover_is_also_passing(server('c')));
    const char *report = strstr(captured_stderr(), "db/127.0.0.1:2 also passes its check");
    cr_expect(report && !strstr(report + 1, "db/127.0.0.1:2 also"));
}

Test(failover, the_ipv6_address_of_the_active_host_is_no_second_server) {
    configure("servers: ['db.example:1'], " FAILOVER);
    answer_with("[::1]:2", "127.0.0.1:1");
    server_set_health(server_named("[::1]:2"), HEALTH_UP, "");
    set_health("a", HEALTH_UP);
    cr_expect_str_eq(visits(1), "a");
    cr_expect_not(failover_is_also_passing(server_named("[::1]:2")));
}

Test(failover, writing_the_active_server_as_a_name_moves_nobody) {
    set_health("a", HEALTH_DOWN);
    set_health("ba", HEALTH_UP);
    arrive(&first);
    configure("servers: [1, 'db.example:2'], " FAILOVER);
    cr_expect(arrive(&second) == '?' && server_outcome(server('b')) == CONNECTIONS_STAY);
    answer_with("127.0.0.1:2", NULL);
    cr_expect(outcome(&second) == 'b' && server_outcome(server('b')) == CONNECTIONS_STAY);
}

Test(failover, a_server_that_replaces_the_active_one_needs_one_result) {
    set_health("ab", HEALTH_UP);
    configure("servers: [4, 2, 3], " FAILOVER);
    cr_expect_not(server('d')->is_newcomer);
    set_health("d", HEALTH_UP);
    configure("servers: [4, 5, 3], " FAILOVER);
    cr_expect(server('e')->is_newcomer);
}

Test(failover, the_wait_for_that_name_has_an_end) {
    set_health("a", HEALTH_DOWN);
    set_health("ba", HEALTH_UP);
    configure("servers: [1, 'db.example:2'], " FAILOVER);
    answer_with_targets(&(struct target){0}, 0);
    cr_expect_eq(arrive(&first), '?');
    pass_time(10 * SECOND);
    cr_expect_eq(outcome(&first), 'a');
}
