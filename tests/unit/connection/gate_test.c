#include "connection/connection_limit.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <semaphore.h>

#include "unit/fixtures.h"

#define THREADS 4

static _Atomic unsigned reopenings;
static sem_t wake_ups[THREADS];

static void on_reopened(struct gate *reopened) {
    (void)reopened;
    reopenings++;
    for (size_t i = 0; i < THREADS; i++)
        sem_post(&wake_ups[i]);
}

static struct gate gate = {.limit = 2, .reopened = on_reopened};

static void set_up(void) {
    limit_test_time();
    for (size_t i = 0; i < THREADS; i++)
        sem_init(&wake_ups[i], 0, 0);
}

TestSuite(gate, .init = set_up);

Test(gate, it_reopens_once_and_only_after_turning_someone_away) {
    cr_assert(gate_enter(&gate));
    gate_leave(&gate);
    cr_expect_eq(reopenings, 0);
    cr_expect(gate_enter(&gate) && gate_enter(&gate) && !gate_enter(&gate));
    gate_leave(&gate);
    gate_leave(&gate);
    cr_expect_eq(reopenings, 1);
}

static _Atomic unsigned inside;
static _Atomic bool limit_broken;

static void *pass_repeatedly(void *wake_up) {
    for (int i = 0; i < 50000; i++) {
        while (!gate_enter(&gate))
            sem_wait(wake_up);
        if (++inside > 1)
            limit_broken = true;
        inside--;
        gate_leave(&gate);
    }
    return NULL;
}

Test(gate, across_threads_the_limit_holds_and_nobody_is_left_waiting) {
    gate.limit = 1;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, pass_repeatedly, &wake_ups[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    cr_expect(!limit_broken && gate.inside == 0);
}
