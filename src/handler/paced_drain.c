#include "handler/paced_drain.h"

#include "connection/worker.h"
#include "handler/offloaded.h"
#include "pool/server.h"

/* A reply counts as whole once the server has been silent for this long. */
#define REPLY_GAP (50 * MILLISECOND)

/* If the server is still sending after this, the two do not take turns, and the client goes on. */
#define HOLD_TIME (4 * REPLY_GAP)

static bool has_turn(const struct connection *connection) {
    return connection->drain_at <= worker_now(connection->worker) && connection->server;
}

static bool awaits_reply(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    return relay->client_spoke_last;
}

static nanos hold_ends(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    return relay->hold == HOLD_ON ? connection->io.channels[CLIENT].read_at + HOLD_TIME : NEVER;
}

void paced_drain_hold(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    if (!has_turn(connection))
        relay->hold = HOLD_NONE;
    const bool kernel_holds_request =
        relay->offload == OFFER_TAKEN &&
        offloaded_hold_requests(connection, has_turn(connection) && relay->hold != HOLD_OVER);
    if (!has_turn(connection) || awaits_reply(connection))
        return;
    struct channel *client = connection_channel(connection, CLIENT);
    if (relay->hold == HOLD_NONE && (kernel_holds_request || channel_has_unread(client))) {
        relay->hold = HOLD_ON;
        client->read_at = worker_now(connection->worker);
    } else if (hold_ends(connection) <= worker_now(connection->worker)) {
        relay->hold = HOLD_OVER;
    }
    if (relay->hold != HOLD_OVER)
        connection->io.flows[CLIENT].allowance = 0;
    connection_schedule(connection);
}

nanos paced_drain_deadline(const struct connection *connection) {
    if (!has_turn(connection))
        return connection->server ? connection->drain_at : NEVER;
    const nanos deadline = server_drain_deadline(connection->server, connection->drain_at);
    if (awaits_reply(connection))
        return deadline;
    const nanos now = worker_now(connection->worker);
    const nanos silence = now - connection->io.channels[SERVER].read_at;
    const nanos poll = now + MAX(REPLY_GAP - silence, relay_delivery_poll(silence));
    const nanos released = hold_ends(connection);
    return MIN(MIN(deadline, poll), released);
}

static bool is_between_exchanges(struct connection *connection) {
    const struct channel *client = connection_channel(connection, CLIENT);
    const struct channel *server = connection_channel(connection, SERVER);
    return !awaits_reply(connection) &&
           worker_now(connection->worker) - server->read_at >= REPLY_GAP && !client->output &&
           !server->output && !channel_has_unread(server) && !channel_has_undelivered(client) &&
           !offloaded_has_undelivered(connection, CLIENT);
}

void paced_drain_check(struct connection *connection) {
    if (!has_turn(connection))
        return;
    const nanos deadline = server_drain_deadline(connection->server, connection->drain_at);
    if (deadline == NEVER)
        connection->drain_at = NEVER;
    else if (deadline <= worker_now(connection->worker) || is_between_exchanges(connection))
        connection_close(connection, CLOSED_DRAINED);
}
