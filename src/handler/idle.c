#include "handler/idle.h"

#include "connection/worker.h"
#include "handler/offloaded.h"
#include "net/socket.h"

#define TIMEOUT_COUNT 6

/* A connection that ends sooner is spared the calls. No `keepalive` period is shorter than this. */
#define KEEPALIVE_DELAY SECOND

/* How often, in each `keepalive` period, unacknowledged bytes are looked for. */
#define PEER_CHECKS 3

struct timeout {
    void (*expire)(struct connection *connection, const struct timeout *timeout);
    enum counter_id reason;
    nanos period; /* 0 if it does not apply */
    nanos since;
};

struct timeouts {
    struct timeout each[TIMEOUT_COUNT];
};

static void close_or_log(struct connection *connection, const struct timeout *timeout) {
    const struct relay *relay = pipeline_context(connection);
    counters_add(connection_counters(connection), COUNT_IDLE_EVENTS, 1);
    if (!connection->terms->logs_idle) {
        connection_close(connection, timeout->reason);
        return;
    }
    const bool is_first = relay->idle_seen_at < timeout->since + timeout->period;
    char client[ADDRESS_TEXT_MAX];
    log_info("listener %s: connection %ju from %s is %s%s: %s for %.1fs", connection->terms->name,
             (uintmax_t)connection->id, peer_format(&connection->client, client),
             is_first ? "" : "still ", counter_table[timeout->reason].name,
             counter_table[timeout->reason].meaning,
             clock_seconds(worker_now(connection->worker) - timeout->since));
}

static void finish_if_quiet(struct connection *connection, const struct timeout *timeout) {
    if (relay_awaits_server(connection)) /* its client would take the end for the whole reply */
        return;
    for (enum side side = CLIENT; side <= SERVER; side++) {
        const struct channel *channel = connection_channel(connection, side);
        if (channel->fd >= 0 &&
            (channel->output || channel_has_undelivered(channel) || channel_has_unread(channel) ||
             offloaded_has_undelivered(connection, side)))
            return;
    }
    for (enum side side = CLIENT; side <= SERVER; side++)
        channel_send_control(connection_channel(connection, side), &connection->worker->buffers,
                             true, worker_now(connection->worker));
    connection_finish(connection, timeout->reason);
}

static void check_peers(struct connection *connection, const struct timeout *timeout) {
    (void)timeout;
    struct relay *relay = pipeline_context(connection);
    relay->may_be_undelivered = false;
    for (enum side side = CLIENT; side <= SERVER; side++) {
        struct channel *channel = connection_channel(connection, side);
        if (channel->fd < 0 || !channel_has_undelivered(channel))
            continue;
        relay->may_be_undelivered = true;
        channel_check_peer(channel, connection->terms->keepalive);
    }
}

/* The client's socket has it from its listener. */
static void start_keepalive(struct connection *connection, const struct timeout *timeout) {
    (void)timeout;
    const struct channel *server = connection_channel(connection, SERVER);
    if (server->fd < 0 || server->is_unix)
        return;
    const int result = socket_set_keepalive(server->fd, connection->terms->keepalive);
    if (result < 0)
        log_warning_limited("listener %s: cannot set keepalive: %s", connection->terms->name,
                            strerror(-result));
}

static bool lacks_keepalive(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    return connection->terms->keepalive > 0 && !connection->terms->is_echo &&
           relay->offload != OFFER_TAKEN &&
           relay->idle_seen_at < connection->started + KEEPALIVE_DELAY;
}

/* A flow that waits for the bandwidth limit, or for its turn at the pump, is not idle. */
static bool is_held_up(const struct connection *connection, enum side source) {
    return connection->io.flows[source].is_throttled || connection->io.flows[source].queued;
}

static struct timeouts list_timeouts(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    const struct terms *terms = connection->terms;
    const struct channel *client = &connection->io.channels[CLIENT];
    const struct channel *onward = &connection->io.channels[terms->is_echo ? CLIENT : SERVER];
    const nanos now = worker_now(connection->worker);
    const nanos progress = is_held_up(connection, CLIENT) || is_held_up(connection, SERVER)
                               ? now
                               : connection_progress_at(connection);
    /* Nor is a client silent while back-pressure keeps us from reading it. */
    const nanos client_spoke = onward->output || !onward->writable || is_held_up(connection, CLIENT)
                                   ? now
                                   : MAX(client->read_at, onward->written_at);
    const bool is_reply_queued = connection->io.flows[terms->is_echo ? CLIENT : SERVER].queued;
    const nanos peer_check = roundup(terms->keepalive, SECOND) / PEER_CHECKS;
    return (struct timeouts){{
        relay->state == RELAY_HALF_CLOSED
            ? (struct timeout){close_or_log, CLOSED_HALF_CLOSED, terms->half_closed, progress}
            : (struct timeout){close_or_log, CLOSED_IDLE, terms->idle, progress},
        {close_or_log, CLOSED_READ_IDLE, client->input == INPUT_OPEN ? terms->read_idle : 0,
         client_spoke},
        {close_or_log, CLOSED_WRITE_IDLE, terms->write_idle,
         is_reply_queued ? now : client->written_at},
        {finish_if_quiet, CLOSED_SHUTDOWN, connection->worker->quiet_period, progress},
        {check_peers, .period = relay->may_be_undelivered ? peer_check : 0, connection->started},
        {start_keepalive, .period = lacks_keepalive(connection) ? KEEPALIVE_DELAY : 0,
         connection->started},
    }};
}

/* A timeout that leaves the connection open runs out again after each further period. */
static nanos due_at(const struct connection *connection, const struct timeout *timeout) {
    const struct relay *relay = pipeline_context(connection);
    if (timeout->period <= 0)
        return NEVER;
    const nanos seen = MAX(relay->idle_seen_at - timeout->since, 0);
    return timeout->since + (seen / timeout->period + 1) * timeout->period;
}

nanos idle_deadline(const struct connection *connection) {
    const struct timeouts timeouts = list_timeouts(connection);
    nanos deadline = NEVER;
    for (size_t i = 0; i < TIMEOUT_COUNT; i++) {
        const nanos due = due_at(connection, &timeouts.each[i]);
        deadline = MIN(deadline, due);
    }
    return deadline;
}

void idle_check(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    const nanos now = worker_now(connection->worker);
    if (idle_deadline(connection) > now)
        return;
    connection_check_delivery(connection);

    const struct timeouts timeouts = list_timeouts(connection);
    for (size_t i = 0; i < TIMEOUT_COUNT && !connection->is_closed; i++)
        if (due_at(connection, &timeouts.each[i]) <= now)
            timeouts.each[i].expire(connection, &timeouts.each[i]);
    relay->idle_seen_at = now;
}
