#include "loop/loop.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/counter.h"
#include "base/memory.h"

#define MAX_EVENTS 256

/* The eventfd's, which has no watch. */
#define WAKE_SLOT 0
#define MAX_SLOTS (1U << 26)

/* How long the longest turn stands as the loop's lag. */
#define LAG_WINDOW (5 * SECOND)

TAILQ_HEAD(task_list, task);

/* The part of a loop that other threads write. */
struct inbox {
    pthread_mutex_t lock;
    struct task_list tasks;
    _Atomic size_t count;
    _Atomic bool sleeping;
    _Atomic bool stopping;
    counter refused;
};

/* The watches by slot. A free slot below `next_unused` is in `released`. */
struct slots {
    struct watch **watches;
    uint32_t *released;
    uint32_t released_count;
    uint32_t next_unused;
    uint32_t count;
    uint32_t capacity;
};

struct loop {
    char name[16];
    nanos (*clock)(void);
    struct loop_descriptors fds;
    _Atomic bool running;
    _Atomic unsigned io_ratio;
    _Atomic size_t max_pending_tasks;

    _Alignas(CACHE_LINE) nanos now;
    struct slots slots;
    struct heap timers;
    struct task_list deferred;
    struct io_step *io_step;
    bool io_pending;
    counter turns;
    counter empty_turns;
    counter busy;
    counter turn_started; /* 0 between turns */
    counter longest_turn;
    counter longest_turn_at;

    _Alignas(CACHE_LINE) struct inbox inbox;
};

static _Thread_local const struct loop *current;

