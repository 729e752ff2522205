#include "control/report.h"

#include "base/sink.h"
#include "pool/lookup.h"

json_t *report_seconds(nanos duration) {
    return json_real(clock_seconds(duration - duration % MICROSECOND));
}

static json_t *report_group(const struct totals *totals, const char *group) {
    json_t *object = json_object();
    for (size_t i = 0; i < NAMED_COUNTERS; i++)
        if (counter_table[i].group && strcmp(counter_table[i].group, group) == 0)
            json_put(&object, counter_table[i].name, json_count(totals->values[i]));
    return object;
}

static void put_counters(json_t **object, const struct totals *totals) {
    json_put(object, "active", json_count(totals_active(totals)));
    for (size_t i = 0; i < NAMED_COUNTERS; i++) {
        const struct counter_info *info = &counter_table[i];
        if (!info->group)
            json_put(object, info->name, json_count(totals->values[i]));
        else if (!json_object_get(*object, info->group))
            json_put(object, info->group, report_group(totals, info->group));
    }
}

struct listener_report {
    const struct entrances *entrances;
    size_t next_entrance;
    json_t *listeners;
};

/* Listeners come in the order of their entrances, and then those that have none left. */
static json_t *take_addresses(struct listener_report *report, const struct listener *listener) {
    json_t *addresses = json_array();
    for (; report->next_entrance < report->entrances->count; report->next_entrance++) {
        const struct entrance *entrance = &report->entrances->items[report->next_entrance];
        char text[ADDRESS_TEXT_MAX];
        if (entrance->listener != listener || entrance->is_hidden)
            break;
        if (entrance->binding)
            json_push(&addresses, json_text(listen_format(&entrance->at, text)));
    }
    return addresses;
}

static void add_listener(const struct listener *listener, const struct totals *totals,
                         void *context) {
    struct listener_report *report = context;
    json_t *object = json_pack("{so ss so}", "name", json_text(listener->config->name), "mode",
                               listener->config->mode == MODE_ECHO ? "echo" : "proxy", "addresses",
                               take_addresses(report, listener));
    put_counters(&object, totals);
    json_push(&report->listeners, object);
}

static json_t *report_loop(const struct loop *loop, const char *role, size_t active) {
    const struct loop_stats stats = loop_stats(loop);
    return json_pack("{ss ss so so so so so so}", "name", loop_name(loop), "role", role, "active",
                     json_count(active), "busy_seconds", report_seconds(stats.busy), "lag_seconds",
                     report_seconds(stats.lag), "turns", json_count(stats.turns), "empty_turns",
                     json_count(stats.empty_turns), "tasks_refused",
                     json_count(stats.tasks_refused));
}

static json_t *report_loops(const struct service *service) {
    json_t *loops = json_array();
    json_push(&loops, report_loop(service->loop, "main", 0));
    for (size_t i = 0; i < group_size(service->boss_group); i++)
        json_push(&loops, report_loop(group_loop(service->boss_group, i), "boss", 0));
    for (size_t i = 0; i < service->workers.count; i++) {
        const struct worker *worker = &service->workers.each[i];
        json_push(&loops, report_loop(worker->loop, "worker", worker->load));
    }
    return loops;
}

static json_t *report_server(struct server *server, nanos now) {
    const struct server_counts counts = server_counts(server);
    const char *state = server_state_name(server);
    const char *last_check = server->last_check[0] ? server->last_check : NULL;
    json_t *object = json_object();
    json_put(&object, "pool", json_text(server->pool->name));
    json_put(&object, "address", json_text(server->label));
    json_put(&object, "name", json_text(server->lookup ? server->lookup->label : NULL));
    json_put(&object, "state", json_string(state));
    json_put(&object, "in_service",
             json_boolean(strcmp(state, "up") == 0 && !server_is_removed(server)));
    json_put(&object, "state_seconds", report_seconds(now - server->changed_at));
    json_put(&object, "weight", json_count(server->weight));
    json_put(&object, "backup", json_boolean(server->backup));
    json_put(&object, "removed", json_boolean(server_is_removed(server)));
    json_put(&object, "active", json_count(counts.active));
    json_put(&object, "max_connections", json_count(server->max_connections));
    json_put(&object, "connections", json_count(counts.connections));
    json_put(&object, "failures", json_count(counts.failures));
    json_put(&object, "last_check",
             json_text(server->looping ? "it leads back to this proxy, in a loop" : last_check));
    return object;
}

