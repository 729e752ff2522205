#include "handler/replies.h"

#include "connection/worker.h"

/* What a server sends after this much silence, and unasked, is no part of its last reply. */
#define PUSH_SILENCE (100 * MILLISECOND)

/*
 * A subscriber may acknowledge such a message, and the wait for the next one is then no reply time.
 * So a connection's slow replies count again only after this many prompt ones.
 */
#define PROMPT_REPLIES_AFTER_PUSH 8

void replies_note_readable(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    const struct channel *server = connection_channel(connection, SERVER);
    if (!relay->client_spoke_last && server->readable && server->bytes_read > 0 &&
        worker_now(connection->worker) - server->read_at >= PUSH_SILENCE &&
        connection_channel(connection, CLIENT)->writable)
        relay->prompt_replies_due = PROMPT_REPLIES_AFTER_PUSH;
}

void replies_note_client_spoke(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    if (relay->client_spoke_last && relay->streak != STREAK_BROKEN && connection->server) {
        relay->streak = STREAK_BROKEN;
        counter_add(&connection_traffic(connection)->values[TRAFFIC_FOLLOW_UPS], 1);
    }
    relay->client_spoke_last = true;
}

void replies_note_server_spoke(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    const struct channel *server = connection_channel(connection, SERVER);
    if (!relay->client_spoke_last)
        return;
    relay->client_spoke_last = false;
    relay->streak =
        relay->streak == STREAK_BROKEN ? STREAK_ONE : MIN(relay->streak + 1, STREAK_MANY);
    /* A read has the time of its turn's start, which may be before a write in the same turn. */
    const nanos time = MAX(server->read_at - server->written_at, 0);
    if (!connection->server || (relay->prompt_replies_due > 0 && time >= SLOW_REPLY_MIN))
        return;
    relay->prompt_replies_due -= relay->prompt_replies_due > 0;
    traffic_count_reply(connection_traffic(connection), time, server->read_at);
}

nanos replies_pending_time(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    const struct channel *server = &connection->io.channels[SERVER];
    const bool is_pending = relay->client_spoke_last && relay->streak != STREAK_BROKEN &&
                            relay->prompt_replies_due == 0 && relay->offload != OFFER_TAKEN &&
                            connection->server && server->input == INPUT_OPEN && !server->readable;
    return is_pending ? MAX(worker_now(connection->worker) - server->written_at, 0) : 0;
}
