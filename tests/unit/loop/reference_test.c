#include "loop/reference.h"

#include <pthread.h>

#include "unit/simulation.h"

static unsigned releases;

static void count_release(struct task *task) {
    (void)task;
    releases++;
}

static void *put(void *reference) {
    reference_put(reference);
    return NULL;
}

Test(reference, the_owner_releases_it_after_the_last_put_on_any_thread, .init = simulation_start,
     .fini = simulation_stop) {
    struct reference reference = {1, simulated_loop, {.run = count_release}};
    reference_get(&reference);
    reference_put(&reference);
    turn();
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, put, &reference), 0);
    pthread_join(thread, NULL);
    cr_expect_eq(releases, 0);
    turn();
    cr_expect_eq(releases, 1);
}
