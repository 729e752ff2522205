#include "service/publish.h"

#include "base/sink.h"
#include "listen/bind.h"

static struct change *change_of(struct loop_visit *visit) {
    return container_of(visit, struct change, visit);
}

static void for_each_loop(struct change *change, const struct group *group,
                          bool (*each)(struct loop_visit *, size_t),
                          void (*done)(struct loop_visit *)) {
    change->visit = (struct loop_visit){.each = each, .done = done};
    group_for_each_loop(group, &change->visit, change->service->loop);
}

static void end_change(struct loop_visit *visit) {
    change_of(visit)->done(change_of(visit));
}

static void on_admin_clients(struct acceptor *acceptor) {
    const struct admin_acceptor *admin = container_of(acceptor, struct admin_acceptor, acceptor);
    admin->admin->accept(admin->admin, admin->role, acceptor);
}

static void switch_admin_acceptors(struct loop_visit *visit) {
    struct change *change = change_of(visit);
    const struct service *service = change->service;
    struct snapshot *snapshot = service->snapshot;
    for (size_t i = 0; change->old && i < change->old->admin_count; i++)
        acceptor_stop(&change->old->admin_acceptors[i].acceptor);
    for (size_t i = 0; i < snapshot->bindings.count; i++) {
        const struct binding *binding = &snapshot->bindings.items[i];
        if (binding->role == ROLE_LISTENER || !binding->socket)
            continue;
        struct admin_acceptor *admin = &snapshot->admin_acceptors[snapshot->admin_count++];
        *admin = (struct admin_acceptor){
            .acceptor = {.ready = on_admin_clients,
                         .loop = service->loop,
                         .fd = binding->socket->fd},
            .role = binding->role,
            .admin = service->admin,
        };
        acceptor_start(&admin->acceptor);
        if (admin->role == ROLE_METRICS)
            service->admin->start_metrics(service->admin);
    }
    snapshot_free(&change->old);
    end_change(visit);
}

static bool tune_worker(struct loop_visit *visit, size_t index) {
    const struct service *service = change_of(visit)->service;
    worker_tune(&service->workers.each[index], &service_config(service)->tuning);
    return true;
}

static void tune_workers(struct loop_visit *visit) {
    struct change *change = change_of(visit);
    for_each_loop(change, change->service->workers.group, tune_worker, switch_admin_acceptors);
}

static bool switch_boss(struct loop_visit *visit, size_t index) {
    const struct service *service = change_of(visit)->service;
    const struct snapshot *snapshot = service->snapshot;
    const struct tuning_config *tuning = &service_config(service)->tuning;
    struct boss *boss = &service->bosses[index];
    loop_tune(boss->loop, tuning->io_ratio, tuning->max_pending_tasks);
    boss->accepts_per_turn = tuning->reads_per_turn;
    boss_switch(boss, &snapshot->bindings,
                &snapshot->boss_acceptors[index * snapshot->bindings.count]);
    return true;
}

/* A level set through the control socket stands until the file's own changes. */
static void set_logs(struct service *service, const struct snapshot *old) {
    const struct snapshot *snapshot = service->snapshot;
    const struct log_config *log = &service_config(service)->log;
    if (old && old->settings->globals->log.level != log->level)
        log_set_level(log->level);
    log_set_format(log->format);
    const int result = snapshot->access_log_fd < 0
                           ? 0
                           : sink_redirect(service->access_sink, snapshot->access_log_fd);
    if (result < 0)
        log_warning("cannot switch the access log to %s: %s", log->access, strerror(-result));
    service->workers.access_log = log->access ? service->access_sink : NULL;
}

static void replace_listeners_and_pools(struct service *service, const struct snapshot *old) {
    const struct snapshot *snapshot = service->snapshot;
    for (size_t i = 0; old && i < old->listener_count; i++)
        old->listeners[i]->terms->stats->listener = NULL;
    service->listeners.generation++;
    for (size_t i = 0; i < snapshot->listener_count; i++)
        listener_publish(snapshot->listeners[i]);

    for (size_t i = 0; old && i < old->pool_count; i++)
        old->pools[i]->is_removed = true;
    for (size_t i = 0; i < snapshot->pool_count; i++) {
        snapshot->pools[i]->is_removed = false;
        if (snapshot->pools[i]->staged)
            pool_commit(snapshot->pools[i]);
    }
}

static void configure_offload(struct service *service) {
    const struct snapshot *snapshot = service->snapshot;
    bool is_wanted = false;
    for (size_t i = 0; i < snapshot->listener_count; i++)
        is_wanted |= snapshot->listeners[i]->terms->offloads;
    offload_configure(&service->offload, is_wanted,
                      service_config(service)->tuning.offload_connections);
}

void service_publish(struct service *service, struct snapshot *snapshot, struct change *change) {
    *change = (struct change){.done = change->done, .service = service, .old = service->snapshot};
    service->snapshot = snapshot;
    set_logs(service, change->old);
    replace_listeners_and_pools(service, change->old);
    service_update_limit(service);
    configure_offload(service);
    if (!service->pools.running)
        pools_start(&service->pools);
    reconcile_start(service);
    renewal_schedule(service);
    if (snapshot->source) { /* the sockets of a restored one are as they should be */
        if (snapshot->source->max_connections > service->budget.connections)
            log_warning("max_connections is %u, but the descriptor limit has room for only %zu",
                        snapshot->source->max_connections, service->budget.connections);
        bind_activate(&snapshot->bindings, &service->sockets);
    }
    snapshot_drop_source(snapshot);
    for_each_loop(change, service_accepting_group(service), switch_boss, tune_workers);
}

static bool pause_boss(struct loop_visit *visit, size_t index) {
    const struct change *change = change_of(visit);
    boss_set_paused(&change->service->bosses[index], change->paused);
    return true;
}

void service_set_paused(struct service *service, bool paused, struct change *change) {
    change->service = service;
    change->paused = paused;
    for_each_loop(change, service_accepting_group(service), pause_boss, end_change);
}

static bool close_boss(struct loop_visit *visit, size_t index) {
    boss_switch(&change_of(visit)->service->bosses[index], NULL, NULL);
    return true;
}

static void close_sockets(struct loop_visit *visit) {
    struct service *service = change_of(visit)->service;
    bindings_close_listeners(&service->snapshot->bindings, &service->sockets);
    end_change(visit);
}

void service_close_listeners(struct service *service, struct change *change) {
    change->service = service;
    for_each_loop(change, service_accepting_group(service), close_boss, close_sockets);
}
