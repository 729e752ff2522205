#include "handler/farewell.h"

#include "handler/offloaded.h"
#include "tls/session.h"

/* Room for a protocol's last message and a TLS alert. To lose more is to lose a reply. */
#define FAREWELL_MAX 256

static bool has_closed_tls(const struct channel *channel) {
    return tls_session_of(channel) ? !channel->transport->awaits_end : channel->ends_in_alert;
}

static bool has_ended(const struct channel *channel) {
    return has_closed_tls(channel) || channel->input == INPUT_ENDED || channel->error == EPIPE;
}

static bool has_failed(const struct channel *channel) {
    return channel->error != 0 && channel->error != EPIPE && channel->error != ECONNRESET;
}

bool farewell_explains_reset(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    const struct channel *client = &connection->io.channels[CLIENT];
    const struct channel *server = &connection->io.channels[SERVER];
    if (relay->offload == OFFER_TAKEN)
        return offloaded_client_has_left(connection, FAREWELL_MAX);
    if (connection->terms->is_echo || has_failed(client) || has_failed(server) ||
        !has_ended(client) || channel_count_undelivered(server, client) > FAREWELL_MAX)
        return false;
    if (!has_closed_tls(client) && !has_closed_tls(server))
        return server->error == 0;
    /* A side that closes with the other's alert unread resets, and leaves the last bytes
     * unacknowledged. */
    return (has_ended(server) || client->error != 0) &&
           channel_count_undelivered(client, server) <= FAREWELL_MAX;
}
