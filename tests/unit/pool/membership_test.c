/* Which of a name's addresses serve, and what a new answer or a reload does to the others. */
#include <stdio.h>

#include "unit/pool/one_pool.h"

static struct client client;

TestSuite(membership, .init = one_pool_start);

static struct target target(const char *address, uint16_t priority, uint16_t weight,
                            const char *host) {
    return (struct target){address_of(address), priority, weight, host};
}

#define answer(...)                                                                                \
    answer_with_targets((struct target[]){__VA_ARGS__},                                            \
                        sizeof((struct target[]){__VA_ARGS__}) / sizeof(struct target))
#define plain(address) target(address, 0, 0, NULL)

Test(membership, a_host_with_both_families_counts_once) {
    configure("servers: [{address: 'db.example:1', max_connections: 1}]");
    answer_with("[::1]:2", "127.0.0.1:1");
    cr_expect_eq(arrive(&client), 'a');
    cr_expect_str_eq(visits(1), "?");
    cr_expect_eq(fail_and_retry(&client), 'b');
}

Test(membership, a_drained_address_does_not_lead_to_the_hosts_other_one) {
    configure("servers: ['db.example:1', 3]");
    answer_with("[::1]:2", "127.0.0.1:1");
    set_drained('a', true);
    cr_expect_str_eq(visits(3), "ccc");
}

Test(membership, the_last_try_goes_to_the_other_family) {
    configure("servers: ['db.example:1']");
    answer(plain("127.0.0.1:1"), plain("127.0.0.1:2"), plain("127.0.0.1:3"), plain("127.0.0.1:4"),
           plain("[::1]:5"));
    arrive(&client);
    fail_and_retry(&client);
    cr_expect_eq(fail_and_retry(&client), 'e');
}

Test(membership, srv_weights_share_the_best_priority_that_works) {
    configure("servers: ['srv:_db._tcp.example'], check: true, on_down: close");
    answer(target("127.0.0.1:3", 20, 0, "c"), target("127.0.0.1:1", 10, 30, "a"),
           target("127.0.0.1:2", 10, 10, "b"));
    set_health("abc", HEALTH_UP);
    const char *letters = visits(40);
    cr_expect(count_of('a', letters) == 30 && count_of('b', letters) == 10, "%s", letters);
    cr_expect_str_eq(server('b')->tls_name, "b");
    set_health("a", HEALTH_DOWN);
    set_drained('b', true);
    cr_expect_eq(arrive(&client), 'c');
    cr_expect_eq(server_outcome(server('c')), CONNECTIONS_STAY);
    set_health("a", HEALTH_UP);
    turn();
    cr_expect(servers_lost > 0 && server_outcome(server('c')) == CONNECTIONS_END);
    cr_expect_str_eq(visits(2), "aa");
}

Test(membership, an_address_that_one_entry_drops_stays_for_the_other) {
    configure("servers: [{address: 'db.example:1', weight: 3}, 1, 3]");
    answer_with("127.0.0.1:1", NULL);
    cr_expect_eq(server('a')->weight, 3);
    answer_with("127.0.0.1:2", NULL);
    cr_expect(server('a')->is_listed && server('a')->weight == 1 && !server('a')->host_name);
}

Test(membership, a_drain_mark_outlasts_an_answer_without_the_address) {
    configure("servers: ['db.example:1']");
    answer_with("127.0.0.1:1", "127.0.0.1:2");
    set_drained('a', true);
    answer_with("127.0.0.1:2", NULL);
    answer_with("127.0.0.1:1", "127.0.0.1:2");
    cr_expect_str_eq(visits(2), "bb");
    answer_with("127.0.0.1:2", NULL);
    pass_time(HOUR);
    answer_with("127.0.0.1:3", NULL);
    cr_expect_null(server('a'));
}

Test(membership, on_down_close_ends_connections_when_the_name_moves_but_not_at_a_reload) {
    configure("servers: [1], on_down: close");
    arrive(&client);
    configure("servers: ['db.example:2'], on_down: close");
    cr_expect_eq(server_outcome(server('a')), CONNECTIONS_STAY);
    answer_with("127.0.0.1:2", NULL);
    struct client other = {0};
    arrive(&other);
    answer_with("127.0.0.1:3", NULL);
    cr_expect(servers_lost == 1 && server_outcome(server('b')) == CONNECTIONS_END);
}

