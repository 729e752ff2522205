/*
 * A CancelRequest comes on a connection of its own, in plain text and without a server name, and
 * its key was inside the session's TLS. So it goes to each server that the client's address has a
 * session with; those that do not know the key ignore it. A server closes once it has acted, and
 * the client waits for that, lest the request hit its next query.
 */
#include "connection/pipeline.h"
#include "connection/worker.h"
#include "handler/postgres.h"
#include "handler/preread.h"
#include "net/socket.h"
#include "wire/postgres.h"
#include "wire/proxy.h"

struct cancel {
    struct cancel_target target;
    nanos deadline;
    bool is_sent;
};

/* After an upgrade it finishes with the present server and then starts over, which does no harm. */
#define OBJECT struct cancel
static const struct state_field cancel_fields[] = {
    STATE_ENUM(HANDLER_FIRST_TAG, target.send_proxy, SEND_PROXY_V2),
    STATE_DEADLINE(HANDLER_FIRST_TAG + 1, deadline),
    STATE_FLAG(HANDLER_FIRST_TAG + 2, is_sent),
    {0},
};
#undef OBJECT

/* It is empty if the client has sent something else. */
static struct preread request_of(struct connection *connection) {
    const struct preread bytes = preread_bytes(connection);
    enum postgres_opening opening;
    size_t length;
    const bool is_cancel =
        postgres_parse(bytes.data, bytes.length, &opening, &length) == WIRE_DONE &&
        opening == POSTGRES_CANCEL_REQUEST;
    return (struct preread){bytes.data, is_cancel ? length : 0};
}

static int connect_to(struct connection *connection, const struct cancel_target *target) {
    const int fd = socket_open(&target->address);
    if (fd < 0)
        return fd;
    struct channel *server = connection_channel(connection, SERVER);
    *server = (struct channel){
        .fd = fd, .output = server->output, .is_unix = address_is_unix(&target->address)};
    return source_connect(fd, &target->address, &target->source)
               ?: connection_watch(connection, SERVER);
}

/* Leaves the present server, if any. Returns whether it is connecting to another. */
static bool try_next_server(struct connection *connection) {
    struct cancel *cancel = pipeline_context(connection);
    const struct ip ip = connection_client_ip(connection);
    do {
        channel_close(connection_channel(connection, SERVER), connection->worker->loop, false);
        if (!postgres_clients_next_target(postgres_clients_of(connection), &ip, &connection->client,
                                          &cancel->target))
            return false;
    } while (connect_to(connection, &cancel->target) != 0);
    cancel->is_sent = false;
    cancel->deadline = clock_deadline(worker_now(connection->worker),
                                      connection_config(connection)->timeouts.connect);
    connection_schedule(connection);
    return true;
}

static void move_on(struct connection *connection) {
    if (!try_next_server(connection))
        connection_finish(connection, CLOSED_FINISHED);
}

/* The socket is new, so it has room for all of it. Returns whether it was sent. */
static bool send_request(struct connection *connection, enum send_proxy send_proxy) {
    const struct preread request = request_of(connection);
    const struct proxy_header no_addresses = {0};
    uint8_t bytes[PROXY_ENCODE_MAX + POSTGRES_OPENING_MAX];
    size_t length = send_proxy == SEND_PROXY_V1   ? proxy_encode_v1(&no_addresses, bytes)
                    : send_proxy == SEND_PROXY_V2 ? proxy_encode_v2(&no_addresses, bytes)
                                                  : 0;
    memcpy(bytes + length, request.data, request.length);
    length += request.length;
    return send(connection_channel(connection, SERVER)->fd, bytes, length,
                MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)length;
}

static void on_ready(struct connection *connection, enum side side) {
    struct cancel *cancel = pipeline_context(connection);
    const struct channel *server = connection_channel(connection, SERVER);
    if (side == CLIENT) /* one that does not wait still wants its query cancelled */
        return;
    bool is_over = server->error != 0 || server->fin_seen;
    if (!is_over && server->writable && !cancel->is_sent) {
        cancel->is_sent = true;
        is_over = !send_request(connection, cancel->target.send_proxy);
    }
    if (is_over)
        move_on(connection);
}

/* Without a session it is plain text like any other, which `to` takes unless TLS is required. */
static void on_active(struct connection *connection) {
    const bool is_cancel = request_of(connection).length > 0;
    if (is_cancel && try_next_server(connection))
        return;
    if (is_cancel && connection_config(connection)->tls.enabled)
        connection_close(connection, CLOSED_NO_ROUTE);
    else
        pipeline_next(connection);
}

static nanos next_deadline(const struct connection *connection) {
    const struct cancel *cancel = pipeline_context(connection);
    return cancel->deadline;
}

static void on_timeout(struct connection *connection) {
    if (next_deadline(connection) <= worker_now(connection->worker))
        move_on(connection);
}

const struct handler postgres_cancel_handler = {
    .name = "cancelling",
    .context_size = sizeof(struct cancel),
    .fields = cancel_fields,
    .is_needed = postgres_is_spoken,
    .active = on_active,
    .ready = on_ready,
    .deadline = next_deadline,
    .timeout = on_timeout,
};

/* It holds each connection that has reached a server, which is how a request finds that server. */
extern const struct handler postgres_session_handler;

static int add_session(struct connection *connection) {
    const struct ip ip = connection_client_ip(connection);
    const int result =
        postgres_clients_add_session(postgres_clients_of(connection), &ip, connection->server);
    pipeline_hold(connection, &postgres_session_handler, result == 0);
    return result;
}

static void on_session_active(struct connection *connection) {
    if (add_session(connection) == 0)
        pipeline_next(connection);
    else
        connection_close(connection, CLOSED_NO_RESOURCES);
}

static void on_session_closed(struct connection *connection) {
    const struct ip ip = connection_client_ip(connection);
    if (pipeline_is_held(connection, &postgres_session_handler))
        postgres_clients_remove_session(postgres_clients_of(connection), &ip, connection->server);
}

static int restore_session(struct connection *connection, struct state_record record,
                           const struct state_reader *reader) {
    (void)record;
    (void)reader;
    return connection->server && !connection->setup ? add_session(connection) : -EBADMSG;
}

const struct handler postgres_session_handler = {
    .name = "postgres_session",
    .is_needed = postgres_is_spoken,
    .active = on_session_active,
    .closed = on_session_closed,
    .restore = restore_session,
};
