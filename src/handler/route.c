/* Picks the pool by the server name in the client's TLS ClientHello. */
#include "connection/pipeline.h"
#include "connection/worker.h"
#include "handler/preread.h"
#include "wire/hello.h"

/* Without a pool of its own, a client goes to the listener's `to`. */
static void send_to(struct connection *connection, struct pool *pool) {
    connection->setup->pool = pool ?: connection->setup->listener->to;
    if (connection->setup->pool)
        pipeline_next(connection);
    else
        connection_close(connection, CLOSED_NO_ROUTE);
}

/* There will be no hello. That is a fault in a TLS client; any other speaks another protocol. */
static void give_up(struct connection *connection, enum counter_id fault) {
    const struct preread bytes = preread_bytes(connection);
    if (hello_is_tls(bytes.data, bytes.length))
        connection_close(connection, fault);
    else
        send_to(connection, NULL);
}

static void on_ready(struct connection *connection, enum side side) {
    (void)side;
    struct hello_progress *progress = pipeline_context(connection);
    char name[HOST_MAX + 1];
    enum wire_result result;
    do {
        const struct preread bytes = preread_bytes(connection);
        result = hello_parse(progress, bytes.data, bytes.length, name);
    } while (result == WIRE_MORE && preread_more(connection));

    if (result == WIRE_DONE && name[0] && !(connection->server_name = strdup(name)))
        connection_close(connection, CLOSED_NO_RESOURCES);
    else if (result == WIRE_DONE)
        send_to(connection, listener_route(connection->setup->listener, name));
    else if (result != WIRE_MORE || preread_has_ended(connection))
        give_up(connection, CLOSED_BAD_HELLO);
}

/* The hello may have come in with a PROXY header. */
static void on_active(struct connection *connection) {
    connection_schedule(connection);
    on_ready(connection, CLIENT);
}

static void on_timeout(struct connection *connection) {
    if (preread_deadline(connection) <= worker_now(connection->worker))
        give_up(connection, CLOSED_HANDSHAKE_TIMEOUT);
}

static bool is_needed(const struct listener_config *config) {
    return config->route_count > 0;
}

/* An upgrade does not carry the context: the parser finds its place again. */
const struct handler route_handler = {
    .name = "routing",
    .context_size = sizeof(struct hello_progress),
    .is_needed = is_needed,
    .active = on_active,
    .ready = on_ready,
    .deadline = preread_deadline,
    .timeout = on_timeout,
};
