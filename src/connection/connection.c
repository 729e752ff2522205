#include "connection/connection.h"

#include <errno.h>

#include "connection/access_log.h"
#include "connection/pipeline.h"
#include "connection/worker.h"

const char *const connection_state_names[STATE_CLOSED] = {
    [STATE_PROXY_HEADER] = "proxy_header",
    [STATE_ROUTING] = "routing",
    [STATE_WAITING] = "waiting",
    [STATE_CONNECTING] = "connecting",
    [STATE_OPEN] = "open",
    [STATE_HALF_CLOSED] = "half_closed",
    [STATE_RESETTING] = "resetting",
};

static void on_events(struct connection *connection, enum side side, uint32_t events) {
    channel_note_events(&connection->channels[side], events);
    pipeline_ready(connection, side);
}

static void on_client_events(struct watch *watch, uint32_t events) {
    on_events(container_of(watch, struct connection, channels[CLIENT].watch), CLIENT, events);
}

static void on_server_events(struct watch *watch, uint32_t events) {
    on_events(container_of(watch, struct connection, channels[SERVER].watch), SERVER, events);
}

int connection_watch(struct connection *connection, enum side side) {
    return channel_watch(&connection->channels[side], connection->worker->loop,
                         side == CLIENT ? on_client_events : on_server_events);
}

void connection_schedule(struct connection *connection) {
    if (connection->state != STATE_CLOSED)
        loop_set_timer(connection->worker->loop, &connection->timer,
                       MIN(pipeline_deadline(connection), connection->drain_at));
}

static void on_timer(struct timer *timer) {
    struct connection *connection = container_of(timer, struct connection, timer);
    if (connection->drain_at <= worker_now(connection->worker))
        connection_close(connection, CLOSED_DRAINED);
    else
        pipeline_timeout(connection);
    connection_schedule(connection);
}

struct connection *connection_new(struct worker *worker, const struct listener *listener) {
    cleanup_free struct connection *connection = malloc(sizeof *connection);
    struct setup *setup = connection ? malloc(sizeof *setup) : NULL;
    if (!setup)
        return NULL;
    const nanos now = worker_now(worker);
    const struct channel blank = {.fd = -1, .read_at = now, .written_at = now};
    *setup = (struct setup){.connection = connection};
    *connection = (struct connection){
        .channels = {blank, blank},
        .flows = {{.source = CLIENT}, {.source = SERVER}},
        .worker = worker,
        .tally = &listener->account->tallies[worker->index],
        .listener = listener,
        .is_echo = listener->config->mode == MODE_ECHO,
        .started = now,
        .connect_time = -1,
        .drain_at = NEVER,
        .setup = setup,
        .timer.fire = on_timer,
    };
    return take_pointer(connection);
}

void connection_free(struct connection *connection) {
    free(connection->setup);
    free(connection->server_name);
    free(connection);
}

void connection_open(struct worker *worker, const struct listener *listener, int fd,
                     const struct peer *client) {
    struct tally *tally = &listener->account->tallies[worker->index];
    tally_add(tally, COUNT_ACCEPTED, 1);
    struct connection *connection = connection_new(worker, listener);
    if (!connection) {
        close(fd);
        tally_add(tally, CLOSED_NO_RESOURCES, 1);
        worker_give_back(worker, listener);
        return;
    }
    connection->id = ++worker->workers->last_id;
    connection->client = *client;
    connection->channels[CLIENT].fd = fd;
    connection->channels[CLIENT].is_unix = !client->has_ip;
    if (listener->proxies) {
        const struct ip ip = connection_client_ip(connection);
        connection->behind_proxy = cidr_set_contains(listener->proxies, &ip);
        connection->screened = !connection->behind_proxy;
    }
    worker_add(worker, connection);
    if (connection_watch(connection, CLIENT) < 0)
        connection_close(connection, CLOSED_NO_RESOURCES);
    else
        pipeline_start(connection);
}

/* Registering a socket brings an event with all that it is ready for, which sets things going. */
int connection_adopt(struct connection *connection) {
    struct worker *worker = connection->worker;
    worker_take_on(worker, connection->listener);
    worker->workers->gate.inside++;
    worker_add(worker, connection);
    int result = pipeline_adopt(connection);
    for (enum side side = CLIENT; side <= SERVER && result == 0; side++)
        if (connection->channels[side].fd >= 0)
            result = connection_watch(connection, side);
    connection_schedule(connection);
    return result;
}

static void end(struct connection *connection, enum counter_id reason, bool orderly) {
    struct worker *worker = connection->worker;
    if (connection->state == STATE_CLOSED)
        return;
    connection->state = STATE_CLOSED;
    loop_set_timer(worker->loop, &connection->timer, NEVER);
    access_log_write(connection, reason);
    if (reason >= CLOSED_FINISHED)
        tally_observe(connection->tally, LIFETIMES, worker_now(worker) - connection->started);

    /* Limits are given back first: a peer that sees the close may come straight back. */
    pipeline_closed(connection);
    for (enum side side = CLIENT; side <= SERVER; side++) {
        stock_release(&worker->stock, &connection->channels[side].unsent);
        channel_close(&connection->channels[side], worker->loop, orderly);
    }
    tally_add(connection->tally, reason, 1);
    worker_remove(worker, connection);
    worker_give_back(worker, connection->listener);
}

void connection_close(struct connection *connection, enum counter_id reason) {
    end(connection, reason, false);
}

void connection_finish(struct connection *connection, enum counter_id reason) {
    end(connection, reason, true);
}

struct ip connection_client_ip(const struct connection *connection) {
    return connection->client.has_ip ? connection->client.ip
                                     : ip_from_v4((const uint8_t[]){127, 0, 0, 1});
}

nanos connection_progress_at(const struct connection *connection) {
    const struct channel *client = &connection->channels[CLIENT];
    const struct channel *server = &connection->channels[SERVER];
    return MAX(MAX(client->read_at, client->written_at), MAX(server->read_at, server->written_at));
}

void connection_check_delivery(struct connection *connection) {
    channel_check_delivery(&connection->channels[CLIENT], worker_now(connection->worker));
    channel_check_delivery(&connection->channels[SERVER], worker_now(connection->worker));
}

uint64_t connection_bytes_in(const struct connection *connection) {
    return connection->channels[CLIENT].bytes_read;
}

uint64_t connection_bytes_out(const struct connection *connection) {
    return connection->channels[CLIENT].bytes_written;
}
