#include "upgrade/handshake_hold.h"

#define POLL_INTERVAL (2 * MILLISECOND)

static bool hold_worker(struct loop_visit *visit, size_t index) {
    struct handshake_hold *hold = container_of(visit, struct handshake_hold, visit);
    for (enum side side = CLIENT; side <= SERVER; side++)
        hold->under_way += handshake_queue_hold(&hold->workers->each[index].handshakes[side]);
    return true;
}

static void on_counted(struct loop_visit *visit) {
    struct handshake_hold *hold = container_of(visit, struct handshake_hold, visit);
    if (hold->under_way > 0 && loop_now(hold->loop) < hold->deadline)
        loop_set_timer(hold->loop, &hold->next_look, loop_now(hold->loop) + POLL_INTERVAL);
    else
        hold->done(hold);
}

static void look(struct timer *timer) {
    struct handshake_hold *hold = container_of(timer, struct handshake_hold, next_look);
    hold->under_way = 0;
    hold->visit = (struct loop_visit){.each = hold_worker, .done = on_counted};
    group_for_each_loop(hold->workers->group, &hold->visit, hold->loop);
}

void handshake_hold_start(struct handshake_hold *hold, struct workers *workers, struct loop *loop) {
    *hold = (struct handshake_hold){.done = hold->done,
                                    .workers = workers,
                                    .loop = loop,
                                    .next_look.fire = look,
                                    .deadline = loop_clock(loop) + HANDSHAKE_GRACE};
    look(&hold->next_look);
}

void handshake_hold_parked(struct workers *workers) {
    for (size_t i = 0; i < workers->count; i++)
        for (enum side side = CLIENT; side <= SERVER; side++)
            handshake_queue_hold(&workers->each[i].handshakes[side]);
}

void handshake_hold_release(struct workers *workers) {
    for (size_t i = 0; i < workers->count; i++)
        for (enum side side = CLIENT; side <= SERVER; side++)
            handshake_queue_release(&workers->each[i].handshakes[side]);
}
