/* The slots by which epoll knows watches: inheriting them, reusing them and having many. */
#include <errno.h>
#include <sys/eventfd.h>

#include "unit/fixtures.h"
#include "unit/simulation.h"

#define MANY 600 /* more than two waits report */

struct source {
    struct watch watch;
    int fd;
    unsigned events;
};

static struct source sources[MANY];
static size_t told, told_before_timer;

TestSuite(slots, .init = simulation_start, .fini = simulation_stop);

static void count_event(struct watch *watch, uint32_t events) {
    cr_assert_eq(events, EPOLLIN);
    container_of(watch, struct source, watch)->events++;
    told++;
}

static void add(struct source *source, unsigned is_ready) {
    *source = (struct source){.watch.ready = count_event, .fd = eventfd(is_ready, 0)};
    cr_assert_eq(loop_watch(simulated_loop, source->fd, EPOLLIN | EPOLLET, &source->watch), 0);
}

static void inherit_loop(void) {
    const struct loop_descriptors old = loop_descriptors(simulated_loop);
    const struct loop_descriptors copies = {dup(old.epoll), dup(old.wake)};
    loop_free(simulated_loop);
    simulated_loop = new_simulated_loop(&copies);
}

Test(slots, adopted_watches_get_events_from_before_and_after) {
    for (size_t i = 0; i < 3; i++)
        add(&sources[i], i == 2);
    inherit_loop();
    cr_assert_eq(loop_adopt_watch(simulated_loop, &sources[2].watch), 0);
    cr_assert_eq(loop_adopt_watch(simulated_loop, &sources[0].watch), 0);
    eventfd_write(sources[0].fd, 1);
    eventfd_write(sources[1].fd, 1);
    turn();
    cr_expect(sources[0].events == 1 && sources[1].events == 0 && sources[2].events == 1);
}

Test(slots, new_watches_do_not_take_adopted_slots) {
    for (size_t i = 0; i < 3; i++)
        add(&sources[i], false);
    inherit_loop();
    cr_assert_eq(loop_adopt_watch(simulated_loop, &sources[1].watch), 0);
    for (size_t i = 3; i < 7; i++) {
        add(&sources[i], false);
        cr_expect_neq(sources[i].watch.slot, sources[1].watch.slot);
    }
}

Test(slots, a_slot_that_is_taken_or_impossible_is_not_adopted) {
    add(&sources[0], false);
    const uint32_t slots[] = {0, sources[0].watch.slot, UINT32_MAX};
    for (size_t i = 0; i < ARRAY_SIZE(slots); i++)
        cr_expect_eq(loop_adopt_watch(simulated_loop, &(struct watch){.slot = slots[i]}), -EBADMSG);
}

static void replace_second(struct watch *watch, uint32_t events) {
    count_event(watch, events);
    const uint32_t slot = sources[1].watch.slot;
    loop_unwatch(simulated_loop, sources[1].fd, &sources[1].watch);
    add(&sources[2], false);
    cr_assert_eq(sources[2].watch.slot, slot);
}

Test(slots, a_slot_reused_within_a_turn_does_not_get_the_old_event) {
    add(&sources[0], true);
    add(&sources[1], true);
    sources[0].watch.ready = replace_second;
    turn();
    cr_expect(sources[0].events == 1 && told == 1);
    eventfd_write(sources[2].fd, 1);
    turn();
    cr_expect_eq(sources[2].events, 1);
}

static void note_told(struct timer *timer) {
    (void)timer;
    told_before_timer = told;
}

Test(slots, all_that_are_ready_are_told_before_a_due_timer_fires) {
    for (size_t i = 0; i < MANY; i++)
        add(&sources[i], true);
    struct timer timer = {.fire = note_told};
    loop_set_timer(simulated_loop, &timer, simulated_now + SECOND);
    pass_time(SECOND);
    cr_expect_eq(told_before_timer, MANY);
}
