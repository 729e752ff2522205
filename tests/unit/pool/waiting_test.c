/* Limits on servers, and the clients that wait for one. */
#include <pthread.h>
#include <stdatomic.h>

#include "unit/pool/one_pool.h"

#define ONE_PLACE "{address: 1, max_connections: 1}"
#define THREADS 4
#define VISITS_EACH 200

static struct client holder, first, second, third;

TestSuite(waiting, .init = one_pool_start);

static void fill_and_queue_two(void) {
    configure("servers: [" ONE_PLACE "]");
    cr_assert(arrive(&holder) == 'a' && arrive(&first) == '?' && arrive(&second) == '?');
}

Test(waiting, a_full_server_is_passed_over) {
    configure("servers: [" ONE_PLACE ", 2]");
    arrive(&holder);
    cr_expect_str_eq(visits(3), "bbb");
}

Test(waiting, a_server_that_is_backing_off_is_better_than_a_wait) {
    configure("servers: [" ONE_PLACE ", 2]");
    cr_assert(arrive(&holder) == 'a' && arrive(&first) == 'b');
    cr_expect_eq(fail_and_retry(&first), '?');
    cr_expect_eq(arrive(&second), 'b');
}

Test(waiting, first_come_is_first_served) {
    fill_and_queue_two();
    leave(&holder);
    cr_expect_eq(arrive(&third), '?', "a newcomer must not take the place");
    cr_expect(outcome(&first) == 'a' && outcome(&second) == '?');
    leave(&first);
    cr_expect(outcome(&second) == 'a' && outcome(&third) == '?');
}

Test(waiting, one_who_gives_up_leaves_the_queue) {
    fill_and_queue_two();
    leave(&first);
    leave(&holder);
    cr_expect(outcome(&first) == '?' && outcome(&second) == 'a');
}

Test(waiting, a_grant_that_crosses_a_withdrawal_stands) {
    fill_and_queue_two();
    leave(&holder);
    balance_withdraw(&first.request);
    turn();
    cr_expect(!first.is_answered && first.request.server == server('a'));
}

Test(waiting, all_are_told_when_no_server_is_left) {
    fill_and_queue_two();
    set_drained('a', true);
    cr_expect(outcome(&first) == '-' && outcome(&second) == '-');
}

Test(waiting, a_limit_holds_across_a_reload_and_a_higher_one_serves_the_queue) {
    fill_and_queue_two();
    configure("servers: [" ONE_PLACE "]");
    cr_expect_eq(outcome(&first), '?');
    configure("servers: [{address: 1, max_connections: 2}]");
    cr_expect(outcome(&first) == 'a' && outcome(&second) == '?');
}

Test(waiting, a_restored_connection_counts_against_the_limit) {
    configure("servers: [" ONE_PLACE "]");
    balance_restore_grant(server('a'), NULL);
    cr_expect_str_eq(visits(1), "?");
}

Test(waiting, clients_wait_for_first_results_even_beside_a_healthy_backup) {
    configure("servers: [1, 2, {address: 3, backup: true}], check: true");
    set_health("c", HEALTH_UP);
    cr_expect_eq(arrive(&first), '?');
    set_health("a", HEALTH_DOWN);
    cr_expect_eq(outcome(&first), '?');
    set_health("b", HEALTH_UP);
    cr_expect_eq(outcome(&first), 'b');
}

Test(waiting, a_retry_that_must_wait_holds_up_nobody) {
    configure("servers: [1, 2], check: true");
    set_health("a", HEALTH_UP);
    arrive(&first);
    cr_expect_eq(fail_and_retry(&first), '?');
    cr_expect_str_eq(visits(1), "a");
}

Test(waiting, a_full_server_that_was_tried_is_not_waited_for) {
    fill_and_queue_two();
    cr_expect_eq(fail_and_retry(&holder), '-');
    cr_expect_eq(outcome(&first), 'a');
}

Test(waiting, a_checked_pools_backup_stays_unused_while_a_primary_is_up) {
    configure("servers: [" ONE_PLACE ", {address: 2, backup: true}], check: true");
    set_health("ab", HEALTH_UP);
    cr_assert(arrive(&holder) == 'a' && arrive(&first) == '?' && arrive(&second) == '?');
    cr_expect_eq(fail_and_retry(&holder), '-');
    set_health("a", HEALTH_DOWN);
    cr_expect_eq(outcome(&second), 'b');
}

static _Atomic unsigned inside[2];
static _Atomic bool limit_broken;

static void visit_once(struct loop *loop) {
    struct client client = {.request.loop = loop};
    if (arrive(&client) == '?')
        while (!client.is_answered)
            loop_turn(loop, true);
    _Atomic unsigned *count = &inside[client.request.server == server('b')];
    if (++*count > 1)
        limit_broken = true;
    usleep(1); /* long enough for others to find it full */
    --*count;
    leave(&client);
}

static void *visit_repeatedly(void *loop) {
    for (int i = 0; i < VISITS_EACH; i++)
        visit_once(loop);
    return NULL;
}

static void visit_from_many_threads(void) {
    pthread_t threads[THREADS];
    struct loop *loops[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        cr_assert_eq(loop_new("worker", clock_now, NULL, &loops[i]), 0);
        cr_assert_eq(pthread_create(&threads[i], NULL, visit_repeatedly, loops[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < THREADS; i++)
        loop_free(loops[i]);
}

Test(waiting, limits_hold_across_threads_and_everyone_is_served) {
    configure("servers: [" ONE_PLACE ", {address: 2, max_connections: 1}]");
    visit_from_many_threads();
    cr_expect(!limit_broken);
    cr_expect_eq(server('a')->connections + server('b')->connections,
                 (uint64_t)THREADS * VISITS_EACH);
    cr_expect(server('a')->active == 0 && server('b')->active == 0);
}

Test(waiting, weights_are_exact_across_threads) {
    configure("servers: [1, {address: 2, weight: 3}]");
    visit_from_many_threads();
    cr_expect_eq(server('a')->connections, THREADS * VISITS_EACH / 4);
}
