/*
 * The last handler, for proxy and echo alike. The pump moves its bytes; this file decides how it
 * ends.
 *
 *   one side              the other gets                         then
 *   --------------------  -------------------------------------  ---------------------------
 *   ends its stream       every byte, then FIN                   half_closed
 *   ends it, second       every byte, then FIN                   closed: finished
 *   resets, or vanishes   every byte that arrived, then a reset  resetting, then closed
 *   ends, then is gone    every byte, FIN, and a reset only if   resetting, then closed
 *                         bytes of its own were lost
 *   is cut by us          a reset at once, as that side does     closed: a timeout, kill, ...
 */
#include "connection/relay.h"

#include <errno.h>

#include "connection/idle.h"
#include "connection/pipeline.h"
#include "connection/worker.h"

/* How long the survivor of a reset may go without taking a byte. */
#define RESET_PATIENCE (5 * SECOND)

/* No event says that a send queue has emptied, so it is polled: often at first, then less so. */
#define RESET_POLL_MIN (2 * MILLISECOND)
#define RESET_POLL_MAX SECOND

static struct channel *far_side(struct connection *connection, enum side side) {
    return connection_channel(connection, side == CLIENT ? SERVER : CLIENT);
}

/* Whether all that this side will ever send is in the other side's socket. */
static bool is_spent(struct connection *connection, enum side side) {
    return connection_channel(connection, side)->input != INPUT_OPEN &&
           !far_side(connection, side)->unsent;
}

static void pass_end(struct connection *connection, enum side side) {
    struct channel *to = far_side(connection, side);
    if (connection_channel(connection, side)->input == INPUT_ENDED && !to->unsent && !to->shut)
        channel_shut(to);
}

static void enter(struct connection *connection, enum connection_state state) {
    if (connection->state == state)
        return;
    connection->state = state;
    connection_schedule(connection);
}

/*
 * A peer that has closed in order answers our keepalive probes with a reset, though all it sent is
 * here. Unless the survivor has sent something that it did not get, nothing has gone wrong.
 */
static bool is_unharmed(struct connection *connection) {
    const struct channel *dead = &connection->channels[connection->first_dead];
    const struct channel *survivor = far_side(connection, connection->first_dead);
    return dead->error == EPIPE && dead->input != INPUT_CUT && survivor->error == 0 &&
           survivor->input != INPUT_CUT && !channel_has_unread(survivor) &&
           !channel_has_undelivered(dead);
}

static void close_with_reset(struct connection *connection) {
    connection_close(connection,
                     connection->first_dead == CLIENT ? CLOSED_CLIENT_RESET : CLOSED_SERVER_RESET);
}

static void note_death(struct connection *connection) {
    connection->first_dead = connection->channels[CLIENT].error != 0 ? CLIENT : SERVER;
    /* The survivor's patience starts now, however long it was idle before. */
    connection->channels[connection->first_dead].read_at = worker_now(connection->worker);
    enter(connection, STATE_RESETTING);
}

/* A reset throws away the send queue, so it waits until the survivor has acknowledged it all. */
static void pass_reset(struct connection *connection) {
    if (connection->state != STATE_RESETTING)
        note_death(connection);
    const enum side dead = connection->first_dead;
    struct channel *survivor = far_side(connection, dead);
    if (connection->channels[dead].unsent) {
        stock_release(&connection->worker->stock, &connection->channels[dead].unsent);
        survivor->input = INPUT_CUT;
    }
    if (survivor->error == 0)
        pass_end(connection, dead);
    if (survivor->error == 0 && (!is_spent(connection, dead) || channel_has_undelivered(survivor)))
        return;
    if (is_unharmed(connection))
        connection_finish(connection, CLOSED_FINISHED);
    else
        close_with_reset(connection);
}

static bool has_error(const struct connection *connection) {
    return connection->channels[CLIENT].error != 0 || connection->channels[SERVER].error != 0;
}

static void pass_ends(struct connection *connection) {
    if (is_spent(connection, CLIENT) && is_spent(connection, SERVER)) {
        connection_finish(connection, CLOSED_FINISHED);
        return;
    }
    pass_end(connection, CLIENT);
    pass_end(connection, SERVER);
    enter(connection, STATE_HALF_CLOSED);
}

void relay_settle(struct connection *connection) {
    const bool has_ended = connection->channels[CLIENT].input != INPUT_OPEN ||
                           connection->channels[SERVER].input != INPUT_OPEN;
    if (has_ended && !has_error(connection))
        pass_ends(connection);
    if (has_error(connection))
        pass_reset(connection);
}

static void on_ready(struct connection *connection, enum side side) {
    pump_wake(connection);
    if (connection->channels[side].error != 0)
        relay_settle(connection);
}

static void on_active(struct connection *connection) {
    free(take_pointer(connection->setup));
    tally_add(connection->tally, COUNT_BYTES_IN, connection_bytes_in(connection));

    /* Time spent on a handshake or a wait for a server is not idle time. */
    struct channel *client = &connection->channels[CLIENT];
    client->read_at = client->written_at = worker_now(connection->worker);
    connection->state = STATE_OPEN;
    connection_schedule(connection);
    pump_wake(connection);
    relay_settle(connection);
}

static nanos next_deadline(const struct connection *connection) {
    if (connection->state != STATE_RESETTING)
        return MIN(idle_deadline(connection), pump_deadline(connection));
    const nanos now = worker_now(connection->worker);
    const nanos quiet = now - connection_progress_at(connection);
    const nanos poll = now + MIN(MAX(quiet / 8, RESET_POLL_MIN), RESET_POLL_MAX);
    return MIN(MIN(poll, pump_deadline(connection)),
               quiet < RESET_PATIENCE ? now - quiet + RESET_PATIENCE : NEVER);
}

static void poll_reset(struct connection *connection) {
    const nanos now = worker_now(connection->worker);
    channel_check_delivery(far_side(connection, connection->first_dead), now);
    const nanos progress = connection_progress_at(connection);
    const nanos half_closed = connection->listener->config->timeouts.half_closed;
    if (now - progress >= RESET_PATIENCE && !is_unharmed(connection))
        close_with_reset(connection);
    else if (now >= clock_deadline(progress + RESET_PATIENCE, half_closed))
        connection_close(connection, CLOSED_HALF_CLOSED);
    else
        pass_reset(connection);
}

static void on_timeout(struct connection *connection) {
    pump_unthrottle(connection);
    if (connection->state == STATE_RESETTING)
        poll_reset(connection);
    else
        idle_check(connection);
}

const struct handler relay_handler = {
    .states = 1U << STATE_OPEN | 1U << STATE_HALF_CLOSED | 1U << STATE_RESETTING,
    .active = on_active,
    .ready = on_ready,
    .deadline = next_deadline,
    .timeout = on_timeout,
    .closed = pump_forget,
};
