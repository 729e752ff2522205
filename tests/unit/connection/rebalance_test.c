/* Moving connections between two workers: when it happens, and what a connection keeps. */
#include "connection/pipeline.h"
#include "unit/connection/one_worker.h"

#define INTERVAL (250 * MILLISECOND)
#define STEP (50 * MILLISECOND)
#define MAX_STREAMS 8

static struct worker *other;

static void start_two(const char *keys) {
    other = start_listener_with_two_workers(keys);
    worker->rebalancer.interval = other->rebalancer.interval = INTERVAL;
}

static void turn_other(void) {
    loop_turn(other->loop, false);
}

static bool move(struct connection *connection) {
    return worker_move_connections(other, &connection, 1) == 1;
}

static uint64_t held(const struct worker *by) {
    return counter_get(&by->buffers.bytes_held) + counter_get(&by->buffers.pipes_held);
}

Test(rebalance, a_moved_connection_keeps_its_bytes_and_its_timeout) {
    start_two("mode: echo, timeouts: {idle: 10s}");
    const int client = open_unix_client();
    size_t sent = 0, received = 0;
    turn_until((stream_send(client, &sent, 64 * MIB), held(worker) > 0));
    const uint64_t output = held(worker);
    cr_assert(move(newest()));
    turn_other();
    cr_assert(held(worker) == 0 && held(other) == output);
    cr_assert(worker->load == 0 && other->load == 1);

    eventually((turn_other(), stream_receive(client, &received), received == sent));
    cr_assert_eq(held(other), 0);
    cr_assert(count(COUNT_BYTES_IN) == sent && count(COUNT_BYTES_OUT) == sent);
    simulated_now += 10 * SECOND;
    turn();
    cr_assert_eq(count(CLOSED_IDLE), 0);
    turn_other();
    cr_assert(count(CLOSED_IDLE) == 1 && other->load == 0);
}

Test(rebalance, bytes_that_arrive_during_a_move_are_served) {
    start_two("mode: echo");
    const int client = open_unix_client();
    cr_assert(move(newest()));
    put_text(client, "x");
    turn();
    turn_other();
    turn_other();
    expect_text(client, "x");
}

Test(rebalance, a_connection_in_set_up_stays) {
    start_two("mode: echo, accept_proxy: [127.0.0.1]");
    open_unix_client();
    cr_assert(newest()->setup && !move(newest()));
}

Test(rebalance, a_connection_stays_for_the_quiet_period_of_a_stop) {
    start_two("mode: echo");
    open_unix_client();
    worker->quiet_period = SECOND;
    cr_assert_not(move(newest()));
}

static unsigned times_seen;
static bool is_visit_over;

static void count_seen(struct connection_visit *visit, struct connection *connection) {
    (void)visit, (void)connection;
    times_seen++;
}

static void note_over(struct connection_visit *visit) {
    (void)visit;
    is_visit_over = true;
}

Test(rebalance, nothing_moves_during_a_visit) {
    start_two("mode: echo");
    open_unix_client();
    const struct group *group = worker->workers->group;
    struct connection_visit visit = {.each = count_seen, .done = note_over};
    workers_for_each_connection(worker->workers, &visit, simulated_loop);
    loop_turn(group_loop(group, 0), false);
    cr_assert(times_seen == 1 && !move(newest()));
    turn_until((loop_turn(group_loop(group, 1), false), is_visit_over));
    cr_assert(times_seen == 1 && move(newest()));
    turn_other();
}

/* Each stream echoes a byte in every step, which takes its worker `stream_cost`. */
static int clients[MAX_STREAMS];
static size_t stream_count;
static nanos stream_cost, spent;

static void open_streams(size_t count, nanos cost) {
    start_two("mode: echo");
    for (stream_cost = cost; stream_count < count; stream_count++)
        clients[stream_count] = open_unix_client();
}

static void spend_time(struct task *task) {
    (void)task;
    simulated_now += spent;
}

static void run_streams(nanos duration) {
    for (const nanos end = simulated_now + duration; simulated_now < end;) {
        const nanos step_ends = simulated_now + STEP;
        for (size_t i = 0; i < stream_count; i++)
            put_text(clients[i], "x");
        for (struct worker *each = worker; each <= other; each++) {
            struct task work = {.run = spend_time};
            spent = (nanos)each->load * stream_cost;
            loop_post(each->loop, &work);
            loop_turn(each->loop, false);
        }
        turn();
        turn_other();
        for (size_t i = 0; i < stream_count; i++)
            expect_text(clients[i], "x");
        simulated_now = step_ends;
    }
}

static uint64_t moves(void) {
    return counter_get(&worker->workers->moves);
}

Test(rebalance, one_of_three_heavy_streams_moves_and_then_none) {
    open_streams(3, STEP / 4);
    run_streams(2 * INTERVAL);
    cr_assert_eq(moves(), 0, "a burst is no reason to move");
    run_streams(4 * INTERVAL);
    cr_assert_eq(other->load, 1);
    run_streams(MINUTE);
    cr_assert_eq(moves(), 1);
}

Test(rebalance, many_streams_are_shared_evenly) {
    open_streams(8, STEP / 10);
    run_streams(6 * INTERVAL);
    cr_assert(worker->load == 4 && other->load == 4);
}

Test(rebalance, a_single_heavy_stream_stays) {
    open_streams(1, STEP);
    run_streams(10 * SECOND);
    cr_assert_eq(moves(), 0);
}

Test(rebalance, a_worker_with_little_to_do_keeps_its_streams) {
    open_streams(4, STEP / 50);
    run_streams(10 * SECOND);
    cr_assert_eq(moves(), 0);
}

Test(rebalance, it_can_be_turned_off) {
    open_streams(3, STEP / 4);
    worker->rebalancer.interval = 0;
    run_streams(10 * SECOND);
    cr_assert_eq(moves(), 0);
}

/* The test undoes each move at once, as a load that swings back and forth would. */
Test(rebalance, moves_that_keep_being_needed_grow_rare) {
    open_streams(2, STEP / 4);
    unsigned undone = 0;
    for (const nanos end = simulated_now + MINUTE; simulated_now < end;) {
        run_streams(STEP);
        struct connection *moved = LIST_FIRST(&other->connections);
        undone += moved && worker_move_connections(worker, &moved, 1) == 1;
        turn();
    }
    cr_assert(undone >= 5 && undone <= 8, "%u moves", undone);
}
