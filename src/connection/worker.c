#include "connection/worker.h"

#include <errno.h>

#include "base/memory.h"

#define SWEEP_STEP 32

static void free_closed(struct task *task) {
    struct worker *worker = container_of(task, struct worker, free_closed);
    for (struct connection *connection = LIST_FIRST(&worker->closed), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        connection_free(connection);
    }
    LIST_INIT(&worker->closed);
}

int workers_init(struct workers *workers, size_t count, size_t pipes_each, struct loop *home) {
    blocklist_init(&workers->blocklist, home);
    workers->count = count;
    workers->group = group_new("worker", count);
    if (!workers->group)
        return -errno;
    workers->each = alloc_isolated(count * sizeof workers->each[0]);
    if (!workers->each)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        struct worker *worker = &workers->each[i];
        worker->loop = group_loop(workers->group, i);
        worker->workers = workers;
        worker->index = i;
        worker->free_closed.run = free_closed;
        stock_init(&worker->stock, worker->loop, pipes_each);
        if (pump_init(&worker->pump, worker->loop, &worker->stock) < 0)
            return -ENOMEM;
    }
    return 0;
}

struct worker *workers_choose(struct workers *workers, struct worker *preferred) {
    struct worker *best = preferred ? preferred : &workers->each[0];
    size_t least = best->load;
    for (size_t i = 0; i < workers->count && least > 0; i++) {
        const size_t load = workers->each[i].load;
        if (load < least) {
            best = &workers->each[i];
            least = load;
        }
    }
    return best;
}

uint64_t workers_count(const struct workers *workers, enum pump_counter id) {
    uint64_t sum = 0;
    for (size_t i = 0; i < workers->count; i++)
        sum += counter_get(&workers->each[i].pump.counts[id]);
    return sum;
}

void worker_take_on(struct worker *worker, const struct listener *listener) {
    worker->load++;
    lease_hold(listener->lease);
}

void worker_give_back(struct worker *worker, const struct listener *listener) {
    worker->load--;
    lease_release(listener->lease);
    gate_leave(&worker->workers->gate);
}

void worker_add(struct worker *worker, struct connection *connection) {
    LIST_INSERT_HEAD(&worker->connections, connection, link);
}

void worker_remove(struct worker *worker, struct connection *connection) {
    struct sweep *sweep;
    LIST_FOREACH (sweep, &worker->sweeps, link)
        if (sweep->next == connection)
            sweep->next = LIST_NEXT(connection, link);
    LIST_REMOVE(connection, link);
    LIST_INSERT_HEAD(&worker->closed, connection, link);
    loop_defer(worker->loop, &worker->free_closed);
}

static bool sweep_some(struct tour *tour, size_t index) {
    struct sweep *sweep = container_of(tour, struct sweep, tour);
    struct worker *worker = &sweep->workers->each[index];
    if (!sweep->is_under_way) {
        sweep->next = LIST_FIRST(&worker->connections);
        LIST_INSERT_HEAD(&worker->sweeps, sweep, link);
    }
    for (size_t i = 0; i < SWEEP_STEP && sweep->next; i++) {
        struct connection *connection = sweep->next;
        sweep->next = LIST_NEXT(connection, link);
        sweep->visit(sweep, connection);
    }
    sweep->is_under_way = sweep->next != NULL;
    if (!sweep->is_under_way)
        LIST_REMOVE(sweep, link);
    return !sweep->is_under_way;
}

static void end_sweep(struct tour *tour) {
    struct sweep *sweep = container_of(tour, struct sweep, tour);
    sweep->done(sweep);
}

void workers_sweep(struct workers *workers, struct sweep *sweep, struct loop *home) {
    sweep->workers = workers;
    sweep->is_under_way = false;
    sweep->tour = (struct tour){.visit = sweep_some, .done = end_sweep};
    group_tour(workers->group, &sweep->tour, home);
}
