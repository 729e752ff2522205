/*
 * An event loop: one thread, one epoll set, timers and a task queue. One turn is:
 *
 *   1. wait, but not at all if a task or the I/O step has work left
 *   2. tell each ready watch
 *   3. run the I/O step, which moves bytes for all of them together
 *   4. fire due timers and run queued tasks, within `io_ratio`; before any timer, repeat 2 and 3
 *      for all that is ready, so that bytes which have arrived count before a timeout does
 *   5. run what was deferred, which frees what was closed
 *
 * Only the functions marked "any thread" may be called from outside the loop while it runs.
 * Watches, timers and tasks are embedded in their owner's object and start out zeroed, apart from
 * the callback.
 */
#pragma once

#include <sys/epoll.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/heap.h"

/* Timers, and tasks, that a turn runs before it looks at its time budget. */
#define LOOP_MIN_TASKS 64

struct loop;

/* Packed, so that its owner's descriptor fits behind it: there are two to each connection. */
#pragma pack(push, 4)
struct watch {
    void (*ready)(struct watch *watch, uint32_t events);
    uint32_t slot; /* what epoll knows it by, which unlike a pointer outlasts an exec; 0 if none */
};
#pragma pack(pop)

/* All that a loop has in the kernel. An upgrade passes these on with the registrations in them. */
struct loop_descriptors {
    int epoll;
    int wake;
};

struct timer {
    void (*fire)(struct timer *timer);
    struct heap_node node;
};

struct task {
    void (*run)(struct task *task);
    TAILQ_ENTRY(task) link;
    bool queued;
};

struct io_step {
    /* Returns whether work is left for the next turn. */
    bool (*run)(struct io_step *step);
};

struct loop_stats {
    uint64_t turns;
    uint64_t empty_turns; /* those that found nothing to do */
    uint64_t tasks_refused;
    nanos busy;
    nanos present_turn; /* how long that has taken so far, which `busy` leaves out */
    nanos lag;          /* the longest recent turn, which is how long an event may have waited */
};

/* `clock` is clock_now, except in tests. With `inherited`, which may be NULL, it opens nothing. */
int loop_new(const char *name, nanos (*clock)(void), const struct loop_descriptors *inherited,
             struct loop **made);
void loop_free(struct loop *loop);

/* Turns on the calling thread until loop_stop(). */
void loop_run(struct loop *loop);
void loop_turn(struct loop *loop, bool may_sleep);

/* Any thread. The loop runs the tasks that it has, then returns from loop_run(). */
void loop_stop(struct loop *loop);

/* Any thread. */
void loop_tune(struct loop *loop, unsigned io_ratio, size_t max_pending_tasks);
struct loop_stats loop_stats(const struct loop *loop);
const char *loop_name(const struct loop *loop);
struct loop_descriptors loop_descriptors(const struct loop *loop);

/* Whether the calling thread may touch the loop's objects: it runs the loop, or nobody does. */
bool loop_is_mine(const struct loop *loop);

/* For a task that blocks its loop so that another thread can use the loop's objects. */
void loop_set_parked(struct loop *loop, bool parked);

/* The time at the start of the present phase. */
nanos loop_now(const struct loop *loop);

/* The time itself, for a timeout that starts at a system call: the process may have been stopped.
 */
nanos loop_clock(const struct loop *loop);

void loop_set_io_step(struct loop *loop, struct io_step *step);

/* Keeps the next turn from sleeping, for I/O work that was queued outside phase 2. */
void loop_stay_awake(struct loop *loop);

int loop_watch(struct loop *loop, int fd, uint32_t events, struct watch *watch);

/* For a descriptor that an inherited epoll set has already, under `watch->slot`. */
int loop_adopt_watch(struct loop *loop, struct watch *watch);

/*
 * Call it before closing `fd`: a close alone leaves the watch in place while a spawned child holds
 * a copy. It clears the callback, so events already fetched are dropped; the watch's memory must
 * still last to the end of the turn.
 */
void loop_unwatch(struct loop *loop, int fd, struct watch *watch);

/* Arms or moves the timer. NEVER disarms it. */
void loop_set_timer(struct loop *loop, struct timer *timer, nanos deadline);

/* The same, unless the timer is already set to fire sooner. */
void loop_advance_timer(struct loop *loop, struct timer *timer, nanos deadline);

/* Any thread. Queues new work. Returns 0, -ENOBUFS past the bound, or -ESHUTDOWN. */
int loop_offer(struct loop *loop, struct task *task);

/* Any thread. Queues a completion or an order, which cannot fail; a queued task stays as it is. */
void loop_post(struct loop *loop, struct task *task);

/* Withdraws an offered or posted task, if it has not run yet. */
void loop_cancel(struct loop *loop, struct task *task);

/* Runs the task at the end of this turn. */
void loop_defer(struct loop *loop, struct task *task);
