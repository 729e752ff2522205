#include "connection/idle.h"

#include "connection/worker.h"

#define TIMEOUT_COUNT 4

struct timeout {
    enum counter_id reason;
    nanos period; /* 0 if it does not apply */
    nanos since;
};

struct timeouts {
    struct timeout each[TIMEOUT_COUNT];
};

/* A client is not silent while back-pressure or the bandwidth limit keeps us from reading it. */
static nanos client_silent_since(const struct connection *connection, nanos now) {
    const struct channel *client = &connection->channels[CLIENT];
    const struct channel *onward = connection->is_echo ? client : &connection->channels[SERVER];
    if (onward->unsent || !onward->writable || connection->flows[CLIENT].throttled)
        return now;
    return MAX(client->read_at, onward->written_at);
}

static struct timeouts list_timeouts(const struct connection *connection) {
    const struct timeouts_config *config = &connection->listener->config->timeouts;
    const struct channel *client = &connection->channels[CLIENT];
    const struct flow *flows = connection->flows;
    const nanos now = worker_now(connection->worker);
    const bool is_throttled = flows[CLIENT].throttled || flows[SERVER].throttled;
    const nanos progress = is_throttled ? now : connection_progress_at(connection);
    return (struct timeouts){{
        connection->state == STATE_HALF_CLOSED
            ? (struct timeout){CLOSED_HALF_CLOSED, config->half_closed, progress}
            : (struct timeout){CLOSED_IDLE, config->idle, progress},
        {CLOSED_READ_IDLE, client->input == INPUT_OPEN ? config->read_idle : 0,
         client_silent_since(connection, now)},
        {CLOSED_WRITE_IDLE, config->write_idle, client->written_at},
        {CLOSED_SHUTDOWN, connection->worker->quiet_period, progress},
    }};
}

/* A timeout that leaves the connection open runs out again after each further period. */
static nanos due_at(const struct connection *connection, const struct timeout *timeout) {
    if (timeout->period == 0)
        return NEVER;
    const nanos seen = MAX(connection->idle_seen_at - timeout->since, 0);
    return timeout->since + (seen / timeout->period + 1) * timeout->period;
}

nanos idle_deadline(const struct connection *connection) {
    const struct timeouts timeouts = list_timeouts(connection);
    nanos deadline = NEVER;
    for (size_t i = 0; i < TIMEOUT_COUNT; i++)
        deadline = MIN(deadline, due_at(connection, &timeouts.each[i]));
    return deadline;
}

static bool has_bytes_under_way(const struct channel *channel) {
    return channel->fd >= 0 &&
           (channel->unsent || channel_has_undelivered(channel) || channel_has_unread(channel));
}

static void end_if_quiet(struct connection *connection) {
    if (!has_bytes_under_way(&connection->channels[CLIENT]) &&
        !has_bytes_under_way(&connection->channels[SERVER]))
        connection_finish(connection, CLOSED_SHUTDOWN);
}

static void on_idle(struct connection *connection, const struct timeout *timeout, nanos now) {
    const struct listener_config *config = connection->listener->config;
    tally_add(connection->tally, COUNT_IDLE_EVENTS, 1);
    if (config->on_idle == ON_IDLE_CLOSE) {
        connection_close(connection, timeout->reason);
        return;
    }
    const bool is_first = connection->idle_seen_at < timeout->since + timeout->period;
    char client[ADDRESS_TEXT_MAX];
    log_info("listener %s: connection %ju from %s is %s%s: %s for %.1fs", config->name,
             (uintmax_t)connection->id, peer_format(&connection->client, client),
             is_first ? "" : "still ", counter_table[timeout->reason].name,
             counter_table[timeout->reason].meaning, clock_seconds(now - timeout->since));
}

void idle_check(struct connection *connection) {
    const nanos now = worker_now(connection->worker);
    if (idle_deadline(connection) > now)
        return;
    connection_check_delivery(connection);

    const struct timeouts timeouts = list_timeouts(connection);
    for (size_t i = 0; i < TIMEOUT_COUNT && connection->state != STATE_CLOSED; i++) {
        const struct timeout *timeout = &timeouts.each[i];
        if (due_at(connection, timeout) > now)
            continue;
        if (timeout->reason == CLOSED_SHUTDOWN)
            end_if_quiet(connection);
        else
            on_idle(connection, timeout, now);
    }
    connection->idle_seen_at = now;
}
