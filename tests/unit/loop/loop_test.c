/* The order of a turn, watches, timers and what is deferred. */
#include "loop/loop.h"

#include <errno.h>
#include <string.h>

#include "unit/fixtures.h"
#include "unit/simulation.h"

/* Something of every kind, which adds its letter to `trace` when it is called. */
struct actor {
    char letter;
    nanos takes;
    void (*then)(void);
    struct watch watch;
    struct timer timer;
    struct task task;
    struct io_step step;
    int fd;
};

static char trace[32];
static struct actor a, b, c, d, e;

static void act(const struct actor *actor) {
    trace[strlen(trace)] = actor->letter;
    simulated_now += actor->takes;
    if (actor->then)
        actor->then();
}

static void on_ready(struct watch *watch, uint32_t events) {
    cr_expect_eq(events, EPOLLOUT);
    act(container_of(watch, struct actor, watch));
}

static void on_timer(struct timer *timer) {
    act(container_of(timer, struct actor, timer));
}

static void on_task(struct task *task) {
    act(container_of(task, struct actor, task));
}

static bool on_step(struct io_step *step) {
    act(container_of(step, struct actor, step));
    return false;
}

static void set_up(void) {
    simulation_start();
    struct actor *const all[] = {&a, &b, &c, &d, &e};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        *all[i] = (struct actor){.letter = (char)('a' + i),
                                 .watch.ready = on_ready,
                                 .timer.fire = on_timer,
                                 .task.run = on_task,
                                 .step.run = on_step};
}

TestSuite(loop, .init = set_up, .fini = simulation_stop);

/* Its socket is ready in every turn. */
static void watch(struct actor *actor) {
    actor->fd = unix_pair().near;
    cr_assert_eq(loop_watch(simulated_loop, actor->fd, EPOLLOUT, &actor->watch), 0);
}

static void set_timer(struct actor *actor, nanos delay) {
    loop_set_timer(simulated_loop, &actor->timer, simulated_now + delay);
}

Test(loop, a_turn_is_watches_io_timers_tasks_and_then_what_was_deferred) {
    loop_defer(simulated_loop, &e.task);
    loop_post(simulated_loop, &d.task);
    set_timer(&c, 0);
    loop_set_io_step(simulated_loop, &b.step);
    watch(&a);
    turn();
    /* I/O is repeated before a timer fires. */
    cr_expect_str_eq(trace, "ababcde");
}

static void unwatch_both(void) {
    loop_unwatch(simulated_loop, a.fd, &a.watch);
    loop_unwatch(simulated_loop, b.fd, &b.watch);
}

Test(loop, an_event_already_fetched_is_dropped_by_unwatch) {
    watch(&a);
    watch(&b);
    a.then = b.then = unwatch_both;
    turn();
    cr_expect_eq(strlen(trace), 1);
}

Test(loop, a_closed_socket_is_silent_while_a_copy_of_it_is_open) {
    watch(&a);
    cr_assert_geq(dup(a.fd), 0);
    loop_unwatch(simulated_loop, a.fd, &a.watch);
    close(a.fd);
    a.watch.ready = on_ready; /* as if the memory were used again */
    turn();
    cr_expect_str_empty(trace);
}

Test(loop, watching_reports_an_error) {
    cr_expect_eq(loop_watch(simulated_loop, -1, EPOLLIN, &a.watch), -EBADF);
}

Test(loop, timers_fire_once_in_order_and_never_early) {
    set_timer(&c, 3 * SECOND);
    set_timer(&a, SECOND);
    set_timer(&b, 2 * SECOND);
    pass_time(SECOND - 1);
    cr_expect_str_empty(trace);
    pass_time(1);
    cr_expect_str_eq(trace, "a");
    pass_time(HOUR);
    pass_time(HOUR);
    cr_expect_str_eq(trace, "abc");
}

Test(loop, a_timer_can_be_moved_and_disarmed) {
    set_timer(&a, SECOND);
    set_timer(&b, 2 * SECOND);
    set_timer(&c, 3 * SECOND);
    set_timer(&a, 4 * SECOND);
    loop_set_timer(simulated_loop, &b.timer, NEVER);
    loop_set_timer(simulated_loop, &d.timer, NEVER);
    pass_time(HOUR);
    cr_expect_str_eq(trace, "ca");
}

Test(loop, advancing_a_timer_never_delays_it) {
    set_timer(&a, SECOND);
    set_timer(&b, HOUR);
    loop_advance_timer(simulated_loop, &a.timer, NEVER);
    loop_advance_timer(simulated_loop, &b.timer, simulated_now + 2 * SECOND);
    loop_advance_timer(simulated_loop, &c.timer, simulated_now + 3 * SECOND);
    pass_time(3 * SECOND);
    cr_expect_str_eq(trace, "abc");
}

Test(loop, a_timer_that_is_nearly_due_causes_no_spinning) {
    set_timer(&a, MICROSECOND);
    const nanos start = clock_now();
    for (int i = 0; i < 20; i++)
        loop_turn(simulated_loop, true);
    cr_expect_geq(clock_now() - start, 20 * MILLISECOND);
}

static void disarm_b(void) {
    loop_set_timer(simulated_loop, &b.timer, NEVER);
}

Test(loop, a_due_timer_can_still_be_disarmed) {
    a.then = disarm_b;
    set_timer(&a, 1);
    set_timer(&b, 2);
    pass_time(SECOND);
    cr_expect_str_eq(trace, "a");
}

static nanos seen_at;

static void note_time(void) {
    seen_at = loop_now(simulated_loop);
}

Test(loop, the_clock_is_read_once_per_phase) {
    const nanos start = simulated_now;
    a.takes = c.takes = SECOND;
    b.then = note_time;
    watch(&a);
    loop_set_io_step(simulated_loop, &b.step);
    turn();
    cr_expect_eq(seen_at, start);

    d.then = note_time;
    loop_post(simulated_loop, &c.task);
    loop_post(simulated_loop, &d.task);
    turn();
    cr_expect_eq(seen_at, start + 2 * SECOND);
}

static void defer_c(void) {
    loop_defer(simulated_loop, &c.task);
}

static void defer_d(void) {
    loop_defer(simulated_loop, &d.task);
}

Test(loop, what_is_deferred_runs_once_at_the_end_of_the_same_turn) {
    a.then = b.then = defer_c;
    c.then = defer_d;
    watch(&a);
    loop_post(simulated_loop, &b.task);
    turn();
    cr_expect_str_eq(trace, "abcd");
}

Test(loop, turns_and_busy_time_are_counted) {
    a.takes = 30 * MILLISECOND;
    pass_time(HOUR);
    loop_post(simulated_loop, &a.task);
    turn();
    const struct loop_stats stats = loop_stats(simulated_loop);
    cr_expect_eq(stats.turns, 2);
    cr_expect_eq(stats.empty_turns, 1);
    cr_expect_eq(stats.busy, a.takes);
}

static void note_lag(void) {
    seen_at = loop_stats(simulated_loop).lag;
}

Test(loop, lag_shows_a_turn_that_hangs_and_then_fades) {
    a.takes = MINUTE;
    a.then = note_lag;
    loop_post(simulated_loop, &a.task);
    turn();
    cr_expect_eq(seen_at, MINUTE);
    pass_time(SECOND);
    cr_expect_eq(loop_stats(simulated_loop).lag, MINUTE);
    simulated_now += MINUTE;
    cr_expect_eq(loop_stats(simulated_loop).lag, 0);
}
