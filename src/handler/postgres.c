/*
 * `protocol: postgres`: answers the requests for encryption that come before a client's
 * ClientHello, and turns away plain text where that is unsafe.
 */
#include "handler/postgres.h"

#include "connection/pipeline.h"
#include "connection/worker.h"
#include "handler/preread.h"
#include "wire/postgres.h"

/* A session that is older has logged in: servers allow a minute for that, by default. */
#define LOGIN_TIME_MAX (2 * MINUTE)

/* It holds a connection whose end may be followed by a retry in plain text. */
extern const struct handler postgres_handler;

struct negotiation {
    bool declined_gssenc;
    bool declined_ssl;
};

#define OBJECT struct negotiation
static const struct state_field negotiation_fields[] = {
    STATE_FLAG(HANDLER_FIRST_TAG, declined_gssenc),
    STATE_FLAG(HANDLER_FIRST_TAG + 1, declined_ssl),
    {0},
};
#undef OBJECT

/* Only a few bytes ever go this way, so the socket has room. Returns whether it is still open. */
static bool reply(struct connection *connection, const void *bytes, size_t length) {
    const int fd = connection_channel(connection, CLIENT)->fd;
    if (send(fd, bytes, length, MSG_NOSIGNAL | MSG_DONTWAIT) != (ssize_t)length)
        connection_close(connection, CLOSED_CLIENT_RESET);
    return !connection->is_closed;
}

static bool reads_hello(const struct listener_config *config) {
    return config->tls.enabled || config->route_count > 0;
}

/* Otherwise the server has the plain stream, and negotiates for itself. */
static bool negotiates(const struct listener *listener) {
    if (reads_hello(listener->config))
        return true;
    pthread_mutex_lock(&listener->to->lock);
    const bool pool_has_tls = pool_config(listener->to)->tls.enabled;
    pthread_mutex_unlock(&listener->to->lock);
    return pool_has_tls;
}

/* Why a client may not log in without TLS, or NULL if it may. */
static const char *plain_text_objection(struct connection *connection) {
    const struct listener_config *config = connection_config(connection);
    const struct ip ip = connection_client_ip(connection);
    if (config->tls.enabled)
        return "culvert: this port requires TLS; sslmode=require shows why an attempt with it "
               "failed";
    if (!config->to)
        return "culvert: this port finds the cluster by the host name in TLS, and this connection "
               "has no TLS; use a host name that has a route, and sslmode=require";
    if (postgres_clients_may_retry(postgres_clients_of(connection), &ip, connection->started))
        return "culvert: this address has just asked for a cluster by name, and without TLS it "
               "would reach another; use sslmode=require";
    return NULL;
}

static void on_startup_message(struct connection *connection) {
    const char *objection = plain_text_objection(connection);
    uint8_t refusal[POSTGRES_REFUSAL_MAX];
    if (!objection)
        pipeline_next(connection);
    else if (reply(connection, refusal, postgres_encode_refusal(objection, refusal)))
        connection_finish(connection, connection_config(connection)->tls.enabled ? CLOSED_NOT_TLS
                                                                                 : CLOSED_NO_ROUTE);
}

static void accept_tls(struct connection *connection, size_t request_length) {
    preread_discard(connection, request_length);
    connection->setup->owes_ssl_request = connection_config(connection)->route_count > 0;
    if (reply(connection, "S", 1))
        pipeline_next(connection);
}

/* Each kind may be asked for once. Returns whether the client has another opening to send. */
static bool decline(struct connection *connection, size_t request_length, bool *declined) {
    if (*declined) {
        connection_close(connection, CLOSED_BAD_HELLO);
        return false;
    }
    *declined = true;
    preread_discard(connection, request_length);
    return reply(connection, "N", 1);
}

/* Returns whether the client has another opening to send. */
static bool answer(struct connection *connection, enum postgres_opening opening, size_t length) {
    struct negotiation *negotiation = pipeline_context(connection);
    if (opening == POSTGRES_STARTUP_MESSAGE)
        on_startup_message(connection);
    else if (opening == POSTGRES_CANCEL_REQUEST || !negotiates(connection->setup->listener))
        pipeline_next(connection);
    else if (opening == POSTGRES_GSSENC_REQUEST) /* it would hide the name, as it has none */
        return decline(connection, length, &negotiation->declined_gssenc);
    else if (!reads_hello(connection_config(connection)))
        return decline(connection, length, &negotiation->declined_ssl);
    else
        accept_tls(connection, length);
    return false;
}

static void on_ready(struct connection *connection, enum side side) {
    (void)side;
    enum wire_result result;
    do {
        const struct preread bytes = preread_bytes(connection);
        enum postgres_opening opening;
        size_t length;
        result = postgres_parse(bytes.data, bytes.length, &opening, &length);
        if (result == WIRE_DONE && !answer(connection, opening, length))
            return;
    } while (result == WIRE_DONE || (result == WIRE_MORE && preread_more(connection)));

    /* What is no opening may be direct TLS, or else is for `to`. */
    if (result == WIRE_TOO_LONG)
        connection_close(connection, CLOSED_BAD_HELLO);
    else if (result == WIRE_INVALID || preread_has_ended(connection))
        pipeline_next(connection);
}

static void on_active(struct connection *connection) {
    connection_schedule(connection);
    on_ready(connection, CLIENT);
}

static int expect_retry(const struct connection *connection) {
    const struct ip ip = connection_client_ip(connection);
    return postgres_clients_expect_retry(postgres_clients_of(connection), &ip,
                                         worker_now(connection->worker));
}

/* Its retry may reach another worker before this one has seen it close, so it counts from now. */
int postgres_guard_retry(struct connection *connection) {
    const struct listener *listener = connection->setup->listener;
    if (listener->config->tls.enabled || !listener->to || connection->setup->pool == listener->to)
        return 0;
    pipeline_hold(connection, &postgres_handler, true);
    return expect_retry(connection);
}

static void on_closed(struct connection *connection) {
    const nanos age = worker_now(connection->worker) - connection->started;
    if (pipeline_is_held(connection, &postgres_handler) &&
        (connection->setup || age - connection->connect_time < LOGIN_TIME_MAX))
        expect_retry(connection);
}

const struct handler postgres_handler = {
    .name = "negotiating",
    .context_size = sizeof(struct negotiation),
    .fields = negotiation_fields,
    .is_needed = postgres_is_spoken,
    .active = on_active,
    .ready = on_ready,
    .deadline = preread_deadline,
    .timeout = preread_time_out,
    .state_name = preread_routing_state,
    .closed = on_closed,
};
