#include "connection/handshake.h"

#include <errno.h>

#include "connection/worker.h"

#define READ_SIZE (16 * KIB)

static struct unsent **kept_bytes(struct connection *connection) {
    return &connection_channel(connection, SERVER)->unsent;
}

struct handshake handshake_bytes(struct connection *connection) {
    const struct unsent *kept = *kept_bytes(connection);
    if (!kept)
        return (struct handshake){(const uint8_t *)"", 0};
    return (struct handshake){(const uint8_t *)kept->data + kept->offset, kept->length};
}

bool handshake_read(struct connection *connection) {
    struct channel *client = &connection->channels[CLIENT];
    char data[READ_SIZE];
    size_t length = 0;
    while (length == 0 && client->readable && client->input == INPUT_OPEN) {
        const ssize_t result = recv(client->fd, data, sizeof data, MSG_DONTWAIT);
        length = channel_note_recv(client, result < 0 ? -errno : result, sizeof data,
                                   worker_now(connection->worker));
    }
    if (length == 0)
        return false;
    if (connection->screened && !handshake_screen(connection, data, length))
        connection_close(connection, CLOSED_UNTRUSTED_PROXY_HEADER);
    else if (stock_append(&connection->worker->stock, kept_bytes(connection), data, length) < 0)
        connection_close(connection, CLOSED_NO_RESOURCES);
    return connection->state != STATE_CLOSED;
}

bool handshake_has_ended(struct connection *connection) {
    const enum input input = connection->channels[CLIENT].input;
    if (input == INPUT_CUT)
        connection_close(connection, CLOSED_CLIENT_RESET);
    return input == INPUT_ENDED && connection->state != STATE_CLOSED;
}

void handshake_discard(struct connection *connection, size_t length) {
    stock_consume(&connection->worker->stock, kept_bytes(connection), length);
    connection->channels[CLIENT].bytes_read -= length;
}

nanos handshake_deadline(const struct connection *connection) {
    return clock_deadline(connection->started, connection->listener->config->timeouts.handshake);
}

/*
 * The start of a signature is passed on, since holding it back would stall a client that really
 * sent just "P". The bytes that complete one never are, so the server cannot be fooled.
 */
bool handshake_screen(struct connection *connection, const char *data, size_t length) {
    const enum wire_result result = proxy_scan(&connection->scan, (const uint8_t *)data, length);
    connection->screened = result == WIRE_MORE;
    return result != WIRE_DONE;
}
