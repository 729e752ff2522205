/*
 * The pump moves a relayed connection's bytes; this file decides how it ends.
 *
 *   one side              the other gets                         then
 *   --------------------  -------------------------------------  ---------------------------
 *   ends its stream       every byte, then FIN                   half_closed
 *   ends it, second       every byte, then FIN                   closed: finished
 *   resets, or vanishes   every byte that arrived, then a reset  resetting, then closed
 *   ends, then is gone    every byte, FIN, and a reset only if   resetting, then closed
 *                         bytes of its own were lost
 *   is cut by us          a reset at once, as that side does     closed: a timeout, kill, ...
 *
 * Over TLS, close_notify ends a stream and comes before our FIN. A bare FIN between records is
 * passed on as a bare FIN. A FIN inside a record, a bad record and an alert count as resets.
 */
#include "handler/relay.h"

#include "connection/worker.h"
#include "handler/close_race.h"
#include "handler/idle.h"
#include "handler/offloaded.h"
#include "handler/paced_drain.h"
#include "handler/replies.h"
#include "handler/throttle.h"
#include "pool/server.h"
#include "tls/session.h"

/* How long the survivor of a reset may go without taking a byte. */
#define RESET_TIMEOUT (5 * SECOND)

#define OBJECT struct relay
static const struct state_field relay_fields[] = {
    STATE_ENUM(HANDLER_FIRST_TAG, state, RELAY_RESETTING),
    STATE_ENUM(HANDLER_FIRST_TAG + 1, first_dead, SERVER),
    STATE_TIME(HANDLER_FIRST_TAG + 2, idle_seen_at),
    STATE_TIME(HANDLER_FIRST_TAG + 3, paid_until[CLIENT]),
    STATE_TIME(HANDLER_FIRST_TAG + 4, paid_until[SERVER]),
    STATE_FLAG(HANDLER_FIRST_TAG + 5, may_be_undelivered),
    STATE_FLAG(HANDLER_FIRST_TAG + 6, client_spoke_last),
    STATE_ENUM(HANDLER_FIRST_TAG + 7, hold, HOLD_OVER),
    STATE_ENUM(HANDLER_FIRST_TAG + 8, offload, OFFER_TAKEN),
    STATE_ENUM(HANDLER_FIRST_TAG + 10, streak, STREAK_BROKEN),
    STATE_NUMBER(HANDLER_FIRST_TAG + 11, prompt_replies_due),
    {0},
};
#undef OBJECT

#define TAG_OFFLOADED (HANDLER_FIRST_TAG + 9)

static struct relay *relay_of(const struct connection *connection) {
    return pipeline_context(connection);
}

/* In echo mode the client stands on both sides. */
static struct channel *source_of(struct connection *connection, enum side side) {
    return connection_channel(connection, connection->terms->is_echo ? CLIENT : side);
}

/* Whether all that this side will ever send is in the other side's socket. */
static bool is_all_passed_on(struct connection *connection, enum side side) {
    return source_of(connection, side)->input != INPUT_OPEN &&
           !connection_target(connection, side)->output;
}

static void note_written(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    if (relay->may_be_undelivered)
        return;
    relay->may_be_undelivered = true;
    connection_schedule(connection);
}

/* Lets each side's transport answer its peer, and end a stream that has ended at its source. */
static void send_control(struct connection *connection) {
    for (enum side side = CLIENT; side <= SERVER; side++) {
        struct channel *to = connection_target(connection, side);
        if (to->transport)
            channel_send_control(to, &connection->worker->buffers,
                                 channel_has_proven_end(source_of(connection, side)),
                                 worker_now(connection->worker));
    }
}

static void pass_end(struct connection *connection, enum side side) {
    struct channel *to = connection_target(connection, side);
    if (source_of(connection, side)->input == INPUT_ENDED && !to->output && !to->shut) {
        channel_shut(to);
        note_written(connection);
    }
}

static void enter(struct connection *connection, enum relay_state state) {
    struct relay *relay = pipeline_context(connection);
    if (relay->state == state)
        return;
    relay->state = state;
    connection_schedule(connection);
}

/*
 * A peer that has closed in order answers our keepalive probes with a reset, though all it sent is
 * here. Unless the survivor has sent something that it did not get, nothing has gone wrong.
 */
static bool has_lost_nothing(struct connection *connection, enum side dead_side) {
    const struct channel *dead = connection_channel(connection, dead_side);
    const struct channel *survivor = connection_target(connection, dead_side);
    return dead->error == EPIPE && dead->input != INPUT_CUT && survivor->error == 0 &&
           survivor->input != INPUT_CUT && !channel_has_unread(survivor) &&
           !channel_has_undelivered_payload(dead);
}

