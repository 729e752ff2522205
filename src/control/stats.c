/* Every read of the running service for `stats`, `servers` and the metrics is in this file. */
#include "control/stats.h"

#include <errno.h>

#include "base/sink.h"
#include "pool/lookup.h"
#include "service/service.h"

void stats_free(struct stats *stats) {
    void **allocations = (void **)stats->allocations.data;
    for (size_t i = 0; i < stats->allocations.length / sizeof *allocations; i++)
        free(allocations[i]);
    buffer_free(&stats->allocations);
    buffer_free(&stats->listeners);
    buffer_free(&stats->loops);
    buffer_free(&stats->servers);
}

/* Leaves `memory` to stats_free(). Running out returns NULL and fails `allocations`. */
static void *own(struct stats *stats, void *memory) {
    stats->allocations.failed |= !memory;
    buffer_append(&stats->allocations, &memory, sizeof memory);
    if (!stats->allocations.failed)
        return memory;
    free(memory);
    return NULL;
}

static const char *copy_text(struct stats *stats, const char *text) {
    return text ? own(stats, strdup(text)) : NULL;
}

struct listener_walk {
    struct stats *stats;
    const struct entrances *entrances;
    size_t next_entrance;
};

/* Listeners come in the order of their entrances, and then those that have none left. */
static void add_listener(const struct listener *listener, const struct totals *totals,
                         void *context) {
    struct listener_walk *walk = context;
    struct stats *stats = walk->stats;
    const struct entrance *entrances = walk->entrances->items;
    const size_t first = walk->next_entrance;
    size_t end = first;
    while (end < walk->entrances->count && entrances[end].listener == listener &&
           !entrances[end].is_hidden)
        end++;
    walk->next_entrance = end;

    const struct listener_stats row = {
        .name = copy_text(stats, listener->config->name),
        .mode = listener->config->mode == MODE_ECHO ? "echo" : "proxy",
        .addresses = own(stats, calloc(end - first + 1, sizeof *row.addresses)),
        .active = totals_active(totals),
        .counters = *totals,
    };
    char text[ADDRESS_TEXT_MAX];
    for (size_t i = first, count = 0; row.addresses && i < end; i++)
        if (entrances[i].binding)
            row.addresses[count++] = copy_text(stats, listen_format(&entrances[i].at, text));
    buffer_append(&stats->listeners, &row, sizeof row);
}

static void add_loop(struct stats *stats, const struct loop *loop, const char *role,
                     size_t active) {
    const struct loop_stats counts = loop_stats(loop);
    const struct event_loop_stats row = {
        .name = copy_text(stats, loop_name(loop)),
        .role = role,
        .active = active,
        .busy_seconds = counts.busy,
        .lag_seconds = counts.lag,
        .turns = counts.turns,
        .empty_turns = counts.empty_turns,
        .tasks_refused = counts.tasks_refused,
    };
    buffer_append(&stats->loops, &row, sizeof row);
}

static void add_server(struct stats *stats, struct server *server, const struct selector *selector,
                       nanos now) {
    if (selector ? !server_matches(server, selector) : server_is_forgotten(server))
        return;
    const struct server_counts counts = server_counts(server);
    const char *state = server_state_name(server);
    const struct server_stats row = {
        .pool = copy_text(stats, server->pool->name),
        .address = copy_text(stats, server->label),
        .name = copy_text(stats, server->lookup ? server->lookup->label : NULL),
        .state = state,
        .in_service = strcmp(state, "up") == 0 && !server_is_removed(server),
        .state_seconds = now - server->changed_at,
        .weight = server->weight,
        .backup = server->backup,
        .removed = server_is_removed(server),
        .active = counts.active,
        .max_connections = server->max_connections,
        .connections = counts.connections,
        .failures = counts.failures,
        .last_check = server->looping         ? "it leads back to this proxy, in a loop"
                      : server->last_check[0] ? copy_text(stats, server->last_check)
                                              : NULL,
    };
    buffer_append(&stats->servers, &row, sizeof row);
}

int stats_gather_servers(struct stats *stats, const struct service *service,
                         const struct selector *selector) {
    const nanos now = loop_now(service->loop);
    hash_for_each (pool, service->pools.by_name) {
        for (size_t i = 0; i < pool->roster->count; i++)
            add_server(stats, pool->roster->members[i].server, selector, now);
        hash_for_each (server, pool->servers)
            if (!server->listed)
                add_server(stats, server, selector, now);
    }
    return stats->servers.failed || stats->allocations.failed ? -ENOMEM : 0;
}

int stats_gather(struct stats *stats, struct service *service) {
    const struct workers *workers = &service->workers;
    *stats = (struct stats){
        .version = PACKAGE_VERSION,
        .pid = (uint64_t)getpid(),
        .uptime_seconds = loop_now(service->loop) - service->started,
        .stopping = service->is_stopping,
        .max_connections = workers->gate.limit,
        .io = {.io_uring = true,
               .splice = service_config(service)->tuning.splice != FEATURE_OFF,
               .batched_calls = workers_count(workers, PUMP_BATCHED_CALLS),
               .plain_calls = workers_count(workers, PUMP_PLAIN_CALLS),
               .copied_bytes = workers_count(workers, PUMP_COPIED_BYTES),
               .spliced_bytes = workers_count(workers, PUMP_SPLICED_BYTES)},
        .log = {.dropped = sink_dropped(log_sink()),
                .access_dropped = service->access_sink ? sink_dropped(service->access_sink) : 0},
        .reloads = service->reloads,
        .upgrades = service->upgrades,
        .last_reload.ok = !service->last_reload_failed,
    };
    stats->last_reload.error = copy_text(stats, service->reload_error);
    const struct snapshot *snapshot;
    TAILQ_FOREACH (snapshot, &service->snapshots, link)
        stats->snapshots++;

    struct listener_walk walk = {.stats = stats, .entrances = &service->plan->entrances};
    stats->totals.counters = service_each_listener(service, add_listener, &walk);
    stats->totals.active = totals_active(&stats->totals.counters);

    add_loop(stats, service->loop, "main", 0);
    for (size_t i = 0; i < group_size(service->boss_group); i++)
        add_loop(stats, group_loop(service->boss_group, i), "boss", 0);
    for (size_t i = 0; i < workers->count; i++) {
        const struct worker *worker = &workers->each[i];
        add_loop(stats, worker->loop, "worker", worker->load);
        stats->buffers.bytes_held += counter_get(&worker->stock.bytes_held);
        stats->buffers.pipes_held += counter_get(&worker->stock.pipes_held);
        stats->io.io_uring &= worker->pump.batch.ring != NULL;
    }
    if (stats->listeners.failed || stats->loops.failed)
        return -ENOMEM;
    return stats_gather_servers(stats, service, NULL);
}
