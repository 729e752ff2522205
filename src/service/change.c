#include "service/change.h"

#include <errno.h>

#include "base/sink.h"
#include "service/budget.h"
#include "service/claim.h"

static struct change *change_of(struct tour *tour) {
    return container_of(tour, struct change, tour);
}

static void send_round(struct change *change, const struct group *group,
                       bool (*visit)(struct tour *, size_t), void (*done)(struct tour *)) {
    change->tour = (struct tour){.visit = visit, .done = done};
    group_tour(group, &change->tour, change->service->loop);
}

static void end_change(struct tour *tour) {
    change_of(tour)->done(change_of(tour));
}

/* Row `boss_count` is the main loop's. */
static struct inlet *inlets_of(const struct plan *plan, size_t row) {
    return &plan->inlets[row * plan->entrances.count];
}

static void on_desk_clients(struct acceptor *acceptor) {
    const struct inlet *inlet = container_of(acceptor, struct inlet, acceptor);
    struct front_desk *desk = inlet->service->desk;
    desk->clients_waiting(desk, inlet->entrance->role, acceptor);
}

static void switch_desk(struct service *service, const struct plan *old, const struct plan *plan) {
    for (size_t i = 0; old && i < old->entrances.count; i++)
        if (inlets_of(old, service->boss_count)[i].entrance)
            acceptor_stop(&inlets_of(old, service->boss_count)[i].acceptor);
    for (size_t i = 0; i < plan->entrances.count; i++) {
        const struct entrance *entrance = &plan->entrances.items[i];
        struct inlet *inlet = &inlets_of(plan, service->boss_count)[i];
        if (entrance->role == ENTRANCE_LISTENER || !entrance->binding)
            continue;
        *inlet = (struct inlet){
            .acceptor = {.ready = on_desk_clients,
                         .loop = service->loop,
                         .fd = entrance->binding->fd},
            .entrance = entrance,
            .service = service,
        };
        acceptor_start(&inlet->acceptor);
    }
}

static void end_publishing(struct tour *tour) {
    struct change *change = change_of(tour);
    switch_desk(change->service, change->old, change->plan);
    plan_free(&change->old);
    change->done(change);
}

static bool tune_worker(struct tour *tour, size_t index) {
    const struct change *change = change_of(tour);
    struct worker *worker = &change->service->workers.each[index];
    const struct tuning_config *tuning = &change->plan->snapshot->config->tuning;
    loop_tune(worker->loop, tuning->io_ratio, tuning->max_pending_tasks);
    pump_tune(&worker->pump, tuning);
    return true;
}

static void tune_workers(struct tour *tour) {
    send_round(change_of(tour), change_of(tour)->service->workers.group, tune_worker,
               end_publishing);
}

static bool switch_boss(struct tour *tour, size_t index) {
    const struct plan *plan = change_of(tour)->plan;
    const struct tuning_config *tuning = &plan->snapshot->config->tuning;
    struct boss *boss = &plan->service->bosses[index];
    loop_tune(boss->loop, tuning->io_ratio, tuning->max_pending_tasks);
    boss->accepts_per_turn = tuning->reads_per_turn;
    boss_switch(boss, &plan->entrances, inlets_of(plan, index));
    return true;
}

static void set_connection_limit(struct service *service, const struct plan *plan) {
    const struct config *config = plan->snapshot->config;
    const size_t fit = budget_connections(config, service->workers.count, plan->entrances.count);
    if (config->max_connections > fit)
        log_warning("max_connections is %u, but the descriptor limit has room for only %zu",
                    config->max_connections, fit);
    service->workers.gate.limit = config->max_connections > 0 ? config->max_connections : fit;
}

/* A level set through the control socket stands until the file's own changes. */
static void set_logs(struct service *service, struct plan *plan) {
    const struct log_config *log = &plan->snapshot->config->log;
    const struct snapshot *before = TAILQ_FIRST(&service->snapshots);
    if (!before || before->config->log.level != log->level)
        log_set_level(log->level);
    log_set_format(log->format);
    if (plan->access_log_fd >= 0 && sink_redirect(service->access_sink, plan->access_log_fd) < 0)
        log_warning("cannot switch the access log to %s: %s", log->access, strerror(errno));
    fd_close(&plan->access_log_fd);
    service->workers.access_log = log->access ? service->access_sink : NULL;
}

void service_publish(struct service *service, struct plan *plan, struct change *change) {
    *change = (struct change){
        .done = change->done, .service = service, .plan = plan, .old = service->plan};
    service->plan = plan;
    set_logs(service, plan);
    set_connection_limit(service, plan);
    snapshot_publish(plan->snapshot);
    if (!service->pools.running)
        pools_start(&service->pools);
    review_start(service);
    claim_activate(&plan->entrances);
    send_round(change, service_accepting_group(service), switch_boss, tune_workers);
}

static bool pause_boss(struct tour *tour, size_t index) {
    boss_set_paused(&change_of(tour)->service->bosses[index], change_of(tour)->paused);
    return true;
}

void service_set_paused(struct service *service, bool paused, struct change *change) {
    change->service = service;
    change->paused = paused;
    send_round(change, service_accepting_group(service), pause_boss, end_change);
}

static bool close_boss(struct tour *tour, size_t index) {
    boss_switch(&change_of(tour)->service->bosses[index], NULL, NULL);
    return true;
}

static void close_sockets(struct tour *tour) {
    struct service *service = change_of(tour)->service;
    entrances_close(&service->plan->entrances, &service->bindings, ENTRANCE_LISTENER);
    end_change(tour);
}

void service_close_listeners(struct service *service, struct change *change) {
    change->service = service;
    send_round(change, service_accepting_group(service), close_boss, close_sockets);
}
