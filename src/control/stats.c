/* Every read of the running service for `stats`, `servers` and the metrics is in this file. */
#include "control/stats.h"

#include "base/sink.h"
#include "config/names.h"
#include "pool/balance.h"
#include "pool/failover.h"
#include "pool/host_name.h"
#include "service/service.h"

void stats_free(struct stats *stats) {
    arena_free(&stats->arena);
    buffer_free(&stats->listeners);
    buffer_free(&stats->loops);
    buffer_free(&stats->pools);
    buffer_free(&stats->servers);
    buffer_free(&stats->certificates);
}

static const char *copy_text(struct stats *stats, const char *text) {
    return text ? arena_copy(&stats->arena, text, strlen(text)) : NULL;
}

/* `bindings` are its own. */
static void add_listener(struct stats *stats, const struct listener_stats *listener,
                         const struct binding *bindings, size_t binding_count) {
    struct listener_row row = {.counters = listener_stats_totals(listener)};
    totals_add(&stats->totals.counters, &row.counters);
    row.active = totals_active(&row.counters);
    if (!listener->listener && row.active == 0)
        return;
    row.name = copy_text(stats, listener->name);
    row.mode = listener->is_echo ? "echo" : "proxy";
    row.addresses = arena_new(&stats->arena, binding_count + 1, sizeof *row.addresses);
    char text[ADDRESS_TEXT_MAX];
    for (size_t i = 0, count = 0, span; row.addresses && i < binding_count; i += span) {
        span = binding_span(&bindings[i], bindings + binding_count);
        if (bindings[i].socket)
            row.addresses[count++] = copy_text(stats, binding_format(&bindings[i], span, text));
    }
    buffer_append(&stats->listeners, &row, sizeof row);
}

/* Those in force, in the order of their bindings, then removed ones that still have connections. */
static void add_listeners(struct stats *stats, const struct snapshot *snapshot,
                          const struct listeners *listeners) {
    const struct binding *bindings = snapshot->bindings.items;
    for (size_t i = 0, first = 0, end = 0; i < snapshot->listener_count; i++, first = end) {
        while (end < snapshot->bindings.count && bindings[end].listener == snapshot->listeners[i] &&
               !bindings[end].is_hidden)
            end++;
        add_listener(stats, snapshot->listeners[i]->terms->stats, &bindings[first], end - first);
    }
    const struct listener_stats *removed;
    TAILQ_FOREACH (removed, &listeners->stats.all, link)
        if (!removed->listener)
            add_listener(stats, removed, NULL, 0);
    totals_add(&stats->totals.counters, &listeners->stats.retired);
    stats->totals.active = totals_active(&stats->totals.counters);
}

struct totals stats_gather_totals(const struct service *service) {
    struct totals totals = service->listeners.stats.retired;
    const struct listener_stats *listener;
    TAILQ_FOREACH (listener, &service->listeners.stats.all, link) {
        const struct totals more = listener_stats_totals(listener);
        totals_add(&totals, &more);
    }
    return totals;
}

