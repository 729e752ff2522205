/* Sleeping and waking, on the real clock and with real threads. */
#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "loop/group.h"
#include "support/wait.h"
#include "unit/fixtures.h"

#define POSTERS 4
#define POSTS_EACH 2000

struct call {
    struct task task;
    sem_t answered;
};

static struct group *group;
static struct loop *loop;
static int wake_fd;
static _Atomic size_t runs;

static void set_up(void) {
    limit_test_time();
    cr_assert_eq(group_new("test", 1, NULL, &group), 0);
    loop = group_loop(group, 0);
    wake_fd = loop_descriptors(loop).wake;
}

static void tear_down(void) {
    group_free(group);
}

TestSuite(wake, .init = set_up, .fini = tear_down);

/* How often the eventfd was written since the last call. */
static uint64_t take_wake_ups(void) {
    uint64_t count = 0;
    cr_assert(read(wake_fd, &count, sizeof count) > 0 || errno == EAGAIN);
    return count;
}

static void count_run(struct task *task) {
    (void)task;
    runs++;
}

static int handler_line[2];

static void hold_thread(int signal) {
    (void)signal;
    char byte;
    if (write(handler_line[1], "!", 1) != 1 || read(handler_line[1], &byte, 1) != 1)
        abort();
}

static _Atomic pid_t loop_thread;

static void note_thread(struct task *task) {
    (void)task;
    loop_thread = gettid();
}

static bool is_asleep(pid_t thread) {
    char path[64], state = '?';
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
    FILE *file = fopen(path, "r");
    cr_assert(file && fscanf(file, "%*d %*s %c", &state) == 1);
    fclose(file);
    return state == 'S';
}

static void start_and_let_sleep(void) {
    static struct task introduce = {.run = note_thread};
    loop_post(loop, &introduce);
    cr_assert_eq(group_start(group), 0);
    group_unpark(group);
    eventually(loop_stats(loop).turns == 1);
    eventually(is_asleep(loop_thread));
}

/* A signal handler holds the thread inside its wait, so all the posts find it asleep. */
Test(wake, many_posts_to_a_sleeping_loop_cost_one_write) {
    static struct task tasks[100];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, handler_line), 0);
    signal(SIGUSR1, hold_thread);
    start_and_let_sleep();
    tgkill(getpid(), loop_thread, SIGUSR1);
    expect_text(handler_line[0], "!");
    for (size_t i = 0; i < ARRAY_SIZE(tasks); i++) {
        tasks[i].run = count_run;
        loop_post(loop, &tasks[i]);
    }
    cr_expect_eq(take_wake_ups(), 1);
    put_text(handler_line[0], "!");
    eventually(runs == ARRAY_SIZE(tasks));
}

static void post_another(struct task *task) {
    if (++runs < 100)
        loop_post(loop, task);
}

Test(wake, a_post_to_a_loop_that_is_awake_costs_none) {
    static struct task task = {.run = post_another};
    loop_post(loop, &task);
    cr_assert_eq(group_start(group), 0);
    group_unpark(group);
    eventually(runs == 100);
    cr_expect_eq(take_wake_ups(), 0);
}

static void answer(struct task *task) {
    runs++;
    sem_post(&container_of(task, struct call, task)->answered);
}

static void *call_repeatedly(void *argument) {
    struct call *call = argument;
    for (int i = 0; i < POSTS_EACH; i++) {
        loop_post(loop, &call->task);
        sem_wait(&call->answered);
    }
    return NULL;
}

/* Each poster waits for its answer, so the loop is always just about to sleep. */
Test(wake, no_wake_up_is_lost) {
    static struct call calls[POSTERS];
    pthread_t threads[POSTERS];
    cr_assert_eq(group_start(group), 0);
    group_unpark(group);
    for (size_t i = 0; i < POSTERS; i++) {
        calls[i].task.run = answer;
        sem_init(&calls[i].answered, 0, 0);
        cr_assert_eq(pthread_create(&threads[i], NULL, call_repeatedly, &calls[i]), 0);
    }
    for (size_t i = 0; i < POSTERS; i++)
        pthread_join(threads[i], NULL);
    cr_expect_eq(runs, (size_t)POSTERS * POSTS_EACH);
}

Test(wake, a_loop_goes_back_to_sleep_after_a_wake_up) {
    static struct task task = {.run = count_run};
    start_and_let_sleep();
    loop_post(loop, &task);
    eventually(runs == 1 && is_asleep(loop_thread));
    pause_seconds(0.05);
    cr_expect_eq(loop_stats(loop).turns, 2);
}

static void count_firing(struct timer *timer) {
    (void)timer;
    runs++;
}

Test(wake, waiting_for_a_timer_takes_one_turn) {
    struct timer timer = {.fire = count_firing};
    loop_set_timer(loop, &timer, loop_now(loop) + 20 * MILLISECOND + 900 * MICROSECOND);
    loop_turn(loop, true);
    cr_expect_eq(runs, 1);
}

static bool step_thrice(struct io_step *step) {
    (void)step;
    return ++runs < 3;
}

Test(wake, work_that_is_left_keeps_the_loop_from_sleeping) {
    static struct io_step step = {step_thrice};
    static struct task task = {.run = count_run};
    loop_defer(loop, &task);
    loop_turn(loop, true);
    loop_set_io_step(loop, &step);
    loop_stay_awake(loop);
    loop_turn(loop, true);
    loop_turn(loop, true);
    cr_expect_eq(runs, 3);
}

Test(wake, touching_a_running_loop_from_outside_aborts, .signal = SIGABRT) {
    struct timer timer = {.fire = count_firing};
    start_and_let_sleep();
    close(STDERR_FILENO);
    prctl(PR_SET_DUMPABLE, 0);
    loop_set_timer(loop, &timer, 0);
}
