#include "connection/handshake_queue.h"
#include "unit/simulation.h"

static struct buffer_pool buffers;
static struct handshake_queue queue;
static struct handshake_turn turns[HANDSHAKES_MAX + 2];
static size_t runs;
static const struct handshake_turn *last_run, *last_evicted;
static nanos step_time;

static void run(struct handshake_turn *own) {
    if (!own->is_under_way)
        handshake_queue_begin(&queue, own);
    simulated_now += step_time;
    last_run = own;
    runs++;
}

static void evict(struct handshake_turn *own) {
    handshake_queue_forget(&queue, own);
    last_evicted = own;
}

static void set_up(void) {
    simulation_start();
    buffer_pool_init(&buffers, simulated_loop, 0);
    handshake_queue_init(&queue, &buffers);
    for (size_t i = 0; i < ARRAY_SIZE(turns); i++)
        turns[i] = (struct handshake_turn){.run = run, .evict = evict};
}

TestSuite(handshake_queue, .init = set_up, .fini = simulation_stop);

static void wake_first(size_t count) {
    for (size_t i = 0; i < count; i++)
        handshake_queue_wake(&queue, &turns[i]);
}

Test(handshake_queue, a_turn_of_the_loop_has_one_costly_step_unless_traffic_takes_longer) {
    step_time = MILLISECOND;
    wake_first(100);
    for (size_t expected = 1; expected <= 3; expected++) {
        turn();
        cr_assert_eq(runs, expected);
    }
    pass_time(10 * MILLISECOND);
    cr_assert_eq(runs, 3 + 5);
}

Test(handshake_queue, one_under_way_goes_before_those_that_wait) {
    step_time = MILLISECOND;
    wake_first(3);
    turn();
    wake_first(1);
    turn();
    cr_assert(runs == 2 && last_run == &turns[0]);
}

Test(handshake_queue, past_the_cap_one_waits_for_a_place_or_for_the_oldest_ones_grace) {
    wake_first(ARRAY_SIZE(turns));
    turn();
    cr_assert_eq(runs, HANDSHAKES_MAX);
    handshake_queue_forget(&queue, &turns[5]);
    pass_time(HANDSHAKE_GRACE - 1);
    cr_assert(runs == HANDSHAKES_MAX + 1 && !last_evicted);
    pass_time(1);
    turn();
    cr_assert(runs == HANDSHAKES_MAX + 2 && last_evicted == &turns[0]);
}

Test(handshake_queue, a_hold_lets_only_those_under_way_go_on) {
    wake_first(1);
    turn();
    cr_assert_eq(handshake_queue_hold(&queue), 1);
    wake_first(2);
    turn();
    cr_assert(runs == 2 && last_run == &turns[0]);
    handshake_queue_release(&queue);
    turn();
    cr_assert(runs == 3 && last_run == &turns[1]);
}
