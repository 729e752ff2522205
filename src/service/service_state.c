#include "service/service_state.h"

#include "base/sink.h"
#include "service/certificates.h"
#include "tls/ticket.h"

#define OBJECT struct service
static const struct state_field service_fields[] = {
    STATE_TIME(1, started),
    STATE_NUMBER(2, reloads),
    STATE_NUMBER(3, upgrades),
    STATE_FLAG(4, last_reload_failed),
    STATE_NUMBER(7, config_digest),
    STATE_FLAG(8, is_config_stale),
    {0},
};
#undef OBJECT

enum {
    SERVICE_RELOAD_ERROR = 5,
    SERVICE_LOG_LEVEL = 6
};

struct saved_log {
    int fd; /* the access log's; the daemon's own has none */
    uint64_t dropped;
};

#define OBJECT struct saved_log
static const struct state_field log_fields[] = {STATE_FD(1, fd), STATE_NUMBER(2, dropped), {0}};
#undef OBJECT

enum {
    LOG_BACKLOG = 3
};

void service_save_settings(struct service *service, struct state_writer *writer) {
    config_part_save(PART_GLOBALS, service_config(service), writer, STATE_SETTINGS);
    pools_save_settings(&service->pools, writer);
    listeners_save_settings(&service->listeners, writer);
    certificates_save(service, writer);
    bindings_save(&service->snapshot->bindings, &service->sockets, writer);
    group_save(service->boss_group, writer, STATE_BOSS_LOOP);
    group_save(service->workers.group, writer, STATE_WORKER_LOOP);
}

static void save_log(struct sink *sink, int fd, struct state_writer *writer) {
    const struct sink_backlog backlog = sink_suspend(sink);
    const size_t record = state_begin(writer, STATE_LOG);
    state_put_fields(writer, log_fields, &(struct saved_log){fd, backlog.dropped});
    for (size_t i = 0; i < ARRAY_SIZE(backlog.parts); i++)
        state_put_bytes(writer, LOG_BACKLOG, backlog.parts[i].iov_base, backlog.parts[i].iov_len);
    state_end(writer, record);
}

void service_save_traffic(struct service *service, struct state_writer *writer) {
    const size_t record = state_begin(writer, STATE_SERVICE);
    state_put_fields(writer, service_fields, service);
    state_put_text(writer, SERVICE_RELOAD_ERROR, service->reload_error);
    state_put_number(writer, SERVICE_LOG_LEVEL, log_get_level());
    state_end(writer, record);

    if (!writer->is_rehearsal)
        workers_park(&service->workers);
    pools_save_servers(&service->pools, writer);
    listeners_save_counters(&service->listeners, writer);
    if (writer->is_rehearsal)
        workers_park(&service->workers);
    offload_save(&service->offload, writer);
    workers_save(&service->workers, writer);
    if (writer->is_rehearsal) {
        workers_unpark(&service->workers);
        return;
    }
    ticket_keys_save(writer);
    save_log(log_sink(), -1, writer);
    if (service->access_sink)
        save_log(service->access_sink, sink_fd(service->access_sink), writer);
}

void service_carry_on(struct service *service) {
    sink_resume(log_sink());
    if (service->access_sink)
        sink_resume(service->access_sink);
    workers_unpark(&service->workers);
}

struct thread_counts service_saved_threads(const struct state_reader *reader) {
    return (struct thread_counts){state_count(reader, STATE_WORKER_LOOP),
                                  state_count(reader, STATE_BOSS_LOOP)};
}

static int restore_history(struct service *service, const struct state_reader *reader) {
    const struct state_record record = state_first(reader, STATE_SERVICE);
    const char *reload_error = state_text(state_find(record, SERVICE_RELOAD_ERROR));
    service->reload_error = reload_error ? strdup(reload_error) : NULL;
    log_set_level(
        (enum log_level)MIN(state_number(state_find(record, SERVICE_LOG_LEVEL)), LEVEL_DEBUG));
    state_for_each_record (saved, reader, STATE_LOG) {
        struct saved_log log = {.fd = -1};
        if (state_get_fields(saved, log_fields, &log) < 0)
            return -EBADMSG;
        if (log.fd >= 0 && !reader->is_rehearsal &&
            !(service->access_sink = sink_new(log.fd, "access-log")))
            return -ENOMEM;
    }
    return state_get_fields(record, service_fields, service);
}

/* The snapshot takes over the references to what is in force, and the others are dropped. */
static int restore_snapshot(struct service *service, const struct state_reader *reader,
                            struct certificate_source **certificates, struct snapshot **made) {
    struct snapshot *snapshot = *made =
        snapshot_new(state_count(reader, STATE_LISTENER), HASH_COUNT(service->pools.by_name));
    if (!snapshot)
        return -ENOMEM;
    snapshot->service = service;
    snapshot->certificates = take_pointer(*certificates);
    snapshot->listener_count = snapshot->pool_count = 0;
    const int result =
        config_part_restore(PART_GLOBALS, state_first(reader, STATE_SETTINGS), &snapshot->settings)
            ?: bindings_restore(&snapshot->bindings, &service->sockets, reader);
    if (result < 0)
        return result;
    struct listener *listener;
    for (size_t number = 1; (listener = state_object(reader, STATE_LISTENER, number)); number++) {
        if (listener->terms->stats->listener == listener)
            snapshot->listeners[snapshot->listener_count++] = listener;
        else
            listener_put(listener);
    }
    struct terms *terms;
    for (size_t number = 1; (terms = state_object(reader, STATE_TERMS, number)); number++)
        terms_put(terms);
    struct pool *pool, *next;
    HASH_ITER (hh, service->pools.by_name, pool, next) {
        if (pool->is_removed)
            pool_put(pool);
        else
            snapshot->pools[snapshot->pool_count++] = pool;
    }
    return snapshot_add_acceptors(snapshot);
}

int service_restore(struct service *service, struct state_reader *reader, struct snapshot **made) {
    cleanup(certificate_sources_clear) struct certificate_source *certificates = NULL;
    return restore_history(service, reader)
        ?: pools_restore(&service->pools, reader)
        ?: listeners_restore(&service->listeners, &service->pools, reader)
        ?: certificates_restore(service, reader, &certificates)
        ?: ticket_keys_restore(reader)
        ?: offload_restore(&service->offload, reader)
        ?: workers_restore(&service->workers, service->keeps_worker_loops, &service->pools, reader)
        ?: restore_snapshot(service, reader, &certificates, made);
}

void service_adopt_logs(struct service *service, const struct state_reader *reader) {
    state_for_each_record (record, reader, STATE_LOG) {
        struct saved_log log = {.fd = -1};
        state_get_fields(record, log_fields, &log);
        struct sink_backlog backlog = {.dropped = log.dropped};
        for (size_t i = 0; i < ARRAY_SIZE(backlog.parts); i++) {
            const struct state_record part = state_next(&record, LOG_BACKLOG);
            backlog.parts[i] = (struct iovec){(void *)(uintptr_t)part.data, part.length};
        }
        sink_adopt(log.fd < 0 ? log_sink() : service->access_sink, &backlog);
    }
}
