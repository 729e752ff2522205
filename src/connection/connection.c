#include "connection/connection.h"

#include <string.h>

#include "connection/access_log.h"
#include "connection/pipeline.h"
#include "connection/trace.h"
#include "connection/worker.h"
#include "net/socket.h"

static void on_events(struct connection *connection, enum side side, uint32_t events) {
    channel_note_events(connection_channel(connection, side), events);
    pipeline_ready(connection, side);
}

static void on_client_events(struct watch *watch, uint32_t events) {
    on_events(container_of(watch, struct connection, io.channels[CLIENT].watch), CLIENT, events);
}

static void on_server_events(struct watch *watch, uint32_t events) {
    on_events(container_of(watch, struct connection, io.channels[SERVER].watch), SERVER, events);
}

int connection_watch(struct connection *connection, enum side side) {
    return channel_watch(connection_channel(connection, side), connection->worker->loop,
                         side == CLIENT ? on_client_events : on_server_events);
}

int connection_adopt_watch(struct connection *connection, enum side side) {
    struct watch *watch = &connection_channel(connection, side)->watch;
    watch->ready = side == CLIENT ? on_client_events : on_server_events;
    return loop_adopt_watch(connection->worker->loop, watch);
}

void connection_schedule(struct connection *connection) {
    if (connection->is_closed)
        return;
    loop_set_timer(connection->worker->loop, &connection->timer, pipeline_deadline(connection));
}

void connection_set_drain(struct connection *connection, nanos turn) {
    connection->drain_at = turn;
    loop_set_timer(connection->worker->loop, &connection->timer, worker_now(connection->worker));
}

static void on_timer(struct timer *timer) {
    struct connection *connection = container_of(timer, struct connection, timer);
    pipeline_timeout(connection);
    connection_schedule(connection);
}

/* A freed set-up makes room for whole connections, and leaves no gap that nothing fits. */
static size_t setup_size(size_t connection_size) {
    const size_t header = sizeof(size_t), alignment = _Alignof(max_align_t);
    const size_t unit = roundup(connection_size + header, alignment);
    return roundup(sizeof(struct setup) + pipeline_setup_size() + header, unit) - header;
}

struct connection *connection_new(struct worker *worker, struct terms *terms,
                                  struct listener *listener) {
    const size_t size = sizeof(struct connection) + pipeline_relay_size();
    cleanup_free struct connection *connection = malloc(size);
    struct setup *setup = connection && listener ? malloc(setup_size(size)) : NULL;
    if (!connection || (listener && !setup))
        return NULL;
    if (setup)
        *setup = (struct setup){.listener = listener, .pool = listener->to};
    const nanos now = worker_now(worker);
    const struct channel blank = {.fd = -1, .read_at = now, .written_at = now};
    reference_get(&terms->reference);
    *connection = (struct connection){
        .io.channels = {blank, blank},
        .io.flows = {{.source = CLIENT, .target = terms->is_echo ? CLIENT : SERVER},
                     {.source = SERVER, .target = terms->is_echo ? SERVER : CLIENT}},
        .worker = worker,
        .terms = terms,
        .setup = setup,
        .started = now,
        .connect_time = -1,
        .drain_at = NEVER,
        .timer.fire = on_timer,
    };
    return take_pointer(connection);
}

void connection_end_setup(struct connection *connection) {
    cleanup_free struct setup *setup = take_pointer(connection->setup);
    if (!setup)
        return;
    free(setup->tls_error);
    reference_put(&setup->listener->reference);
}

void connection_free(struct connection *connection) {
    connection_end_setup(connection);
    reference_put(&connection->terms->reference);
    free(connection->server_name);
    free(connection);
}

struct worker_counters *connection_counters(const struct connection *connection) {
    return &connection->terms->stats->by_worker[connection->worker->index];
}