/* Edge-triggered, an eventfd reports every write and never needs reading. */
static int open_descriptors(struct loop_descriptors *fds) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u64 = WAKE_SLOT};
    const bool ok = (fds->epoll = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
                    (fds->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
                    epoll_ctl(fds->epoll, EPOLL_CTL_ADD, fds->wake, &event) == 0;
    return ok ? 0 : -errno;
}

int loop_new(const char *name, nanos (*clock)(void), const struct loop_descriptors *inherited,
             struct loop **made) {
    struct loop *loop = alloc_isolated(sizeof *loop);
    if (!loop)
        return -ENOMEM;
    snprintf(loop->name, sizeof loop->name, "%s", name);
    loop->clock = clock;
    loop->now = clock();
    loop->slots.next_unused = WAKE_SLOT + 1;
    loop_tune(loop, 100, SIZE_MAX);
    TAILQ_INIT(&loop->deferred);
    TAILQ_INIT(&loop->inbox.tasks);
    pthread_mutex_init(&loop->inbox.lock, NULL);

    loop->fds = inherited ? *inherited : (struct loop_descriptors){-1, -1};
    const int result = inherited ? 0 : open_descriptors(&loop->fds);
    if (result < 0)
        loop_free(loop);
    else
        *made = loop;
    return result;
}

void loop_free(struct loop *loop) {
    if (!loop)
        return;
    fd_close(&loop->fds.epoll);
    fd_close(&loop->fds.wake);
    pthread_mutex_destroy(&loop->inbox.lock);
    free(loop->slots.watches);
    free(loop->slots.released);
    free(loop);
}

void loop_tune(struct loop *loop, unsigned io_ratio, size_t max_pending_tasks) {
    loop->io_ratio = io_ratio;
    loop->max_pending_tasks = max_pending_tasks;
}

struct loop_stats loop_stats(const struct loop *loop) {
    const nanos started = (nanos)counter_get(&loop->turn_started);
    const nanos now = loop->clock();
    const bool is_recent = now - (nanos)counter_get(&loop->longest_turn_at) < LAG_WINDOW;
    const nanos longest = is_recent ? (nanos)counter_get(&loop->longest_turn) : 0;
    const nanos present_turn = started > 0 ? now - started : 0;
    return (struct loop_stats){
        .turns = counter_get(&loop->turns),
        .empty_turns = counter_get(&loop->empty_turns),
        .tasks_refused = counter_get(&loop->inbox.refused),
        .busy = (nanos)counter_get(&loop->busy),
        .present_turn = present_turn,
        .lag = MAX(longest, present_turn),
    };
}

const char *loop_name(const struct loop *loop) {
    return loop->name;
}

struct loop_descriptors loop_descriptors(const struct loop *loop) {
    return loop->fds;
}

bool loop_is_mine(const struct loop *loop) {
    return current == loop || !loop->running;
}

void loop_set_parked(struct loop *loop, bool parked) {
    loop->running = !parked;
}

nanos loop_now(const struct loop *loop) {
    return loop->now;
}

nanos loop_clock(const struct loop *loop) {
    return loop->clock();
}

void loop_set_io_step(struct loop *loop, struct io_step *step) {
    loop->io_step = step;
}

void loop_stay_awake(struct loop *loop) {
    loop->io_pending = true;
}

static struct watch *watch_in(const struct slots *slots, uint64_t slot) {
    return slot < slots->count ? slots->watches[slot] : NULL;
}

static int fill_slot(struct slots *slots, uint32_t slot, struct watch *watch) {
    if (slot >= slots->capacity) {
        const uint32_t capacity = 2 * slot + 64;
        struct watch **watches = reallocarray(slots->watches, capacity, sizeof *watches);
        slots->watches = watches ?: slots->watches;
        uint32_t *released = reallocarray(slots->released, capacity, sizeof *released);
        slots->released = released ?: slots->released;
        if (!watches || !released)
            return -ENOMEM;
        slots->capacity = capacity;
    }
    while (slots->count <= slot)
        slots->watches[slots->count++] = NULL;
    slots->watches[slot] = watch;
    watch->slot = slot;
    return 0;
}

static void release_slot(struct slots *slots, struct watch *watch) {
    slots->watches[watch->slot] = NULL;
    if (watch->slot < slots->next_unused)
        slots->released[slots->released_count++] = watch->slot;
    watch->slot = 0;
}

int loop_watch(struct loop *loop, int fd, uint32_t events, struct watch *watch) {
    assert(loop_is_mine(loop));
    struct slots *slots = &loop->slots;
    while (watch_in(slots, slots->next_unused)) /* adopted watches lie anywhere */
        slots->next_unused++;
    const uint32_t slot =
        slots->released_count > 0 ? slots->released[--slots->released_count] : slots->next_unused;
    if (fill_slot(slots, slot, watch) < 0)
        return -ENOMEM;
    struct epoll_event event = {.events = events, .data.u64 = slot};
    if (epoll_ctl(loop->fds.epoll, EPOLL_CTL_ADD, fd, &event) == 0)
        return 0;
    release_slot(slots, watch);
    return -errno;
}

int loop_adopt_watch(struct loop *loop, struct watch *watch) {
    assert(loop_is_mine(loop) && loop->slots.released_count == 0);
    if (watch->slot == WAKE_SLOT || watch->slot >= MAX_SLOTS || watch_in(&loop->slots, watch->slot))
        return -EBADMSG;
    return fill_slot(&loop->slots, watch->slot, watch);
}

void loop_unwatch(struct loop *loop, int fd, struct watch *watch) {
    assert(loop_is_mine(loop));
    if (watch->slot != 0) {
        epoll_ctl(loop->fds.epoll, EPOLL_CTL_DEL, fd, NULL);
        release_slot(&loop->slots, watch);
    }
    watch->ready = NULL;
}

void loop_set_timer(struct loop *loop, struct timer *timer, nanos deadline) {
    assert(loop_is_mine(loop));
    if (deadline == NEVER)
        heap_remove(&loop->timers, &timer->node);
    else
        heap_set(&loop->timers, &timer->node, deadline);
}

void loop_advance_timer(struct loop *loop, struct timer *timer, nanos deadline) {
    if (!heap_contains(&loop->timers, &timer->node) || deadline < timer->node.key)
        loop_set_timer(loop, timer, deadline);
}

/* Of all who post while the loop sleeps, only the first pays for the system call. */
static void wake(struct loop *loop) {
    if (loop->inbox.sleeping && atomic_exchange(&loop->inbox.sleeping, false))
        eventfd_write(loop->fds.wake, 1);
}

static int enqueue(struct loop *loop, struct task *task, bool may_refuse) {
    struct inbox *inbox = &loop->inbox;
    int result = 0;
    pthread_mutex_lock(&inbox->lock);
    if (may_refuse && (inbox->stopping || inbox->count >= loop->max_pending_tasks)) {
        counter_add(&inbox->refused, 1);
        result = inbox->stopping ? -ESHUTDOWN : -ENOBUFS;
    } else if (!task->queued) {
        task->queued = true;
        TAILQ_INSERT_TAIL(&inbox->tasks, task, link);
        inbox->count++;
    }
    pthread_mutex_unlock(&inbox->lock);
    wake(loop);
    return result;
}

int loop_offer(struct loop *loop, struct task *task) {
    return enqueue(loop, task, true);
}

void loop_post(struct loop *loop, struct task *task) {
    enqueue(loop, task, false);
}

/* Takes `task` off the queue, or the first one if `task` is NULL. */
static struct task *dequeue(struct inbox *inbox, struct task *task) {
    pthread_mutex_lock(&inbox->lock);
    if (!task)
        task = TAILQ_FIRST(&inbox->tasks);
    if (task && task->queued) {
        TAILQ_REMOVE(&inbox->tasks, task, link);
        task->queued = false;
        inbox->count--;
    }
    pthread_mutex_unlock(&inbox->lock);
    return task;
}

void loop_cancel(struct loop *loop, struct task *task) {
    assert(loop_is_mine(loop));
    dequeue(&loop->inbox, task);
}

void loop_defer(struct loop *loop, struct task *task) {
    assert(loop_is_mine(loop));
    if (task->queued)
        return;
    task->queued = true;
    TAILQ_INSERT_TAIL(&loop->deferred, task, link);
}

void loop_stop(struct loop *loop) {
    pthread_mutex_lock(&loop->inbox.lock);
    loop->inbox.stopping = true;
    pthread_mutex_unlock(&loop->inbox.lock);
    wake(loop);
}

static nanos next_deadline(const struct loop *loop) {
    return loop->timers.least ? loop->timers.least->key : NEVER;
}

/* In milliseconds, rounded up so that the timer is due when the loop wakes. */
static int sleep_time(struct loop *loop) {
    if (loop->io_pending || !TAILQ_EMPTY(&loop->deferred))
        return 0;
    /* Announce first, look second: a poster either sees the flag or is seen here. */
    loop->inbox.sleeping = true;
    if (loop->inbox.count > 0 || loop->inbox.stopping)
        return 0;
    const nanos deadline = next_deadline(loop);
    if (deadline == NEVER)
        return -1;
    return (int)MIN(howmany(MAX(deadline - loop->now, 0), MILLISECOND), INT_MAX);
}

/* Phase 2. Returns whether there was anything to do. */
static bool tell_watches(struct loop *loop, struct epoll_event *events, int count) {
    /* A callback may release a slot and take it again, so all are looked up first. */
    for (int i = 0; i < count; i++)
        events[i].data.ptr = watch_in(&loop->slots, events[i].data.u64);
    bool worked = false;
    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;
        if (watch && watch->ready) {
            watch->ready(watch, events[i].events);
            worked = true;
        }
    }
    return worked;
}

