/* The task queue, and the share of a turn that tasks and timers get. */
#include <errno.h>

#include "unit/simulation.h"

#define COUNT 1000

static struct task tasks[COUNT];
static struct timer timers[COUNT];
static size_t tasks_run;
static size_t timers_fired;
static size_t order[COUNT];
static nanos io_time;

static void on_task(struct task *task) {
    order[tasks_run++] = (size_t)(task - tasks);
    simulated_now += MICROSECOND;
}

static void on_timer(struct timer *timer) {
    (void)timer;
    timers_fired++;
    simulated_now += MICROSECOND;
}

static bool do_io(struct io_step *step) {
    (void)step;
    simulated_now += io_time;
    return false;
}

static void set_up(void) {
    static struct io_step step = {do_io};
    simulation_start();
    loop_set_io_step(simulated_loop, &step);
    for (size_t i = 0; i < COUNT; i++) {
        tasks[i].run = on_task;
        timers[i].fire = on_timer;
    }
}

TestSuite(tasks, .init = set_up, .fini = simulation_stop);

static void post_all(void) {
    for (size_t i = 0; i < COUNT; i++)
        loop_post(simulated_loop, &tasks[i]);
}

static void make_all_timers_due(void) {
    for (size_t i = 0; i < COUNT; i++)
        loop_set_timer(simulated_loop, &timers[i], simulated_now);
}

/* Each task takes a microsecond. */
static size_t tasks_in_one_turn(unsigned io_ratio, nanos io_takes) {
    loop_tune(simulated_loop, io_ratio, SIZE_MAX);
    io_time = io_takes;
    tasks_run = 0;
    post_all();
    turn();
    return tasks_run;
}

Test(tasks, io_ratio_sets_their_share_of_a_busy_turn) {
    cr_expect_eq(tasks_in_one_turn(50, 192 * MICROSECOND), 192);
    cr_expect_eq(tasks_in_one_turn(80, 512 * MICROSECOND), 128);
    cr_expect_eq(tasks_in_one_turn(20, 128 * MICROSECOND), 512);
}

Test(tasks, a_ratio_of_100_means_no_budget) {
    cr_expect_eq(tasks_in_one_turn(100, 0), COUNT);
}

Test(tasks, at_least_64_run_however_small_the_budget) {
    cr_expect_eq(tasks_in_one_turn(99, 0), 64);
}

Test(tasks, a_flood_of_timers_shares_the_budget_and_starves_no_task) {
    make_all_timers_due();
    cr_expect_eq(tasks_in_one_turn(50, 128 * MICROSECOND), 64);
    cr_expect_eq(timers_fired, 128);
}

Test(tasks, what_is_left_over_runs_later_in_order_without_a_sleep) {
    loop_tune(simulated_loop, 50, SIZE_MAX);
    post_all();
    while (tasks_run < COUNT)
        loop_turn(simulated_loop, true);
    size_t in_order = 0;
    while (in_order < COUNT && order[in_order] == in_order)
        in_order++;
    cr_expect_eq(in_order, COUNT);

    make_all_timers_due();
    while (timers_fired < COUNT)
        loop_turn(simulated_loop, true);
    cr_expect_eq(loop_stats(simulated_loop).empty_turns, 0);
}

static void post_again(struct task *task) {
    tasks_run++;
    loop_post(simulated_loop, task);
}

Test(tasks, one_that_posts_itself_waits_for_the_next_turn) {
    tasks[0].run = post_again;
    loop_post(simulated_loop, &tasks[0]);
    turn();
    turn();
    cr_expect_eq(tasks_run, 2);
}

Test(tasks, posting_a_queued_task_changes_nothing) {
    loop_post(simulated_loop, &tasks[1]);
    loop_post(simulated_loop, &tasks[2]);
    loop_post(simulated_loop, &tasks[1]);
    turn();
    cr_expect(tasks_run == 2 && order[0] == 1 && order[1] == 2);
}

static void cancel_next(struct task *task) {
    loop_cancel(simulated_loop, task + 1);
}

Test(tasks, one_can_be_withdrawn_up_to_the_last_moment) {
    tasks[0].run = cancel_next;
    for (size_t i = 0; i < 4; i++)
        loop_post(simulated_loop, &tasks[i]);
    loop_cancel(simulated_loop, &tasks[2]);
    loop_cancel(simulated_loop, &tasks[9]);
    turn();
    cr_expect(tasks_run == 1 && order[0] == 3);
}

Test(tasks, new_work_past_the_bound_is_refused_but_a_completion_is_not) {
    loop_tune(simulated_loop, 50, 2);
    cr_expect_eq(loop_offer(simulated_loop, &tasks[0]), 0);
    cr_expect_eq(loop_offer(simulated_loop, &tasks[1]), 0);
    cr_expect_eq(loop_offer(simulated_loop, &tasks[2]), -ENOBUFS);
    loop_post(simulated_loop, &tasks[3]);
    turn();
    cr_expect(tasks_run == 3 && order[2] == 3);
    cr_expect_eq(loop_stats(simulated_loop).tasks_refused, 1);
    cr_expect_eq(loop_offer(simulated_loop, &tasks[2]), 0);
}

Test(tasks, a_stopping_loop_refuses_new_work_and_finishes_the_rest) {
    loop_tune(simulated_loop, 50, SIZE_MAX);
    loop_stop(simulated_loop);
    cr_expect_eq(loop_offer(simulated_loop, &tasks[0]), -ESHUTDOWN);
    post_all();
    loop_run(simulated_loop);
    cr_expect_eq(tasks_run, COUNT);
}