static void close_with_reset(struct connection *connection, enum side dead) {
    const struct channel *channel = connection_channel(connection, dead);
    const char *alert = tls_session_error(tls_session_of(channel));
    /* This is how a TLS 1.3 server refuses our certificate: after our side of the handshake. */
    if (alert && dead == SERVER)
        log_warning_every(SECOND, "TLS with %s/%s has failed: %s", connection->server->pool->name,
                          connection->server->label, alert);
    if (channel->error == CHANNEL_TRANSPORT_ERROR)
        connection_close(connection, CLOSED_TLS_ERROR);
    else
        connection_close(connection, dead == CLIENT ? CLOSED_CLIENT_RESET : CLOSED_SERVER_RESET);
}

/* A reset throws away the send queue, so it waits until the survivor has acknowledged it all. */
static void pass_reset(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    if (relay->state != RELAY_RESETTING) {
        relay->first_dead = connection_channel(connection, CLIENT)->error != 0 ? CLIENT : SERVER;
        /* The survivor's timeout starts now, however long it was idle before. */
        connection_channel(connection, relay->first_dead)->read_at = worker_now(connection->worker);
        enter(connection, RELAY_RESETTING);
    }
    const enum side dead = relay->first_dead;
    struct channel *survivor = connection_target(connection, dead);
    if (connection_channel(connection, dead)->output) {
        output_release(&connection->worker->buffers, &connection_channel(connection, dead)->output);
        survivor->input = INPUT_CUT;
    }
    if (survivor->error == 0)
        pass_end(connection, dead);
    if (survivor->error == 0 &&
        (!is_all_passed_on(connection, dead) || channel_has_undelivered(survivor)))
        return;
    if (has_lost_nothing(connection, dead))
        connection_finish(connection, CLOSED_FINISHED);
    else if (close_race_explains_reset(connection))
        connection_close(connection, CLOSED_FINISHED);
    else
        close_with_reset(connection, dead);
}

/* Acts on what the last reads and writes have shown: passes ends on, and closes after the last. */
static void pass_endings(struct connection *connection) {
    const struct channel *client = connection_channel(connection, CLIENT);
    const struct channel *server = connection_channel(connection, SERVER);
    if (client->transport || server->transport)
        send_control(connection);
    const bool has_ended = client->input != INPUT_OPEN || server->input != INPUT_OPEN;
    if (has_ended && client->error == 0 && server->error == 0) {
        if (is_all_passed_on(connection, CLIENT) && is_all_passed_on(connection, SERVER)) {
            connection_finish(connection, CLOSED_FINISHED);
            return;
        }
        pass_end(connection, CLIENT);
        pass_end(connection, SERVER);
        enter(connection, RELAY_HALF_CLOSED);
    }
    if (client->error != 0 || server->error != 0)
        pass_reset(connection);
}

static void wake_pump(struct connection *connection) {
    if (connection->is_closed)
        return;
    throttle_update(connection);
    paced_drain_hold(connection);
    if (relay_of(connection)->offload != OFFER_TAKEN)
        pump_wake(&connection->worker->pump, &connection->io);
}

static struct connection *connection_of(const struct pump_result *result) {
    return container_of(flow_duplex(result->flow), struct connection, io);
}

static void count_moved(struct connection *connection, const struct pump_result *result) {
    struct worker_counters *counters = connection_counters(connection);
    if (result->flow->source == CLIENT)
        counters_add(counters, COUNT_BYTES_IN, result->read);
    if (result->flow->target == CLIENT)
        counters_add(counters, COUNT_BYTES_OUT, result->written);
    if (connection->server && result->flow->source == CLIENT)
        counter_add(&connection_traffic(connection)->values[TRAFFIC_BYTES_SENT], result->written);
    else if (connection->server)
        counter_add(&connection_traffic(connection)->values[TRAFFIC_BYTES_RECEIVED], result->read);
    throttle_spend(connection, result->flow->source, result->read);
    if (result->read > 0 && result->flow->source == SERVER)
        replies_note_server_spoke(connection);
    if (result->written > 0)
        note_written(connection);
}

