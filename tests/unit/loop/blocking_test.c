#include "loop/blocking.h"

#include <semaphore.h>
#include <stdatomic.h>

#include "unit/simulation.h"

#define MAX_THREADS 3

struct errand {
    struct job job;
    sem_t may_finish;
    _Atomic pid_t worked_on;
    pid_t done_on;
};

static struct blocking *blocking;
static struct errand errands[MAX_THREADS + 1];

static void work(struct job *job) {
    struct errand *errand = container_of(job, struct errand, job);
    errand->worked_on = gettid();
    sem_wait(&errand->may_finish);
}

static void done(struct job *job) {
    container_of(job, struct errand, job)->done_on = gettid();
}

static void set_up(void) {
    simulation_start();
    blocking = blocking_new("test", MAX_THREADS);
    cr_assert(blocking);
}

/* The loop is not freed: a blocking thread may still be on its way out of loop_post(). */
TestSuite(blocking, .init = set_up);

static void submit(struct errand *errand) {
    errand->job = (struct job){.work = work, .done = done};
    sem_init(&errand->may_finish, 0, 0);
    cr_assert_eq(blocking_submit(blocking, &errand->job, simulated_loop), 0);
}

static void finish(struct errand *errand) {
    sem_post(&errand->may_finish);
    turn_until(errand->done_on != 0);
}

Test(blocking, work_runs_elsewhere_and_its_result_comes_home) {
    submit(&errands[0]);
    finish(&errands[0]);
    cr_expect_neq(errands[0].worked_on, gettid());
    cr_expect_eq(errands[0].done_on, gettid());
}

Test(blocking, a_free_thread_is_used_again) {
    for (size_t i = 0; i < ARRAY_SIZE(errands); i++) {
        submit(&errands[i]);
        finish(&errands[i]);
        cr_expect_eq(errands[i].worked_on, errands[0].worked_on);
    }
}

Test(blocking, a_job_that_hangs_holds_up_no_other) {
    submit(&errands[0]);
    submit(&errands[1]);
    finish(&errands[1]);
    cr_expect_eq(errands[0].done_on, 0);
}

Test(blocking, past_the_most_threads_a_job_waits_for_one) {
    for (size_t i = 0; i < ARRAY_SIZE(errands); i++)
        submit(&errands[i]);
    eventually(errands[0].worked_on && errands[1].worked_on && errands[2].worked_on);
    finish(&errands[1]);
    finish(&errands[MAX_THREADS]);
    cr_expect_eq(errands[MAX_THREADS].worked_on, errands[1].worked_on);
}

Test(blocking, a_result_comes_home_to_a_loop_that_refuses_new_work) {
    loop_tune(simulated_loop, 50, 0);
    loop_stop(simulated_loop);
    submit(&errands[0]);
    finish(&errands[0]);
    cr_expect_eq(loop_stats(simulated_loop).tasks_refused, 0);
}