Test(membership, on_down_close_ends_a_backups_connections_once_the_primary_has_proved_itself) {
    configure("servers: [1, {address: 2, backup: true}], on_down: close");
    arrive(&client);
    cr_assert_eq(fail_and_retry(&client), 'b');
    pass_time(BACK_OFF_TIME);
    struct client trial = {0};
    cr_assert_eq(arrive(&trial), 'a');
    turn();
    cr_expect_eq(servers_lost, 0);
    balance_succeed(&trial.request, server('a'), simulated_now);
    turn();
    cr_expect(servers_lost == 1 && server_outcome(server('b')) == CONNECTIONS_END);
}

Test(membership, the_files_drain_counts_at_each_reload) {
    configure("servers: [{address: 1, drain: true}, 2]");
    cr_expect_str_eq(visits(2), "bb");
    set_drained('a', false);
    cr_expect_eq(count_of('a', visits(4)), 2);
    configure("servers: [{address: 1, drain: true}, 2]");
    cr_expect_str_eq(visits(2), "bb");
    configure("servers: [1, 2]");
    cr_expect_eq(count_of('a', visits(4)), 2);
}

Test(membership, a_server_that_comes_up_beside_another_gains_its_weight_in_steps) {
    configure("servers: [1, 2], check: true, slow_start: 15s");
    set_health("ab", HEALTH_UP);
    cr_expect_eq(count_of('b', visits(100)), 50, "not at the pool's start");
    set_health("b", HEALTH_DOWN);
    set_health("b", HEALTH_UP);
    static const size_t of_408[] = {24, 136, 197, 204};
    for (size_t i = 0; i < ARRAY_SIZE(of_408); i++) {
        const size_t count = count_of('b', visits(408));
        cr_expect(count + 2 >= of_408[i] && count <= of_408[i] + 2, "%zu at step %zu", count, i);
        pass_time(7 * SECOND);
    }
}

Test(membership, a_failing_server_gets_one_trial_at_a_time_and_ever_more_rarely) {
    configure("servers: [1, 2]");
    arrive(&client);
    fail_and_retry(&client);
    cr_expect_str_eq(server_state_name(server('a')), "failing");
    for (nanos wait = BACK_OFF_TIME; wait < 4 * BACK_OFF_TIME_MAX; wait *= 2) {
        pass_time(MIN(wait, BACK_OFF_TIME_MAX) - 1);
        cr_expect_eq(count_of('a', visits(6)), 0);
        pass_time(1);
        cr_expect_eq(count_of('a', visits(6)), 1);
    }
}

Test(membership, an_error_on_this_host_leads_to_no_backup) {
    configure("servers: [1, {address: 2, backup: true}]");
    arrive(&client);
    balance_fail(&client.request, server('a'), false, simulated_now);
    cr_expect_eq(arrive(&client), '-');
    cr_expect_str_eq(visits(1), "a");
}

static char hashed(uint8_t host) {
    struct client visitor = {.request.client = ip_from_v4((const uint8_t[]){127, 0, 1, host})};
    const char letter = arrive(&visitor);
    leave(&visitor);
    return letter;
}

/* A reload forgets the winners, so what follows it is worked out from nothing. */
Test(membership, remembered_hash_winners_are_those_of_a_fresh_set) {
    static const char keys[] = "servers: ['srv:_db._tcp.example', 9], balance: source_hash";
    configure(keys);
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        struct target targets[8];
        size_t count = 0;
        for (unsigned port = 1; port <= ARRAY_SIZE(targets); port++) {
            char text[ADDRESS_TEXT_MAX];
            snprintf(text, sizeof text, "127.0.0.1:%u", port);
            if (rand_r(&seed) % 8 > 0)
                targets[count++] =
                    target(text, rand_r(&seed) % 16 == 0, 1 + (rand_r(&seed) % 8 == 0), "h");
        }
        answer_with_targets(targets, count);
        char before[64];
        for (size_t i = 0; i < sizeof before; i++)
            before[i] = hashed((uint8_t)i);
        configure(keys);
        for (size_t i = 0; i < sizeof before; i++)
            cr_assert_eq(hashed((uint8_t)i), before[i], "round %d", round);
    }
}
