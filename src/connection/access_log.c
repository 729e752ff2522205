#include "connection/access_log.h"

#include <limits.h>

#include "base/record.h"
#include "base/sink.h"
#include "connection/worker.h"
#include "tls/session.h"

/* If no server was reached, the last one that was tried. */
static const char *server_of(const struct connection *connection) {
    if (connection->server)
        return connection->server->label;
    return connection->setup ? connection->setup->failed_server : NULL;
}

void access_log_put_source(struct record *record, const struct connection *connection) {
    char text[ADDRESS_TEXT_MAX];
    const struct peer source = connection_source(connection);
    record_text(record, "source", source.has_ip ? peer_format(&source, text) : NULL);
}

void access_log_put_tls(struct record *record, const struct connection *connection) {
    const struct tls_session *client = tls_session_of(&connection->io.channels[CLIENT]);
    const struct tls_session *server = tls_session_of(&connection->io.channels[SERVER]);
    if (client) {
        const struct tls_peer peer = tls_session_peer(client);
        record_text(record, "tls_version", tls_session_version(client));
        record_text(record, "alpn", peer.alpn);
        record_text(record, "client_subject", peer.subject);
    }
    if (server)
        record_text(record, "server_tls_version", tls_session_version(server));
    const char *error = tls_session_error(client) ?: tls_session_error(server)
        ?: (connection->setup ? connection->setup->tls_error : NULL);
    if (error)
        record_text(record, "tls_error", error);
}

static void write_fields(struct record *record, const struct connection *connection,
                         enum counter_id reason) {
    char client[ADDRESS_TEXT_MAX];
    record_number(record, "id", connection->id);
    record_text(record, "client", peer_format(&connection->client, client));
    record_text(record, "listener", connection->terms->name);
    record_text(record, "server", server_of(connection));
    access_log_put_source(record, connection);
    record_text(record, "server_name", connection->server_name);
    access_log_put_tls(record, connection);
    record_seconds(record, "connect_seconds", connection->connect_time);
    record_seconds(record, "duration_seconds",
                   worker_now(connection->worker) - connection->started);
    record_number(record, "bytes_in", connection_bytes_in(connection));
    record_number(record, "bytes_out", connection_bytes_out(connection));
    record_number(record, "retries", connection->retries);
    record_text(record, "reason", counter_table[reason].name);
    record_text(record, "message", counter_table[reason].meaning);
}

static void write_to_sink(struct sink *sink, const struct connection *connection,
                          enum counter_id reason) {
    char time[TIMESTAMP_MAX];
    char storage[PIPE_BUF];
    struct buffer line = BUFFER_OVER(storage);
    struct record record = record_begin(&line, log_get_format());
    record_text(&record, "time", timestamp_format(time));
    write_fields(&record, connection, reason);
    record_end(&record);
    buffer_puts(&line, "\n");
    if (line.failed)
        sink_count_dropped(sink, 1);
    else
        sink_write(sink, line.data, line.length);
}

static void write_as_debug(const struct connection *connection, enum counter_id reason) {
    char storage[PIPE_BUF];
    struct buffer fields = BUFFER_OVER(storage);
    struct record record = record_begin(&fields, FORMAT_TEXT);
    write_fields(&record, connection, reason);
    log_write(LEVEL_DEBUG, "connection ended: %s", buffer_text(&fields));
}

void access_log_write(const struct connection *connection, enum counter_id reason) {
    struct sink *sink = connection->worker->workers->access_log;
    if (sink)
        write_to_sink(sink, connection, reason);
    if (log_get_level() == LEVEL_DEBUG)
        write_as_debug(connection, reason);
}
