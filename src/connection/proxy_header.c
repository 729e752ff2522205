/* Reads a trusted peer's PROXY header, and takes the client's address from it. */
#include "connection/handshake.h"
#include "connection/pipeline.h"
#include "connection/worker.h"

static void accept_header(struct connection *connection, const struct proxy_header *header,
                          size_t length) {
    if (header->source.has_ip) {
        connection->client = header->source;
        connection->setup->destination = header->destination;
    }
    handshake_discard(connection, length);
    pipeline_next(connection);
}

static void on_ready(struct connection *connection, enum side side) {
    (void)side;
    struct proxy_header header;
    size_t length = 0;
    enum wire_result result = WIRE_MORE;
    while (result == WIRE_MORE && handshake_read(connection)) {
        const struct handshake bytes = handshake_bytes(connection);
        result = proxy_parse(bytes.data, bytes.length, &header, &length);
    }
    if (result == WIRE_DONE)
        accept_header(connection, &header, length);
    else if (result != WIRE_MORE || handshake_has_ended(connection))
        connection_close(connection, CLOSED_BAD_PROXY_HEADER);
}

static void on_active(struct connection *connection) {
    if (!connection->behind_proxy) {
        pipeline_next(connection);
        return;
    }
    connection->state = STATE_PROXY_HEADER;
    connection_schedule(connection);
}

static void on_timeout(struct connection *connection) {
    if (handshake_deadline(connection) <= worker_now(connection->worker))
        connection_close(connection, CLOSED_HANDSHAKE_TIMEOUT);
}

static bool is_needed(const struct listener_config *config) {
    return config->accept_proxy.is_set;
}

const struct handler proxy_header_handler = {
    .states = 1U << STATE_PROXY_HEADER,
    .is_needed = is_needed,
    .active = on_active,
    .ready = on_ready,
    .deadline = handshake_deadline,
    .timeout = on_timeout,
};
