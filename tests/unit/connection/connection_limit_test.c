#include "connection/connection_limit.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <semaphore.h>

#include "unit/fixtures.h"

#define THREADS 4

static _Atomic unsigned notifications;
static sem_t wake_ups[THREADS];

static void on_room(struct connection_limit *notifying) {
    (void)notifying;
    notifications++;
    for (size_t i = 0; i < THREADS; i++)
        sem_post(&wake_ups[i]);
}

static struct connection_limit limit = {.max = 2, .has_room = on_room};

static void set_up(void) {
    limit_test_time();
    for (size_t i = 0; i < THREADS; i++)
        sem_init(&wake_ups[i], 0, 0);
}

TestSuite(connection_limit, .init = set_up);

Test(connection_limit, it_tells_of_room_once_and_only_after_turning_someone_away) {
    cr_assert(connection_limit_admits(&limit));
    connection_limit_release(&limit);
    cr_expect_eq(notifications, 0);
    cr_expect(connection_limit_admits(&limit) && connection_limit_admits(&limit) &&
              !connection_limit_admits(&limit));
    connection_limit_release(&limit);
    connection_limit_release(&limit);
    cr_expect_eq(notifications, 1);
}

static _Atomic unsigned admitted;
static _Atomic bool limit_broken;

static void *pass_repeatedly(void *wake_up) {
    for (int i = 0; i < 50000; i++) {
        while (!connection_limit_admits(&limit))
            sem_wait(wake_up);
        if (++admitted > 1)
            limit_broken = true;
        admitted--;
        connection_limit_release(&limit);
    }
    return NULL;
}

Test(connection_limit, across_threads_the_limit_holds_and_nobody_is_left_waiting) {
    limit.max = 1;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, pass_repeatedly, &wake_ups[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    cr_expect(!limit_broken && limit.open == 0);
}
