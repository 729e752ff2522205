#include "connection/worker.h"

#include <errno.h>

#include "base/memory.h"
#include "connection/trace.h"

#define VISITS_PER_TURN 32

/* A worker is clearly busier than another with this many more connections, plus an eighth. */
#define CLEARLY_MORE 8

static void free_closed(struct task *task) {
    struct worker *worker = container_of(task, struct worker, free_closed);
    for (struct connection *connection = LIST_FIRST(&worker->closed), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        connection_free(connection);
    }
    LIST_INIT(&worker->closed);
}

static void observe_and_report(const struct pump_result *results, size_t count) {
    if (count == 0)
        return;
    struct worker *worker = container_of(flow_duplex(results->flow), struct connection, io)->worker;
    sampler_observe(&worker->sampler, results, count);
    rebalancer_observe(&worker->rebalancer, results, count);
    worker->workers->report(results, count);
    for (size_t i = 0; worker->workers->tracer && i < count; i++)
        trace_note(container_of(flow_duplex(results[i].flow), struct connection, io), TRACE_TRAFFIC,
                   NULL);
}

int workers_init(struct workers *workers, struct group *group, size_t pipes_each,
                 pump_report *report) {
    const size_t count = workers->count = group_size(group);
    workers->group = group;
    workers->report = report;
    pthread_mutex_init(&workers->move_lock, NULL);
    workers->each = alloc_isolated(count * sizeof workers->each[0]);
    if (!workers->each)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        struct worker *worker = &workers->each[i];
        worker->loop = group_loop(workers->group, i);
        worker->workers = workers;
        worker->index = i;
        worker->free_closed.run = free_closed;
        worker->take_arrivals.run = worker_take_arrivals;
        buffer_pool_init(&worker->buffers, worker->loop, pipes_each);
        for (enum side side = CLIENT; side <= SERVER; side++)
            handshake_queue_init(&worker->handshakes[side], &worker->buffers);
        if (pump_init(&worker->pump, &worker->buffers, observe_and_report) < 0)
            return -ENOMEM;
    }
    return 0;
}

void worker_tune(struct worker *worker, const struct tuning_config *tuning) {
    loop_tune(worker->loop, tuning->io_ratio, tuning->max_pending_tasks);
    pump_tune(&worker->pump, tuning);
    worker->rebalancer.interval = worker->workers->count > 1 ? tuning->rebalance_interval : 0;
}

void workers_park(struct workers *workers) {
    workers_hold_moves(workers);
    group_park(workers->group);
}

void workers_unpark(struct workers *workers) {
    group_unpark(workers->group);
    workers_allow_moves(workers);
}

struct worker *workers_choose(struct workers *workers, struct worker *own, const size_t *unsent) {
    const size_t own_load = own ? own->load : SIZE_MAX;
    if (own_load < CLEARLY_MORE)
        return own;
    struct worker *best = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < workers->count && least > 0; i++) {
        const size_t load = workers->each[i].load + unsent[i];
        if (load < least) {
            best = &workers->each[i];
            least = load;
        }
    }
    return own_load < least + least / 8 + CLEARLY_MORE ? own : best;
}

uint64_t workers_count(const struct workers *workers, enum pump_counter id) {
    uint64_t sum = 0;
    for (size_t i = 0; i < workers->count; i++)
        sum += counter_get(&workers->each[i].pump.counts[id]);
    return sum;
}

void worker_assign(struct worker *worker, struct listener *listener, size_t count) {
    worker->load += count;
    listener->reference.count += count;
}

void worker_unassign(struct worker *worker) {
    worker->load--;
    connection_limit_release(&worker->workers->limit);
}

void worker_add(struct worker *worker, struct connection *connection) {
    LIST_INSERT_HEAD(&worker->connections, connection, link);
}

void worker_remove(struct worker *worker, struct connection *connection) {
    struct connection_visit *visit;
    LIST_FOREACH (visit, &worker->visits, link)
        if (visit->next == connection)
            visit->next = LIST_NEXT(connection, link);
    rebalancer_forget(&worker->rebalancer, connection);
    LIST_REMOVE(connection, link);
    LIST_INSERT_HEAD(&worker->closed, connection, link);
    loop_defer(worker->loop, &worker->free_closed);
}

static bool visit_some(struct loop_visit *loops, size_t index) {
    struct connection_visit *visit = container_of(loops, struct connection_visit, loops);
    struct worker *worker = &visit->workers->each[index];
    if (!visit->is_under_way) {
        visit->next = LIST_FIRST(&worker->connections);
        LIST_INSERT_HEAD(&worker->visits, visit, link);
        if (visit->each_worker)
            visit->each_worker(visit, worker);
    }
    for (size_t i = 0; i < (visit->per_turn ?: VISITS_PER_TURN) && visit->next; i++) {
        struct connection *connection = visit->next;
        visit->next = LIST_NEXT(connection, link);
        visit->each(visit, connection);
    }
    visit->is_under_way = visit->next != NULL;
    if (!visit->is_under_way)
        LIST_REMOVE(visit, link);
    return !visit->is_under_way;
}

static void end_visit(struct loop_visit *loops) {
    struct connection_visit *visit = container_of(loops, struct connection_visit, loops);
    workers_allow_moves(visit->workers);
    visit->done(visit);
}

void workers_for_each_connection(struct workers *workers, struct connection_visit *visit,
                                 struct loop *caller) {
    visit->workers = workers;
    visit->is_under_way = false;
    visit->loops = (struct loop_visit){.each = visit_some, .done = end_visit};
    workers_hold_moves(workers);
    group_for_each_loop(workers->group, &visit->loops, caller);
}
