#include "handler/tls_connect.h"

#include <string.h>

#include "connection/pipeline.h"
#include "connection/worker.h"
#include "pool/server_tls.h"

enum {
    TAG_SESSION = HANDLER_FIRST_TAG
};

extern const struct handler tls_connect_handler;

struct tls_setup *tls_connect_start(struct connection *connection,
                                    void (*run)(struct handshake_turn *turn),
                                    void (*evict)(struct handshake_turn *turn)) {
    struct tls_setup *setup = malloc(sizeof *setup);
    if (!setup)
        return NULL;
    *setup = (struct tls_setup){
        .turn = {.run = run, .evict = evict}, .connection = connection, .side = SERVER};
    tls_setup_wake(setup);
    return setup;
}

void tls_connect_free(struct tls_setup *setup) {
    if (setup)
        tls_setup_clear(setup);
    free(setup);
}

static int begin(struct tls_setup *setup) {
    SSL *tls = NULL;
    const int result = setup->is_interrupted ? 0 : server_tls_new(setup->connection->server, &tls);
    return result ?: tls ? tls_setup_begin(setup, tls) : -ESTALE;
}

int tls_connect_step(struct tls_setup *setup) {
    const int result = (setup->handshake ? 0 : begin(setup)) ?: tls_setup_step(setup, NULL);
    if (result == 0)
        pipeline_hold(setup->connection, &tls_connect_handler, true);
    return result;
}

static const char *cause_of(const struct tls_setup *setup, int error) {
    if (error == EPROTO)
        return setup && setup->handshake ? buffer_text(&setup->handshake->error)
                                         : "the server does not accept TLS";
    if (error == ENODATA)
        return "the server closed the connection";
    return error == ETIMEDOUT ? "timed out waiting for the handshake" : strerror(error);
}

const char *tls_connect_note_failure(struct connection *connection, const struct tls_setup *setup,
                                     int error) {
    counters_add(connection_counters(connection), COUNT_SERVER_TLS_FAILURES, 1);
    return connection_note_tls_error(connection, cause_of(setup, error));
}

static void save(const struct connection *connection, struct state_writer *writer) {
    tls_session_save(tls_session_of(&connection->io.channels[SERVER]), writer, TAG_SESSION);
}

static int restore(struct connection *connection, struct state_record record,
                   const struct state_reader *reader) {
    (void)reader;
    if (connection->setup)
        return -EBADMSG;
    return tls_session_restore(connection_channel(connection, SERVER),
                               state_find(record, TAG_SESSION));
}

static bool is_needed(const struct listener_config *config) {
    (void)config;
    return false;
}

/* It is never active, and only holds the session: a failed handshake must go back to the dial. */
const struct handler tls_connect_handler = {
    .name = "server_tls",
    .is_needed = is_needed,
    .active = pipeline_next,
    .save = save,
    .restore = restore,
};
