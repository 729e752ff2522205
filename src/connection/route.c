/* Picks the pool by the server name in the client's TLS ClientHello. */
#include "connection/handshake.h"
#include "connection/pipeline.h"
#include "connection/worker.h"
#include "wire/hello.h"

/* Without a pool of its own, a client goes to the listener's `to`. */
static void send_to(struct connection *connection, struct pool *pool) {
    connection->setup->ticket.pool = pool;
    if (pool || connection->listener->to)
        pipeline_next(connection);
    else
        connection_close(connection, CLOSED_NO_ROUTE);
}

static void route_by_name(struct connection *connection, const char *name) {
    connection->server_name = name[0] ? strdup(name) : NULL;
    if (name[0] && !connection->server_name)
        connection_close(connection, CLOSED_NO_RESOURCES);
    else
        send_to(connection, listener_route(connection->listener, name));
}

/* There will be no hello. That is a fault in a TLS client; any other speaks another protocol. */
static void give_up(struct connection *connection, enum counter_id fault) {
    const struct handshake bytes = handshake_bytes(connection);
    if (bytes.length > 0 && hello_is_tls(bytes.data, bytes.length))
        connection_close(connection, fault);
    else
        send_to(connection, NULL);
}

static void on_ready(struct connection *connection, enum side side) {
    (void)side;
    char name[HOST_MAX + 1];
    enum wire_result result;
    do {
        const struct handshake bytes = handshake_bytes(connection);
        result = hello_parse(&connection->setup->hello, bytes.data, bytes.length, name);
    } while (result == WIRE_MORE && handshake_read(connection));

    if (result == WIRE_DONE)
        route_by_name(connection, name);
    else if (result != WIRE_MORE || handshake_has_ended(connection))
        give_up(connection, CLOSED_BAD_HELLO);
}

/* The hello may have come in with a PROXY header. */
static void on_active(struct connection *connection) {
    connection->state = STATE_ROUTING;
    connection_schedule(connection);
    on_ready(connection, CLIENT);
}

static void on_timeout(struct connection *connection) {
    if (handshake_deadline(connection) <= worker_now(connection->worker))
        give_up(connection, CLOSED_HANDSHAKE_TIMEOUT);
}

static bool is_needed(const struct listener_config *config) {
    return config->route_count > 0;
}

const struct handler route_handler = {
    .states = 1U << STATE_ROUTING,
    .is_needed = is_needed,
    .active = on_active,
    .ready = on_ready,
    .deadline = handshake_deadline,
    .timeout = on_timeout,
};