static bool is_shown(struct server *server, const struct selector *selector) {
    return selector ? server_matches(server, selector) : !server_is_forgotten(server);
}

json_t *report_servers(const struct service *service, const struct selector *selector) {
    const nanos now = loop_now(service->loop);
    json_t *servers = json_array();
    hash_for_each (pool, service->pools.by_name) {
        for (size_t i = 0; i < pool->roster->count; i++) {
            struct server *server = pool->roster->members[i].server;
            if (is_shown(server, selector))
                json_push(&servers, report_server(server, now));
        }
        hash_for_each (server, pool->servers)
            if (!server->listed && is_shown(server, selector))
                json_push(&servers, report_server(server, now));
    }
    return servers;
}

static json_t *report_buffers(const struct workers *workers) {
    uint64_t bytes = 0;
    uint64_t pipes = 0;
    for (size_t i = 0; i < workers->count; i++) {
        bytes += counter_get(&workers->each[i].stock.bytes_held);
        pipes += counter_get(&workers->each[i].stock.pipes_held);
    }
    return json_pack("{so so}", "bytes_held", json_count(bytes), "pipes_held", json_count(pipes));
}

static json_t *report_io(const struct service *service) {
    const struct workers *workers = &service->workers;
    bool has_rings = true;
    for (size_t i = 0; i < workers->count; i++)
        has_rings &= workers->each[i].pump.batch.ring != NULL;
    json_t *io = json_pack("{sb sb}", "io_uring", has_rings, "splice",
                           service_config(service)->tuning.splice != FEATURE_OFF);
    for (enum pump_counter id = 0; id < PUMP_COUNTERS; id++)
        json_put(&io, pump_counter_names[id], json_count(workers_count(workers, id)));
    return io;
}

static json_t *report_log(const struct service *service) {
    return json_pack("{so so}", "dropped", json_count(sink_dropped(log_sink())), "access_dropped",
                     json_count(service->access_sink ? sink_dropped(service->access_sink) : 0));
}

static json_t *report_last_reload(const struct service *service) {
    json_t *object = json_pack("{sb}", "ok", !service->last_reload_failed);
    if (service->reload_error)
        json_put(&object, "error", json_paragraph(service->reload_error));
    return object;
}

static size_t count_snapshots(const struct service *service) {
    size_t count = 0;
    const struct snapshot *snapshot;
    TAILQ_FOREACH (snapshot, &service->snapshots, link)
        count++;
    return count;
}

json_t *report_stats(struct service *service) {
    struct listener_report report = {.entrances = &service->plan->entrances,
                                     .listeners = json_array()};
    const struct totals sum = service_each_listener(service, add_listener, &report);
    json_t *totals = json_object();
    put_counters(&totals, &sum);

    json_t *stats = json_pack("{ss si}", "version", PACKAGE_VERSION, "pid", (int)getpid());
    json_put(&stats, "uptime_seconds", report_seconds(loop_now(service->loop) - service->started));
    json_put(&stats, "stopping", json_boolean(service->is_stopping));
    json_put(&stats, "max_connections", json_count(service->workers.gate.limit));
    json_put(&stats, "totals", totals);
    json_put(&stats, "listeners", report.listeners);
    json_put(&stats, "loops", report_loops(service));
    json_put(&stats, "servers", report_servers(service, NULL));
    json_put(&stats, "buffers", report_buffers(&service->workers));
    json_put(&stats, "io", report_io(service));
    json_put(&stats, "log", report_log(service));
    json_put(&stats, "snapshots", json_count(count_snapshots(service)));
    json_put(&stats, "reloads", json_count(service->reloads));
    json_put(&stats, "upgrades", json_count(service->upgrades));
    json_put(&stats, "last_reload", report_last_reload(service));
    return stats;
}
