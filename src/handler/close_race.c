#include "handler/close_race.h"

#include "connection/worker.h"
#include "handler/offloaded.h"
#include "tls/session.h"

/* Room for a protocol's closing message and a TLS alert. To lose more is to lose a reply. */
#define CLOSING_REPLY_MAX 256

/* A reset that an alert has drawn comes within a round trip of it. */
#define RESET_DELAY_MAX SECOND

/* The longest record that sets `ends_in_alert`. An alert and another record are always longer. */
#define ALERT_RECORD_MAX 31

/*
 * For TLS that is passed through. Two bytes of data, such as MQTT's ping, look like an alert in
 * TLS 1.3. So it takes one from each side, and the reset right after them.
 */
static bool has_exchanged_alerts(const struct connection *connection) {
    const struct channel *client = &connection->io.channels[CLIENT];
    const struct channel *server = &connection->io.channels[SERVER];
    const nanos passed_at = MAX(client->written_at, server->written_at);
    return client->ends_in_alert && server->ends_in_alert &&
           worker_now(connection->worker) - passed_at < RESET_DELAY_MAX;
}

static bool has_closed_tls(const struct channel *channel, bool has_alerts) {
    return tls_session_of(channel) ? !channel->transport->awaits_end : has_alerts;
}

static bool has_ended(const struct channel *channel, bool has_alerts) {
    return has_closed_tls(channel, has_alerts) || channel->input == INPUT_ENDED ||
           channel->error == EPIPE;
}

static bool has_failed(const struct channel *channel) {
    return channel->error != 0 && channel->error != EPIPE && channel->error != ECONNRESET;
}

/* A server that closes with the client's alert unread resets, and may acknowledge only the rest. */
static bool has_lost_payload(const struct channel *client, const struct channel *server,
                             bool has_alerts) {
    const uint32_t alert = server->transport ? server->transport->end_length
                           : has_alerts      ? ALERT_RECORD_MAX
                                             : 0;
    const uint64_t unwritten = client->bytes_read - MIN(server->bytes_written, client->bytes_read);
    return (unwritten > 0 && !has_alerts) ||
           channel_count_undelivered(client, server) > alert + server->shut; /* a FIN counts too */
}

bool close_race_explains_reset(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    const struct channel *client = &connection->io.channels[CLIENT];
    const struct channel *server = &connection->io.channels[SERVER];
    if (relay->offload == OFFER_TAKEN)
        return offloaded_client_has_left(connection, CLOSING_REPLY_MAX);
    const bool has_alerts = has_exchanged_alerts(connection);
    if (connection->terms->is_echo || has_failed(client) || has_failed(server) ||
        !has_ended(client, has_alerts) ||
        channel_count_undelivered(server, client) > CLOSING_REPLY_MAX)
        return false;
    if (server->error == 0) /* it has acknowledged everything, or the reset would still wait */
        return true;
    return (has_closed_tls(client, has_alerts) || has_closed_tls(server, has_alerts)) &&
           (has_ended(server, has_alerts) || client->error != 0) &&
           !has_lost_payload(client, server, has_alerts);
}
