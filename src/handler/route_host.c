/* `protocol: http`: picks the pool by the host of the client's first request. */
#include "connection/pipeline.h"
#include "connection/trace.h"
#include "handler/preread.h"
#include "wire/http.h"

/* Until a request says otherwise, the pool is that of its TLS server name, or `to`. */
static void pass_on(struct connection *connection) {
    if (connection->setup->pool)
        pipeline_next(connection);
    else
        connection_close(connection, CLOSED_NO_ROUTE);
}

static void route_by(struct connection *connection, const char *host) {
    const struct listener *listener = connection->setup->listener;
    const struct route *route =
        listener_route(listener, host[0] ? host : connection->server_name ?: "", NULL);
    connection->setup->pool = route ? route->pool : listener->to;
    if (host[0] && !connection->server_name && !(connection->server_name = strdup(host))) {
        connection_close(connection, CLOSED_NO_RESOURCES);
        return;
    }
    trace_note(connection, TRACE_ROUTED, NULL);
    pass_on(connection);
}

/* There will be no request. That is a fault in an HTTP client; any other speaks another protocol.
 */
static void give_up(struct connection *connection, enum counter_id fault) {
    if (http_has_begun(pipeline_context(connection)))
        connection_close(connection, fault);
    else
        pass_on(connection);
}

static enum wire_result parse(struct connection *connection, char host[static HOST_MAX + 1]) {
    const struct preread bytes = preread_bytes(connection);
    return http_parse(pipeline_context(connection), bytes.data, bytes.length, host);
}

static void on_ready(struct connection *connection, enum side side) {
    (void)side;
    char host[HOST_MAX + 1];
    enum wire_result result;
    do
        result = parse(connection, host);
    while (result == WIRE_MORE && preread_more(connection));

    if (result == WIRE_DONE)
        route_by(connection, host);
    else if (result == WIRE_TOO_LONG)
        connection_close(connection, CLOSED_BAD_HELLO);
    else if (result == WIRE_INVALID || preread_has_ended(connection))
        give_up(connection, CLOSED_BAD_HELLO);
}

/* A route for a protocol, or one that leaves TLS alone, was settled by the ClientHello. */
static void on_active(struct connection *connection) {
    if (connection->setup->passthrough || connection->setup->alpn) {
        pass_on(connection);
        return;
    }
    connection_schedule(connection);
    on_ready(connection, CLIENT);
}

static bool is_needed(const struct listener_config *config) {
    return config->protocol == PROTOCOL_HTTP && config->route_count > 0;
}

/*
 * An upgrade does not carry the context: the parser finds its place again. A silent client is not
 * passed on to `to`, since browsers connect ahead of time and name their host later.
 */
const struct handler route_host_handler = {
    .name = "routing_by_host",
    .context_size = sizeof(struct http_progress),
    .is_needed = is_needed,
    .active = on_active,
    .ready = on_ready,
    .deadline = preread_deadline,
    .timeout = preread_time_out,
    .state_name = preread_routing_state,
};