/* Phases 1 to 3. Returns whether there was anything to do. */
static bool run_io(struct loop *loop, bool may_sleep) {
    struct epoll_event events[MAX_EVENTS];
    const int timeout = may_sleep ? sleep_time(loop) : 0;
    const int count = epoll_wait(loop->fds.epoll, events, MAX_EVENTS, timeout);
    atomic_store_explicit(&loop->inbox.sleeping, false, memory_order_relaxed);
    loop->now = loop->clock();
    counter_set(&loop->turn_started, (uint64_t)loop->now);

    const bool was_pending = loop->io_pending;
    const bool worked = tell_watches(loop, events, count) || was_pending;
    loop->io_pending = loop->io_step && loop->io_step->run(loop->io_step);
    return worked;
}

/*
 * After SIGSTOP, a paused machine or a long turn, more is ready than one wait reports. epoll
 * reports the oldest first, so one event for each watch covers all that was ready at `loop->now`.
 */
static void run_all_ready_io(struct loop *loop) {
    struct epoll_event events[MAX_EVENTS];
    const size_t watches = loop->slots.count;
    int count = MAX_EVENTS;
    for (size_t seen = 0; count == MAX_EVENTS && seen <= watches; seen += MAX_EVENTS) {
        count = (int)TEMP_FAILURE_RETRY(epoll_wait(loop->fds.epoll, events, MAX_EVENTS, 0));
        if (tell_watches(loop, events, count) && loop->io_step)
            loop->io_pending = loop->io_step->run(loop->io_step);
    }
}

