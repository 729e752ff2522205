/* A listener's `tls`: does the handshake with the client, and keeps the session through upgrades.
 */
#include <openssl/ssl3.h>

#include "connection/pipeline.h"
#include "connection/trace.h"
#include "connection/worker.h"
#include "handler/preread.h"
#include "handler/tls_setup.h"
#include "tls/context.h"
#include "wire/host.h"

/* A hello up to this size is waited for as plain bytes, which cost little and outlast an upgrade.
 */
#define USUAL_HELLO_MAX (4 * KIB)

enum {
    TAG_SESSION = HANDLER_FIRST_TAG,
    TAG_HAS_BEGUN = HANDLER_FIRST_TAG + 1
};

extern const struct handler tls_accept_handler;

static const enum counter_id failure_reasons[] = {
    [TLS_FAILED_OTHERWISE] = CLOSED_TLS_HANDSHAKE,
    [TLS_FAILED_VERSION] = CLOSED_TLS_VERSION,
    [TLS_FAILED_CIPHER] = CLOSED_TLS_CIPHER,
    [TLS_FAILED_ALPN] = CLOSED_TLS_ALPN,
    [TLS_FAILED_NO_CERTIFICATE] = CLOSED_TLS_NO_CERTIFICATE,
    [TLS_FAILED_BAD_CERTIFICATE] = CLOSED_TLS_BAD_CERTIFICATE,
    [TLS_FAILED_BY_ALERT] = CLOSED_TLS_ALERT,
};

static bool is_first_record_due(struct preread bytes) {
    if (bytes.length > 0 && bytes.data[0] != SSL3_RT_HANDSHAKE)
        return false;
    return bytes.length < TLS_HEADER ||
           bytes.length < MIN(TLS_HEADER + (size_t)wire_get_u16(bytes.data + 3), USUAL_HELLO_MAX);
}

/* Returns as tls_setup_step() does. */
static int begin(struct tls_setup *setup) {
    struct connection *connection = setup->connection;
    while (is_first_record_due(preread_bytes(connection)) && preread_more(connection))
        ;
    if (connection->is_closed)
        return -ECANCELED;
    const struct preread hello = preread_bytes(connection);
    if (is_first_record_due(hello))
        return connection_channel(connection, CLIENT)->input == INPUT_OPEN ? -EAGAIN : -ENODATA;
    if (hello.data[0] != SSL3_RT_HANDSHAKE)
        return -EPROTONOSUPPORT;
    /* After a flood, most of those that wait have given up. They are spared the signature. */
    const struct channel *client = connection_channel(connection, CLIENT);
    if (client->fin_seen || client->error != 0)
        return -ENODATA;
    const struct setup *route = connection->setup;
    const struct transfer first = {.data = (char *)(uintptr_t)hello.data, .length = hello.length};
    /* These bytes cannot finish the handshake: a client's Finished depends on our answer. */
    const int result = tls_setup_begin(setup, tls_accept_new(route->listener->tls, route->alpn))
                           ?: tls_setup_step(setup, &first);
    preread_discard(connection, hello.length);
    return result;
}

/* Routing has left the name already, if the listener has routes. One that is no host is dropped. */
static int note_server_name(struct tls_setup *setup) {
    struct connection *connection = setup->connection;
    const char *sent = setup->handshake ? tls_handshake_server_name(setup->handshake) : NULL;
    char name[HOST_MAX + 1];
    if (connection->server_name || !sent ||
        wire_copy_host((const uint8_t *)sent, strlen(sent), name) != WIRE_DONE)
        return 0;
    connection->server_name = strdup(name);
    return connection->server_name ? 0 : -ENOMEM;
}

static void succeed(struct tls_setup *setup) {
    struct connection *connection = setup->connection;
    const struct tls_session *session = tls_session_of(connection_channel(connection, CLIENT));
    struct worker_counters *counters = connection_counters(connection);
    counters_add(counters, COUNT_TLS_HANDSHAKES, 1);
    counters_add(counters, COUNT_TLS_RESUMED, tls_session_peer(session).is_resumed);
    tls_setup_clear(setup);
    pipeline_hold(connection, &tls_accept_handler, true);
    trace_note(connection, TRACE_TLS, NULL);
    pipeline_next(connection);
}

