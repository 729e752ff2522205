#include "loop/group.h"

#include <stdatomic.h>
#include <string.h>

#include "unit/simulation.h"

#define SIZE 3

/* A task that keeps its loop busy until told to stop. */
struct spinner {
    struct task task;
    struct loop *loop;
    _Atomic size_t runs;
};

static struct group *group;
static struct spinner spinners[SIZE];
static _Atomic bool keep_spinning;

static void spin(struct task *task) {
    struct spinner *spinner = container_of(task, struct spinner, task);
    spinner->runs++;
    if (keep_spinning)
        loop_post(spinner->loop, task);
}

static void set_up(void) {
    simulation_start();
    cr_assert(group_new("worker", SIZE, NULL, &group) == 0 && group_start(group) == 0);
    group_unpark(group);
    for (size_t i = 0; i < SIZE; i++)
        spinners[i] = (struct spinner){.task.run = spin, .loop = group_loop(group, i)};
}

static void tear_down(void) {
    keep_spinning = false;
    group_free(group);
    simulation_stop();
}

TestSuite(group, .init = set_up, .fini = tear_down);

static void post_to_all(void) {
    for (size_t i = 0; i < SIZE; i++)
        loop_post(spinners[i].loop, &spinners[i].task);
}

static size_t total_runs(void) {
    size_t total = 0;
    for (size_t i = 0; i < SIZE; i++)
        total += spinners[i].runs;
    return total;
}

Test(group, loops_are_named_by_role_and_number) {
    cr_expect_eq(group_size(group), SIZE);
    cr_expect_str_eq(loop_name(group_loop(group, 2)), "worker-2");
}

Test(group, stopping_lets_each_loop_run_the_tasks_that_it_has) {
    post_to_all();
    group_stop(group);
    cr_expect_eq(total_runs(), SIZE);
}

Test(group, parking_comes_after_earlier_tasks_and_can_be_repeated_at_once) {
    for (size_t round = 1; round <= 50; round++) {
        post_to_all();
        group_park(group);
        cr_assert_eq(total_runs(), round * SIZE);
        group_unpark(group);
    }
}

Test(group, parked_loops_stand_still_and_belong_to_the_caller) {
    keep_spinning = true;
    post_to_all();
    group_park(group);
    const size_t before = total_runs();
    pause_seconds(0.02);
    cr_expect_eq(total_runs(), before);
    cr_expect(loop_is_mine(group_loop(group, 1)));
    group_unpark(group);
    eventually(total_runs() > before && !loop_is_mine(group_loop(group, 1)));
}

static char route[16];
static uint64_t turns_seen[sizeof route];

/* Asks to stay a second turn on the middle loop. */
static bool note_loop(struct loop_visit *visit, size_t index) {
    const struct loop *loop = group_loop(visit->group, index);
    turns_seen[strlen(route)] = loop_stats(loop).turns;
    route[strlen(route)] = (char)(loop_is_mine(loop) ? '0' + index : '?');
    return strcmp(route, "01") != 0;
}

static bool is_done;

static void note_done(struct loop_visit *visit) {
    (void)visit;
    is_done = gettid() == getpid();
}

Test(group, a_visit_runs_on_each_loop_on_its_own_thread_and_ends_on_the_callers) {
    struct loop_visit visit = {.each = note_loop, .done = note_done};
    group_for_each_loop(group, &visit, simulated_loop);
    turn_until(is_done);
    cr_expect_str_eq(route, "0112");
    cr_expect_gt(turns_seen[2], turns_seen[1]);
}

Test(group, a_visit_without_a_function_waits_for_earlier_tasks) {
    struct loop_visit visit = {.done = note_done};
    post_to_all();
    group_for_each_loop(group, &visit, simulated_loop);
    turn_until(is_done);
    cr_expect_eq(total_runs(), SIZE);
}

Test(group, an_empty_group_parks_and_is_visited) {
    struct group *empty;
    cr_assert(group_new("boss", 0, NULL, &empty) == 0 && group_start(empty) == 0);
    group_unpark(empty);
    group_park(empty);
    group_unpark(empty);
    struct loop_visit visit = {.each = note_loop, .done = note_done};
    group_for_each_loop(empty, &visit, simulated_loop);
    cr_expect(!is_done, "the caller must not be called back before it returns");
    turn();
    cr_expect(is_done && route[0] == '\0');
    group_free(empty);
}
