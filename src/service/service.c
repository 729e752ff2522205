#include "service/service.h"

#include "base/memory.h"
#include "base/sink.h"
#include "handler/relay.h"
#include "service/proxy_loop.h"

/* Enough that a few names whose look-ups hang do not hold up the rest. */
#define RESOLVER_THREADS 8

/* One for a reload, and one so that a reload that hangs does not stop the log from rotating. */
#define FILE_THREADS 2

#define FLUSH_TIMEOUT SECOND

static struct service *service_of(struct pools *pools) {
    return container_of(pools, struct service, pools);
}

static void find_loops(struct pool *pool, struct member_list *members) {
    const struct snapshot *snapshot = service_of(pool->pools)->snapshot;
    if (snapshot)
        proxy_loops_mark_members(&snapshot->bindings, pool, members);
}

static void on_server_lost(struct pools *pools) {
    reconcile_start(service_of(pools));
}

static size_t probe_limit(struct pools *pools) {
    const struct service *service = service_of(pools);
    return descriptor_budget_probes(&service->budget, service->workers.limit.max,
                                    service_open_connections(service));
}

static void on_pool_resized(struct pools *pools) {
    if (service_of(pools)->snapshot)
        service_update_limit(service_of(pools));
}

static void resume_accepting(struct connection_limit *limit) {
    struct service *service = container_of(limit, struct service, workers.limit);
    for (size_t i = 0; i < service->boss_count; i++)
        loop_post(service->bosses[i].loop, &service->bosses[i].resume);
}

void service_init(struct service *service, struct loop *loop) {
    static const struct pool_hooks hooks = {find_loops, on_server_lost, probe_limit,
                                            on_pool_resized};
    *service = (struct service){
        .workers.limit.has_room = resume_accepting, .loop = loop, .started = clock_now()};
    pools_init(&service->pools, loop, &hooks);
    listeners_init(&service->listeners, loop);
    offload_init(&service->offload, loop);
    service->workers.offload = &service->offload;
    blocklist_init(&service->workers.blocklist, loop);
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

int service_start_threads(struct service *service, struct thread_counts counts,
                          const struct state_reader *reader, struct buffer *unused) {
    service->files = blocking_new("files", FILE_THREADS);
    service->pools.resolver = blocking_new("resolver", RESOLVER_THREADS);
    if (!service->files || !service->pools.resolver)
        return -ENOMEM;
    service->listeners.stats.worker_count = service->pools.worker_count = counts.workers;
    service->keeps_worker_loops = group_is_saved(reader, STATE_WORKER_LOOP, counts.workers);
    struct group *workers;
    return group_restore("boss", counts.bosses, reader, STATE_BOSS_LOOP, unused, &service->boss_group)
        ?: group_restore("worker", counts.workers, reader, STATE_WORKER_LOOP, unused, &workers)
        ?: workers_init(&service->workers, workers, descriptor_pipes_per_worker(counts.workers), relay_on_moved)
        ?: init_bosses(service)
        ?: group_start(workers)
        ?: group_start(service->boss_group);
}

void service_unpark(struct service *service) {
    group_unpark(service->workers.group);
    group_unpark(service->boss_group);
}

void service_close(struct service *service) {
    group_stop(service->boss_group);
    group_stop(service->workers.group);
    bindings_clear(&service->snapshot->bindings, &service->sockets);
    listen_sockets_put_prebound(&service->sockets);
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

void service_note_reload(struct service *service, const char *errors) {
    free(service->reload_error);
    service->reload_error = errors ? strdup(errors) : NULL;
    service->last_reload_failed = errors != NULL;
    if (service->reloaded)
        service->reloaded(service);
}

void service_update_limit(struct service *service) {
    const struct descriptor_uses uses = {.workers = service->workers.count,
                                         .bosses = group_size(service->boss_group),
                                         .sockets = service->snapshot->bindings.count,
                                         .checks = service->pools.checked_count,
                                         .has_pools = service->snapshot->pool_count > 0};
    service->budget = descriptor_budget(&uses);
    service->workers.limit.max =
        service_config(service)->max_connections ?: service->budget.connections;
    connection_limit_notify(&service->workers.limit);
}

const struct config *service_config(const struct service *service) {
    return service->snapshot->settings->globals;
}

size_t service_open_connections(const struct service *service) {
    return service->workers.limit.open;
}

void service_for_each_connection(struct service *service, struct connection_visit *visit) {
    workers_for_each_connection(&service->workers, visit, service->loop);
}

void service_flush_logs(const struct service *service) {
    const nanos deadline = clock_now() + FLUSH_TIMEOUT;
    if (service->access_sink)
        sink_flush(service->access_sink, deadline);
    if (log_sink())
        sink_flush(log_sink(), deadline);
}