static void fail(struct tls_setup *setup, int error) {
    struct connection *connection = setup->connection;
    const struct tls_handshake *handshake = setup->handshake;
    if (error == -ENOMEM) {
        connection_close(connection, CLOSED_NO_RESOURCES);
    } else if (error == -EPROTONOSUPPORT) {
        connection_close(connection, CLOSED_NOT_TLS);
    } else if (error == -EPROTO && handshake) {
        /* A reset could overtake the alert, and there is no stream yet that could look complete. */
        connection_note_tls_error(connection, buffer_text(&handshake->error));
        connection_finish(connection, failure_reasons[handshake->failure]);
    } else if (handshake || preread_bytes(connection).length > 0) {
        connection_close(connection, CLOSED_TLS_ABANDONED);
    } else if (preread_has_ended(connection)) { /* such as another proxy's health check */
        connection_finish(connection, CLOSED_FINISHED);
    }
}

static void on_turn(struct handshake_turn *turn) {
    struct tls_setup *setup = container_of(turn, struct tls_setup, turn);
    if (setup->is_interrupted) {
        connection_close(setup->connection, CLOSED_TLS_INTERRUPTED);
        return;
    }
    int result = setup->handshake ? tls_setup_step(setup, NULL) : begin(setup);
    if (result != -ECANCELED)
        result = note_server_name(setup) ?: result;
    if (result == 0)
        succeed(setup);
    else if (result != -EAGAIN && result != -ECANCELED)
        fail(setup, result);
}

static void on_evicted(struct handshake_turn *turn) {
    connection_close(container_of(turn, struct tls_setup, turn)->connection, CLOSED_TLS_OVERLOAD);
}

static struct tls_setup *prepare(struct connection *connection) {
    struct tls_setup *setup = pipeline_context(connection);
    *setup = (struct tls_setup){
        .turn = {.run = on_turn, .evict = on_evicted}, .connection = connection, .side = CLIENT};
    return setup;
}

static void on_ready(struct connection *connection, enum side side) {
    struct tls_setup *setup = pipeline_context(connection);
    if (connection_channel(connection, side)->readable ||
        (setup->handshake && setup->handshake->output.length > 0))
        tls_setup_wake(setup);
}

static void on_active(struct connection *connection) {
    const struct channel *client = connection_channel(connection, CLIENT);
    if (connection->setup->passthrough) {
        pipeline_next(connection);
        return;
    }
    struct tls_setup *setup = prepare(connection);
    connection_schedule(connection);
    if (client->readable || preread_bytes(connection).length > 0)
        tls_setup_wake(setup);
}

static const char *state_name(const struct connection *connection) {
    (void)connection;
    return "handshake";
}

static void on_closed(struct connection *connection) {
    if (pipeline_is_active(connection, &tls_accept_handler))
        tls_setup_clear(pipeline_context(connection));
}

static void save(const struct connection *connection, struct state_writer *writer) {
    if (pipeline_is_active(connection, &tls_accept_handler))
        state_put_number(writer, TAG_HAS_BEGUN, tls_setup_has_begun(pipeline_context(connection)));
    else
        tls_session_save(tls_session_of(&connection->io.channels[CLIENT]), writer, TAG_SESSION);
}

static int restore(struct connection *connection, struct state_record record,
                   const struct state_reader *reader) {
    (void)reader;
    if (!pipeline_is_active(connection, &tls_accept_handler))
        return tls_session_restore(connection_channel(connection, CLIENT),
                                   state_find(record, TAG_SESSION));
    struct tls_setup *setup = prepare(connection);
    if (!connection->setup->listener->tls)
        return -EBADMSG;
    setup->is_interrupted = state_number(state_find(record, TAG_HAS_BEGUN));
    tls_setup_wake(setup);
    return 0;
}

static bool is_needed(const struct listener_config *config) {
    return config->tls.enabled;
}

const struct handler tls_accept_handler = {
    .name = "tls",
    .context_size = sizeof(struct tls_setup),
    .is_needed = is_needed,
    .active = on_active,
    .ready = on_ready,
    .deadline = preread_deadline,
    .timeout = preread_time_out,
    .state_name = state_name,
    .closed = on_closed,
    .save = save,
    .restore = restore,
};