static void add_loop(struct stats *stats, const struct loop *loop, const char *role,
                     size_t active) {
    const struct loop_stats counts = loop_stats(loop);
    const struct event_loop_row row = {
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

/* The changes within the span, and the one before them, which gives the state at its start. */
static struct change_row *copy_history(struct stats *stats, struct server *server, nanos now) {
    pthread_mutex_lock(&server->pool->lock);
    const struct history history = server->history;
    pthread_mutex_unlock(&server->pool->lock);
    struct change_row *rows = arena_new(&stats->arena, history.count + 1, sizeof *rows);
    for (size_t i = 0; rows && i < history.count; i++) {
        const struct state_change *change = &history.changes[i];
        rows[i] = (struct change_row){server_state_names[change->state], now - change->at};
        if (rows[i].age_seconds > STATS_HISTORY_SPAN)
            break;
    }
    return rows;
}

static void add_server(struct stats *stats, struct pool_row *pool, struct server *server,
                       const struct selector *selector, nanos now) {
    if (selector ? !server_matches(server, selector) : server_is_forgotten(server))
        return;
    const struct server_counts counts = server_counts(server);
    const struct traffic_totals traffic = server_traffic(server);
    const uint64_t *connects = &traffic.values[TRAFFIC_CONNECT_TIMES];
    const uint64_t *replies = &traffic.values[TRAFFIC_REPLY_TIMES];
    const char *state = server_state_name(server);
    const bool removed = server_is_removed(server);
    const char *host = copy_text(stats, server->host_name ? server->host_name->label : NULL);
    const struct server_row row = {
        .pool = pool->name,
        .address = copy_text(stats, server->label),
        .name = server->name[0] ? copy_text(stats, server->name) : host,
        .host = host,
        .role = !pool->failover                  ? NULL
                : server == server->pool->active ? "active"
                                                 : "standby",
        .also_passing = failover_is_also_passing(server),
        .state = state,
        .in_service = strcmp(state, "up") == 0 && !removed,
        .down = server_is_down(server) && !removed,
        .drained = server->drained,
        .state_seconds = now - server->changed_at,
        .history = copy_history(stats, server, now),
        .weight = server->weight,
        .backup = server->backup,
        .removed = removed,
        .active = counts.active,
        .max_connections = server->max_connections,
        .connections = counts.connections,
        .failures = counts.failures,
        .bytes_in = traffic.values[TRAFFIC_BYTES_SENT],
        .bytes_out = traffic.values[TRAFFIC_BYTES_RECEIVED],
        .connects = histogram_count(connects),
        .connect_seconds = {connects[HISTOGRAM_BUCKETS + 1]},
        .replies = histogram_count(replies),
        .reply_seconds = {replies[HISTOGRAM_BUCKETS + 1]},
        .check_failures = server->check_failures,
        .state_changes = counts.state_changes,
        .last_check = server->looping         ? "it leads back to this proxy, in a loop"
                      : server->last_check[0] ? copy_text(stats, server->last_check)
                                              : NULL,
    };
    buffer_append(&stats->servers, &row, sizeof row);
    pool->servers += !removed;
    pool->servers_up += row.in_service;
}

/* A pool that has left the configuration shows only through the servers that are still in use. */
static void add_pool(struct stats *stats, struct pool *pool, const struct selector *selector,
                     nanos now) {
    struct pool_row row = {
        .name = copy_text(stats, pool->name),
        .failover = pool_fails_over(pool),
        .queued = balance_queue_length(pool),
    };
    for_each_server (server, pool->set)
        add_server(stats, &row, server, selector, now);
    struct server *server;
    TAILQ_FOREACH (server, &pool->unlisted, link)
        add_server(stats, &row, server, selector, now);
    if (!pool->is_removed)
        buffer_append(&stats->pools, &row, sizeof row);
}

int stats_gather_servers(struct stats *stats, const struct service *service,
                         const struct selector *selector) {
    const nanos now = loop_now(service->loop);
    hash_for_each (pool, service->pools.by_name)
        add_pool(stats, pool, selector, now);
    return stats->pools.failed || stats->servers.failed || stats->arena.failed ? -ENOMEM : 0;
}

static void add_certificate(struct stats *stats, struct state_record certificate) {
    const time_t expiry = certificate_expiry(certificate);
    size_t count = 0;
    state_for_each (name, certificate, CERTIFICATE_NAME)
        count++;
    const struct certificate_row row = {
        .file = copy_text(stats, certificate_path(certificate)),
        .key_type = key_type_name(certificate_key_type(certificate)),
        .names = arena_new(&stats->arena, count + 1, sizeof *row.names),
        .expires_at = (uint64_t)expiry,
        .expires_in_seconds = MIN(MAX(expiry - time(NULL), 0), NEVER / SECOND) * SECOND,
    };
    const char **next = row.names;
    state_for_each (name, certificate, CERTIFICATE_NAME)
        if (next)
            *next++ = copy_text(stats, state_text(name));
    buffer_append(&stats->certificates, &row, sizeof row);
}

/* Ours, and each file once, however many settings name it. */
static void add_certificates(struct stats *stats, struct certificate_source *sources) {
    NAMES(seen, &stats->certificates.failed);
    stats->certificate_renewal_ok = true;
    hash_for_each (source, sources) {
        stats->certificate_renewal_ok &= source->failure == 0;
        if (source->use == USE_AUTHORITY)
            continue;
        cleanup_bundle struct certificate_bundle *bundle = certificate_source_bundle(source);
        for_each_certificate (certificate, bundle)
            if (!names_add(&seen, certificate_path(certificate), source))
                add_certificate(stats, certificate);
    }
}

static void add_offload(struct stats *stats, const struct offload *offload) {
    stats->offload = (struct offload_stats){
        .available = offload->status == OFFLOAD_READY,
        .problem = offload->problem[0] ? copy_text(stats, offload->problem) : NULL,
        .loader_pid = (uint64_t)offload->loader.pid,
        .connections = offload->forwarded,
        .handed_over = offload->handed_over,
        .kept = {kept_reason_names, arena_new(&stats->arena, KEPT_REASONS, sizeof(uint64_t)),
                 KEPT_REASONS},
    };
    for (size_t i = 0; stats->offload.kept.counts && i < KEPT_REASONS; i++)
        stats->offload.kept.counts[i] = offload->kept[i];
}

int stats_gather(struct stats *stats, struct service *service) {
    const struct workers *workers = &service->workers;
    *stats = (struct stats){
        .version = PACKAGE_VERSION,
        .pid = (uint64_t)getpid(),
        .uptime_seconds = loop_now(service->loop) - service->started,
        .stopping = service->is_stopping,
        .max_connections = workers->limit.max,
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
        .moved_connections = counter_get(&workers->moves),
        .last_reload.ok = !service->last_reload_failed,
        .config_stale = service->is_config_stale,
    };
    stats->last_reload.error = copy_text(stats, service->reload_error);
    stats->snapshots = listeners_count_generations(&service->listeners);
    add_listeners(stats, service->snapshot, &service->listeners);

    add_offload(stats, &service->offload);
    add_loop(stats, service->loop, "main", 0);
    for (size_t i = 0; i < group_size(service->boss_group); i++)
        add_loop(stats, group_loop(service->boss_group, i), "boss", 0);
    for (size_t i = 0; i < workers->count; i++) {
        const struct worker *worker = &workers->each[i];
        add_loop(stats, worker->loop, "worker", worker->load);
        stats->buffers.bytes_held += counter_get(&worker->buffers.bytes_held);
        stats->buffers.pipes_held += counter_get(&worker->buffers.pipes_held);
        stats->io.io_uring &= worker->pump.batch.ring != NULL;
    }
    add_certificates(stats, service->snapshot->certificates);
    if (stats->certificates.failed || stats->listeners.failed || stats->loops.failed)
        return -ENOMEM;
    return stats_gather_servers(stats, service, NULL);
}
