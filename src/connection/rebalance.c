#include "connection/rebalance.h"

#include "connection/pipeline.h"
#include "connection/worker.h"

/* A worker that is less busy than this keeps its connections. */
#define MIN_BUSY_PERMILLE 125

/* How long a gap must last. The first interval finds it, and the others measure the connections. */
#define UNEVEN_INTERVALS 3

/* In intervals. Each move doubles the pause after it, until there is none for the longest pause. */
#define MIN_BACKOFF 2
#define MAX_BACKOFF 128

/* Work is in bytes read or written. Serving a flow at all takes about as long as splicing these. */
#define WORK_PER_SERVE (96 * KIB)

static struct candidate *slot_of(struct rebalancer *rebalancer,
                                 const struct connection *connection) {
    return &rebalancer->candidates[connection->id % REBALANCE_CANDIDATES];
}

void rebalancer_forget(struct rebalancer *rebalancer, const struct connection *connection) {
    if (rebalancer->uneven_intervals > 0 &&
        slot_of(rebalancer, connection)->connection == connection)
        *slot_of(rebalancer, connection) = (struct candidate){0};
}

static int by_most_work(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    return (a->work < b->work) - (a->work > b->work);
}

size_t rebalancer_choose(const struct rebalancer *rebalancer, unsigned other_busy,
                         struct connection *chosen[static REBALANCE_CANDIDATES]) {
    struct candidate candidates[REBALANCE_CANDIDATES];
    memcpy(candidates, rebalancer->candidates, sizeof candidates);
    qsort(candidates, REBALANCE_CANDIDATES, sizeof *candidates, by_most_work);
    const uint64_t total_work = rebalancer->total_work;
    double gap = (double)total_work * (1 - (double)other_busy / rebalancer->busy_permille);
    uint64_t chosen_work = 0;
    size_t chosen_count = 0;
    for (size_t i = 0; i < REBALANCE_CANDIDATES && candidates[i].connection; i++) {
        /* One that is nearly as large as the gap would only make the other worker the busy one. */
        const double work = (double)candidates[i].work;
        if (work > gap * 2 / 3)
            continue;
        gap -= 2 * work;
        chosen_work += candidates[i].work;
        chosen[chosen_count++] = candidates[i].connection;
    }
    return chosen_work >= total_work / 100 ? chosen_count : 0;
}

/* A worker without traffic stops measuring, and so does one that is stuck in a turn. */
static unsigned busy_permille_of(const struct worker *worker, nanos now, nanos interval) {
    if (now - worker->rebalancer.measured_at < 2 * interval)
        return worker->rebalancer.busy_permille;
    return loop_stats(worker->loop).present_turn > interval ? 1000 : 0;
}

/* The least busy worker that may take connections, if it is at most half as `busy`. */
static struct worker *find_idle_worker(const struct worker *worker, unsigned busy,
                                       unsigned *other_busy) {
    const nanos now = worker_now(worker);
    struct worker *idlest = NULL;
    *other_busy = busy / 2 + 1;
    for (size_t i = 0; i < worker->workers->count; i++) {
        struct worker *other = &worker->workers->each[i];
        if (other == worker || now < other->rebalancer.backoff_until)
            continue;
        const unsigned its_busy = busy_permille_of(other, now, worker->rebalancer.interval);
        if (its_busy < *other_busy) {
            idlest = other;
            *other_busy = its_busy;
        }
    }
    return idlest;
}

static void back_off(struct rebalancer *rebalancer, nanos now, nanos interval) {
    const nanos longest = MAX_BACKOFF * interval;
    const nanos doubled = now - rebalancer->backoff_until < longest ? 2 * rebalancer->backoff : 0;
    rebalancer->backoff = MIN(MAX(doubled, MIN_BACKOFF * interval), longest);
    rebalancer->backoff_until = now + rebalancer->backoff;
}

/* Moves that are held up, as by a visit, are tried again after the next interval. */
static void even_out(struct worker *worker, struct worker *other, unsigned other_busy) {
    struct rebalancer *rebalancer = &worker->rebalancer;
    struct connection *chosen[REBALANCE_CANDIDATES];
    const size_t count = rebalancer_choose(rebalancer, other_busy, chosen);
    if (count > 0) {
        if (worker_move_connections(other, chosen, count) == 0)
            return;
        back_off(rebalancer, worker_now(worker), rebalancer->interval);
        back_off(&other->rebalancer, worker_now(worker), rebalancer->interval);
    }
    rebalancer->uneven_intervals = 0;
}

static void end_interval(struct task *task) {
    struct worker *worker = container_of(task, struct worker, rebalancer.end_interval);
    struct rebalancer *rebalancer = &worker->rebalancer;
    const struct loop_stats stats = loop_stats(worker->loop);
    const nanos now = loop_clock(worker->loop), busy_total = stats.busy + stats.present_turn;
    const unsigned busy = (unsigned)((busy_total - rebalancer->busy_before) /
                                     howmany(now - rebalancer->interval_started, 1000));
    rebalancer->busy_before = busy_total;
    rebalancer->busy_permille = busy;
    rebalancer->measured_at = rebalancer->interval_started = now;

    unsigned other_busy = 0;
    const bool may_give =
        rebalancer->interval > 0 && busy >= MIN_BUSY_PERMILLE && now >= rebalancer->backoff_until;
    struct worker *other = may_give ? find_idle_worker(worker, busy, &other_busy) : NULL;
    if (!other) {
        rebalancer->uneven_intervals = 0;
    } else if (++rebalancer->uneven_intervals == 1) {
        memset(rebalancer->candidates, 0, sizeof rebalancer->candidates);
        rebalancer->total_work = 0;
    } else if (rebalancer->uneven_intervals >= UNEVEN_INTERVALS) {
        even_out(worker, other, other_busy);
    }
}

/* A connection that has only just opened is likely to close as soon, so it is no candidate. */
static void add_work(struct rebalancer *rebalancer, const struct pump_result *result) {
    struct connection *connection = container_of(flow_duplex(result->flow), struct connection, io);
    struct candidate *slot = slot_of(rebalancer, connection);
    const uint64_t work = WORK_PER_SERVE + result->read + result->written;
    rebalancer->total_work += work;
    if (!slot->connection && connection->started < rebalancer->interval_started &&
        pipeline_can_move(connection))
        slot->connection = connection;
    if (slot->connection == connection)
        slot->work += work;
}

void rebalancer_observe(struct rebalancer *rebalancer, const struct pump_result *results,
                        size_t count) {
    const struct worker *worker = container_of(rebalancer, struct worker, rebalancer);
    if (rebalancer->interval == 0)
        return;
    for (size_t i = 0; rebalancer->uneven_intervals > 0 && i < count; i++)
        add_work(rebalancer, &results[i]);
    if (worker_now(worker) - rebalancer->interval_started >= rebalancer->interval) {
        rebalancer->end_interval.run = end_interval;
        loop_defer(worker->loop, &rebalancer->end_interval);
    }
}
