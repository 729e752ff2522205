/* Picks the pool by the server name and the protocols in the client's TLS ClientHello. */
#include "connection/pipeline.h"
#include "connection/trace.h"
#include "connection/worker.h"
#include "handler/postgres.h"
#include "handler/preread.h"
#include "wire/hello.h"

enum {
    TAG_ALPN = HANDLER_FIRST_TAG
};

/* It holds a connection whose route has chosen its protocol. */
extern const struct handler route_handler;

/* Without a route, a client goes to the listener's `to`. An HTTP request may yet name a host. */
static void send_to(struct connection *connection, const struct route *route) {
    struct setup *setup = connection->setup;
    const struct listener_config *config = connection_config(connection);
    const bool sent_ssl_request = setup->owes_ssl_request;
    setup->pool = route ? route->pool : setup->listener->to;
    setup->passthrough = !config->tls.enabled || (route && route->config->passthrough);
    setup->owes_ssl_request &= setup->passthrough;
    trace_note(connection, TRACE_ROUTED, NULL);
    if (!setup->pool && config->protocol != PROTOCOL_HTTP)
        connection_close(connection, CLOSED_NO_ROUTE);
    else if (sent_ssl_request && postgres_guard_retry(connection) < 0)
        connection_close(connection, CLOSED_NO_RESOURCES);
    else
        pipeline_next(connection);
}

/* There will be no hello. That is a fault in a TLS client; any other speaks another protocol. */
static void give_up(struct connection *connection, enum counter_id fault) {
    const struct preread bytes = preread_bytes(connection);
    if (hello_is_tls(bytes.data, bytes.length) || connection->setup->owes_ssl_request)
        connection_close(connection, fault);
    else
        send_to(connection, NULL);
}

static void on_hello(struct connection *connection, const char *name) {
    const struct listener *listener = connection->setup->listener;
    const struct preread bytes = preread_bytes(connection);
    struct hello_alpn offered;
    offered.length = 0;
    if (listener->routes_by_alpn &&
        hello_read_alpn(bytes.data, bytes.length, &offered) != WIRE_DONE) {
        connection_close(connection, CLOSED_BAD_HELLO);
        return;
    }
    const struct route *route = listener_route(listener, name, &offered);
    connection->setup->alpn = route ? route_protocol(route, &offered) : NULL;
    pipeline_hold(connection, &route_handler, connection->setup->alpn != NULL);
    send_to(connection, route);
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
        on_hello(connection, name);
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

static void save(const struct connection *connection, struct state_writer *writer) {
    if (connection->setup)
        state_put_text(writer, TAG_ALPN, connection->setup->alpn);
}

static int restore(struct connection *connection, struct state_record record,
                   const struct state_reader *reader) {
    (void)reader;
    const char *alpn = state_text(state_find(record, TAG_ALPN));
    if (!alpn || !connection->setup)
        return 0;
    for_each_route (route, connection_config(connection))
        for (size_t i = 0; i < route->alpn_count; i++)
            if (strcmp(route->alpn[i], alpn) == 0) {
                connection->setup->alpn = route->alpn[i];
                return 0;
            }
    return -EBADMSG;
}

static bool is_needed(const struct listener_config *config) {
    return config->route_count > 0 && (config->protocol != PROTOCOL_HTTP || config->tls.enabled);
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
    .save = save,
    .restore = restore,
};