/* Errors come before endings: a connection that lost bytes must not pass on an orderly end. */
void relay_on_moved(const struct pump_result *results, size_t count) {
    for (size_t i = 0; i < count; i++) {
        count_moved(connection_of(&results[i]), &results[i]);
        if (results[i].error < 0)
            connection_close_for(connection_of(&results[i]), results[i].error, results[i].failed);
    }
    /* What a server sent in the same round cannot be the reply to these bytes. */
    for (size_t i = 0; i < count; i++)
        if (results[i].read > 0 && results[i].flow->source == CLIENT)
            replies_note_client_spoke(connection_of(&results[i]));
    for (size_t i = 0; i < count; i++) {
        struct connection *connection = connection_of(&results[i]);
        if (!connection->is_closed)
            pass_endings(connection);
        if (connection->terms->offloads && results[i].read > 0 && !connection->is_closed)
            offloaded_note_traffic(connection);
        wake_pump(connection);
    }
}

static void on_ready(struct connection *connection, enum side side) {
    const bool is_forwarded =
        relay_has_record(relay_of(connection)) && offloaded_refresh(connection);
    if (side == SERVER)
        replies_note_readable(connection);
    wake_pump(connection);
    if (is_forwarded || connection_channel(connection, side)->error != 0)
        pass_endings(connection);
}

static void on_active(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    counters_add(connection_counters(connection), COUNT_BYTES_IN, connection_bytes_in(connection));
    relay->may_be_undelivered = true; /* it soon will be, and this saves setting the timer twice */
    relay->client_spoke_last = connection_bytes_in(connection) > 0;

    /* Time spent on a header, a hello or a wait for a server is not idle time. */
    struct channel *client = connection_channel(connection, CLIENT);
    client->read_at = client->written_at = worker_now(connection->worker);
    connection_schedule(connection);
    wake_pump(connection);
    pass_endings(connection);
}

static nanos next_deadline(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    const nanos unthrottled = throttle_deadline(connection);
    const nanos drained = paced_drain_deadline(connection);
    const nanos other = MIN(unthrottled, drained);
    if (relay->state != RELAY_RESETTING) {
        const nanos idle = idle_deadline(connection);
        return MIN(idle, other);
    }
    const nanos now = worker_now(connection->worker);
    const nanos quiet = now - connection_progress_at(connection);
    const nanos poll = now + relay_delivery_poll(quiet);
    return MIN(MIN(poll, other), quiet < RESET_TIMEOUT ? now - quiet + RESET_TIMEOUT : NEVER);
}

static void check_survivor(struct connection *connection, enum side dead) {
    const nanos now = worker_now(connection->worker);
    channel_check_delivery(connection_target(connection, dead), now);
    channel_check_peer(connection_target(connection, dead), connection->terms->keepalive);
    const nanos progress = connection_progress_at(connection);
    if (now - progress >= RESET_TIMEOUT && !has_lost_nothing(connection, dead))
        close_with_reset(connection, dead);
    else if (now >= clock_deadline(progress + RESET_TIMEOUT, connection->terms->half_closed))
        connection_close(connection, CLOSED_HALF_CLOSED);
}

static void on_timeout(struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    offloaded_refresh(connection);
    throttle_update(connection);
    if (relay->state == RELAY_RESETTING)
        check_survivor(connection, relay->first_dead);
    else
        idle_check(connection);
    if (!connection->is_closed)
        pass_endings(connection);
    if (!connection->is_closed)
        paced_drain_check(connection);
    wake_pump(connection);
}

static const char *state_name(const struct connection *connection) {
    static const char *const names[] = {"open", "half_closed", "resetting"};
    const struct relay *relay = pipeline_context(connection);
    return names[relay->state];
}

static bool can_move(const struct connection *connection) {
    return relay_of(connection)->state != RELAY_RESETTING &&
           !relay_has_record(relay_of(connection));
}

static void on_closed(struct connection *connection) {
    pump_forget(&connection->worker->pump, &connection->io);
}

static void save(const struct connection *connection, struct state_writer *writer) {
    offloaded_save(connection, writer, TAG_OFFLOADED);
}

static int restore(struct connection *connection, struct state_record record,
                   const struct state_reader *reader) {
    const bool has_server = connection->server && connection_channel(connection, SERVER)->fd >= 0;
    if (connection->setup || has_server == connection->terms->is_echo)
        return -EBADMSG;
    const int result = offloaded_restore(connection, state_find(record, TAG_OFFLOADED), reader);
    if (result == 0)
        wake_pump(connection);
    return result;
}

const struct handler relay_handler = {
    .name = "relay",
    .context_size = sizeof(struct relay),
    .fields = relay_fields,
    .active = on_active,
    .ready = on_ready,
    .deadline = next_deadline,
    .timeout = on_timeout,
    .state_name = state_name,
    .can_move = can_move,
    .closing = offloaded_close,
    .closed = on_closed,
    .save = save,
    .restore = restore,
};