/* The clock is read only once in LOOP_MIN_TASKS steps, so that many always run. */
static bool is_over_budget(const struct loop *loop, size_t done, nanos until) {
    return done > 0 && done % LOOP_MIN_TASKS == 0 && loop->clock() >= until;
}

static void run_timers(struct loop *loop, nanos until) {
    for (size_t done = 0; next_deadline(loop) <= loop->now; done++) {
        if (is_over_budget(loop, done, until))
            return;
        struct timer *timer = container_of(loop->timers.least, struct timer, node);
        heap_remove(&loop->timers, &timer->node);
        timer->fire(timer);
    }
}

/* Tasks posted meanwhile wait for the next turn, so one that reposts itself yields to I/O. */
static void run_tasks(struct loop *loop, nanos until) {
    const size_t count = loop->inbox.count;
    for (size_t done = 0; done < count && !is_over_budget(loop, done, until); done++) {
        struct task *task = dequeue(&loop->inbox, NULL);
        if (task)
            task->run(task);
    }
}

/* Phase 4. Returns whether there was anything to do. */
static bool run_timers_and_tasks(struct loop *loop) {
    if (next_deadline(loop) > loop->now && loop->inbox.count == 0)
        return false;
    const nanos io_started = loop->now;
    loop->now = loop->clock();
    const nanos ratio = loop->io_ratio;
    const nanos budget = (loop->now - io_started) * (100 - ratio) / ratio;
    const nanos until = ratio == 100 ? NEVER : loop->now + budget;
    if (next_deadline(loop) <= loop->now)
        run_all_ready_io(loop);
    run_timers(loop, until);
    run_tasks(loop, until);
    return true;
}

static void run_deferred(struct loop *loop) {
    struct task *task;
    while ((task = TAILQ_FIRST(&loop->deferred))) {
        TAILQ_REMOVE(&loop->deferred, task, link);
        task->queued = false;
        task->run(task);
    }
}

static void count_turn(struct loop *loop, bool worked) {
    loop->now = loop->clock();
    const uint64_t duration = (uint64_t)loop->now - counter_get(&loop->turn_started);
    counter_set(&loop->turn_started, 0);
    counter_add(&loop->turns, 1);
    counter_add(&loop->empty_turns, !worked);
    counter_add(&loop->busy, duration);
    if (duration >= counter_get(&loop->longest_turn) ||
        loop->now - (nanos)counter_get(&loop->longest_turn_at) >= LAG_WINDOW) {
        counter_set(&loop->longest_turn, duration);
        counter_set(&loop->longest_turn_at, (uint64_t)loop->now);
    }
}

void loop_turn(struct loop *loop, bool may_sleep) {
    const bool did_io = run_io(loop, may_sleep);
    const bool did_tasks = run_timers_and_tasks(loop);
    run_deferred(loop);
    count_turn(loop, did_io || did_tasks);
}

void loop_run(struct loop *loop) {
    current = loop;
    loop->running = true;
    loop->now = loop->clock();
    while (!loop->inbox.stopping || loop->inbox.count > 0)
        loop_turn(loop, true);
    loop->running = false;
    current = NULL;
}
