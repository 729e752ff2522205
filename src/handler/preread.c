#include "handler/preread.h"

#include "connection/worker.h"

#define READ_SIZE (16 * KIB)

struct preread preread_bytes(struct connection *connection) {
    const struct output *kept = connection_target(connection, CLIENT)->output;
    if (!kept)
        return (struct preread){(const uint8_t *)"", 0};
    return (struct preread){(const uint8_t *)kept->data + kept->offset, kept->length};
}

bool preread_more(struct connection *connection) {
    struct channel *client = connection_channel(connection, CLIENT);
    char data[READ_SIZE], room[TRANSPORT_DECODE_ROOM(READ_SIZE)];
    while (client->readable && client->input == INPUT_OPEN && !connection->is_closed) {
        struct transfer read = {.data = data, .length = sizeof data, .room = room};
        int result = channel_read(client, &read, worker_now(connection->worker));
        if (result == 0 && read.length > 0)
            result = output_append(&connection->worker->buffers,
                                   &connection_target(connection, CLIENT)->output, read.data,
                                   read.length);
        if (result < 0)
            connection_close_for(connection, result, client);
        else if (read.length > 0)
            return true;
    }
    return false;
}

bool preread_has_ended(struct connection *connection) {
    const enum input input = connection_channel(connection, CLIENT)->input;
    if (input == INPUT_CUT)
        connection_close(connection, CLOSED_CLIENT_RESET);
    return input == INPUT_ENDED && !connection->is_closed;
}

void preread_discard(struct connection *connection, size_t length) {
    output_consume(&connection->worker->buffers, &connection_target(connection, CLIENT)->output,
                   length);
    connection_channel(connection, CLIENT)->bytes_read -= length;
}

nanos preread_deadline(const struct connection *connection) {
    return clock_deadline(connection->started, connection_config(connection)->timeouts.handshake);
}

void preread_time_out(struct connection *connection) {
    if (preread_deadline(connection) <= worker_now(connection->worker))
        connection_close(connection, CLOSED_HANDSHAKE_TIMEOUT);
}

const char *preread_routing_state(const struct connection *connection) {
    (void)connection;
    return "routing";
}