void connection_open(struct worker *worker, struct listener *listener, int fd,
                     const struct peer *client) {
    struct worker_counters *counters = &listener->terms->stats->by_worker[worker->index];
    counters_add(counters, COUNT_ACCEPTED, 1);
    struct connection *connection = connection_new(worker, listener->terms, listener);
    if (!connection) {
        close(fd);
        counters_add(counters, CLOSED_NO_RESOURCES, 1);
        reference_put(&listener->reference);
        worker_unassign(worker);
        return;
    }
    connection->id = ++worker->workers->last_id;
    connection->client = *client;
    connection_channel(connection, CLIENT)->fd = fd;
    connection_channel(connection, CLIENT)->is_unix = !client->has_ip;
    const struct ip ip = connection_client_ip(connection);
    connection->setup->behind_proxy =
        listener->proxies && cidr_set_contains(listener->proxies, &ip);
    worker_add(worker, connection);
    trace_note(connection, TRACE_ACCEPTED, NULL);
    if (connection_watch(connection, CLIENT) < 0)
        connection_close(connection, CLOSED_NO_RESOURCES);
    else
        pipeline_start(connection);
}

static void close_side(struct connection *connection, enum side side, bool orderly) {
    output_release(&connection->worker->buffers, &connection_channel(connection, side)->output);
    channel_close(connection_channel(connection, side), connection->worker->loop, orderly);
}

static void end(struct connection *connection, enum counter_id reason, bool orderly) {
    struct worker *worker = connection->worker;
    if (connection->is_closed)
        return;
    connection->is_closed = true;
    loop_set_timer(worker->loop, &connection->timer, NEVER);
    orderly = pipeline_closing(connection, orderly);
    access_log_write(connection, reason);
    sampler_note_close(connection, reason);
    trace_note(connection, reason < CLOSED_FINISHED ? TRACE_REJECTED : TRACE_CLOSED,
               counter_table[reason].name);
    if (reason >= CLOSED_FINISHED)
        counters_observe(connection_counters(connection), LIFETIMES,
                         worker_now(worker) - connection->started);

    /*
     * Limits are given back before the client sees the close, as it may come straight back. The
     * server's side ends first, or a failover pool could have two servers in use.
     */
    close_side(connection, SERVER, orderly);
    pipeline_closed(connection);
    close_side(connection, CLIENT, orderly);
    counters_add(connection_counters(connection), reason, 1);
    worker_remove(worker, connection);
    worker_unassign(worker);
}

void connection_close(struct connection *connection, enum counter_id reason) {
    end(connection, reason, false);
}

void connection_finish(struct connection *connection, enum counter_id reason) {
    end(connection, reason, true);
}

void connection_close_for(struct connection *connection, int error, const struct channel *channel) {
    const struct transport *transport = error == -EPROTO ? channel->transport : NULL;
    while (transport && !transport->type->close_reason)
        transport = transport->next;
    end(connection, transport ? transport->type->close_reason : CLOSED_NO_RESOURCES, false);
}

const char *connection_note_tls_error(struct connection *connection, const char *cause) {
    free(connection->setup->tls_error);
    connection->setup->tls_error = strdup(cause);
    return connection->setup->tls_error ?: "out of memory";
}

struct ip connection_client_ip(const struct connection *connection) {
    return connection->client.has_ip ? connection->client.ip
                                     : ip_from_v4((const uint8_t[]){127, 0, 0, 1});
}

struct peer connection_source(const struct connection *connection) {
    const int fd = connection->io.channels[SERVER].fd;
    struct address address;
    return fd >= 0 && socket_local_address(fd, &address) == 0 ? address_peer(&address)
                                                              : (struct peer){0};
}

nanos connection_progress_at(const struct connection *connection) {
    const struct channel *client = &connection->io.channels[CLIENT];
    const struct channel *server = &connection->io.channels[SERVER];
    return MAX(MAX(client->read_at, client->written_at), MAX(server->read_at, server->written_at));
}

void connection_check_delivery(struct connection *connection) {
    for (enum side side = CLIENT; side <= SERVER; side++)
        channel_check_delivery(connection_channel(connection, side),
                               worker_now(connection->worker));
}

uint64_t connection_bytes_in(const struct connection *connection) {
    return connection->io.channels[CLIENT].bytes_read;
}

uint64_t connection_bytes_out(const struct connection *connection) {
    return connection->io.channels[CLIENT].bytes_written;
}
