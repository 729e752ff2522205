#include "service/service.h"

#include <errno.h>

#include "base/memory.h"
#include "service/budget.h"
#include "service/cycles.h"

/* Enough that a few names whose look-ups hang do not hold up the rest. */
#define RESOLVER_THREADS 8

/* One for a reload, and one so that a reload that hangs does not stop the log from rotating. */
#define FILE_THREADS 2

static void find_loops(struct pools *pools, struct pool *pool) {
    const struct service *service = container_of(pools, struct service, pools);
    if (service->plan)
        cycles_mark(&service->plan->entrances, &pool, 1);
}

static void on_server_lost(struct pools *pools) {
    review_start(container_of(pools, struct service, pools));
}

static void on_gate_reopened(struct gate *gate) {
    struct service *service = container_of(gate, struct service, workers.gate);
    for (size_t i = 0; i < service->boss_count; i++)
        loop_post(service->bosses[i].loop, &service->bosses[i].resume);
}

void service_init(struct service *service, struct loop *loop) {
    *service = (struct service){
        .workers.gate.reopened = on_gate_reopened,
        .loop = loop,
        .pools = {.loop = loop, .find_loops = find_loops, .server_lost = on_server_lost},
        .started = clock_now(),
    };
    TAILQ_INIT(&service->snapshots);
    TAILQ_INIT(&service->operations);
}

const struct group *service_accepting_group(const struct service *service) {
    return group_size(service->boss_group) > 0 ? service->boss_group : service->workers.group;
}

static int init_bosses(struct service *service) {
    const struct group *group = service_accepting_group(service);
    service->bosses = alloc_isolated(group_size(group) * sizeof service->bosses[0]);
    if (!service->bosses)
        return -ENOMEM;
    service->boss_count = group_size(group);
    for (size_t i = 0; i < service->boss_count; i++) {
        struct worker *own = group == service->workers.group ? &service->workers.each[i] : NULL;
        if (boss_init(&service->bosses[i], group_loop(group, i), &service->workers, own) < 0)
            return -ENOMEM;
    }
    return 0;
}

int service_start_threads(struct service *service, const struct threads_config *threads) {
    const size_t count = budget_workers(threads);
    service->files = blocking_new("files", FILE_THREADS);
    service->pools.resolver = blocking_new("resolver", RESOLVER_THREADS);
    service->boss_group = group_new("boss", threads->boss);
    if (!service->files || !service->pools.resolver || !service->boss_group)
        return -errno;
    int result =
        workers_init(&service->workers, count, budget_pipes_per_worker(count), service->loop);
    if (result == 0)
        result = init_bosses(service);
    if (result == 0)
        result = group_start(service->workers.group);
    return result < 0 ? result : group_start(service->boss_group);
}

void service_stop_threads(struct service *service) {
    group_stop(service->boss_group);
    group_stop(service->workers.group);
}

const struct config *service_config(const struct service *service) {
    return service->plan->snapshot->config;
}

void service_queue_operation(struct service *service, struct operation *operation) {
    TAILQ_INSERT_TAIL(&service->operations, operation, link);
    if (TAILQ_FIRST(&service->operations) == operation)
        operation->start(operation);
    else
        log_info("waiting for the reload or upgrade that is under way");
}

void service_end_operation(struct service *service) {
    struct operation *ended = TAILQ_FIRST(&service->operations);
    TAILQ_REMOVE(&service->operations, ended, link);
    struct operation *next = TAILQ_FIRST(&service->operations);
    if (next)
        next->start(next);
}

struct totals service_each_listener(struct service *service, listener_visitor *visit,
                                    void *context) {
    struct totals sum = service->retired;
    const uint64_t mark = ++service->last_account_mark;
    const struct snapshot *snapshot;
    TAILQ_FOREACH (snapshot, &service->snapshots, link) {
        for (size_t i = 0; i < snapshot->config->listener_count; i++) {
            const struct listener *listener = &snapshot->listeners[i];
            if (listener->account->mark == mark)
                continue;
            listener->account->mark = mark;
            const struct totals totals = account_totals(listener->account);
            totals_add(&sum, &totals);
            if (snapshot == TAILQ_FIRST(&service->snapshots) || totals_active(&totals) > 0)
                visit(listener, &totals, context);
        }
    }
    return sum;
}
