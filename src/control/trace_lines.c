#include "control/trace_lines.h"

#include "connection/access_log.h"
#include "connection/worker.h"
#include "control/filter.h"
#include "handler/relay.h"

#define WAITING_MAX MIB

enum field {
    FIELD_LISTENER = 1 << 0,
    FIELD_CLIENT = 1 << 1,
    FIELD_NAME = 1 << 2,
    FIELD_POOL = 1 << 3,
    FIELD_SERVER = 1 << 4, /* with `source` */
    FIELD_TLS = 1 << 5,
    FIELD_STATE = 1 << 6, /* with `waiting_for` */
    FIELD_WORKER = 1 << 7,
    FIELD_RETRIES = 1 << 8,
    FIELD_CONNECT_TIME = 1 << 9,
    FIELD_BYTES = 1 << 10,
};

static const struct {
    const char *name;
    unsigned fields;
    const char *detail; /* its key */
} events[] = {
    [TRACE_FOLLOWING] = {"following", .fields = FIELD_LISTENER | FIELD_CLIENT | FIELD_NAME |
                                                FIELD_SERVER | FIELD_TLS | FIELD_STATE},
    [TRACE_ACCEPTED] = {"accepted", .fields = FIELD_LISTENER | FIELD_CLIENT | FIELD_WORKER},
    [TRACE_REJECTED] = {"rejected", .detail = "reason"},
    [TRACE_PROXY_HEADER] = {"proxy_header", .fields = FIELD_CLIENT},
    [TRACE_ROUTED] = {"routed", .fields = FIELD_NAME | FIELD_POOL},
    [TRACE_TLS] = {"tls", .fields = FIELD_NAME | FIELD_TLS},
    [TRACE_QUEUED] = {"queued", .fields = FIELD_POOL},
    [TRACE_CONNECTING] = {"connecting", .fields = FIELD_POOL | FIELD_SERVER | FIELD_RETRIES},
    [TRACE_CONNECT_FAILED] = {"connect_failed", .fields = FIELD_SERVER, .detail = "cause"},
    [TRACE_CONNECTED] = {"connected", .fields = FIELD_SERVER | FIELD_TLS | FIELD_CONNECT_TIME},
    [TRACE_MOVED] = {"moved", .fields = FIELD_WORKER},
    [TRACE_CLOSED] = {"closed", .fields = FIELD_TLS | FIELD_BYTES, .detail = "reason"},
};

static struct record begin_line(struct buffer *out, const char *event) {
    char time[TIMESTAMP_MAX];
    struct record line = record_begin(out, FORMAT_JSON);
    record_text(&line, "time", timestamp_format(time));
    record_text(&line, "event", event);
    return line;
}

static void end_line(struct record *line) {
    record_end(line);
    buffer_puts(line->out, "\n");
}

/* Returns false if the event is dropped. */
static bool begin_event(struct trace_lines *lines, const struct connection *connection,
                        const char *event, struct record *line) {
    if (lines->text.length >= WAITING_MAX) {
        lines->dropped++;
        return false;
    }
    *line = begin_line(&lines->text, event);
    record_number(line, "id", connection->id);
    record_seconds(line, "age_seconds", loop_clock(connection->worker->loop) - connection->started);
    return true;
}

static void put_fields(struct record *line, const struct connection *connection, unsigned fields) {
    char client[ADDRESS_TEXT_MAX];
    if (fields & FIELD_LISTENER)
        record_text(line, "listener", connection->terms->name);
    if (fields & FIELD_CLIENT)
        record_text(line, "client", peer_format(&connection->client, client));
    if (fields & FIELD_NAME)
        record_text(line, "server_name", connection->server_name);
    if (fields & FIELD_POOL)
        record_text(line, "pool", connection->setup->pool ? connection->setup->pool->name : NULL);
    if (fields & FIELD_SERVER) {
        record_text(line, "server", connection->server ? connection->server->label : NULL);
        access_log_put_source(line, connection);
    }
    if (fields & FIELD_TLS)
        access_log_put_tls(line, connection);
    if (fields & FIELD_STATE) {
        record_text(line, "state", pipeline_state_name(connection));
        record_text(line, "waiting_for", connection_waiting_for(connection));
    }
    if (fields & FIELD_WORKER)
        record_number(line, "worker", connection->worker->index);
    if (fields & FIELD_RETRIES)
        record_number(line, "retries", connection->retries);
    if (fields & FIELD_CONNECT_TIME)
        record_seconds(line, "connect_seconds", connection->connect_time);
    if (fields & FIELD_BYTES) {
        record_number(line, "bytes_in", connection_bytes_in(connection));
        record_number(line, "bytes_out", connection_bytes_out(connection));
    }
}

void trace_lines_add(struct trace_lines *lines, const struct connection *connection,
                     enum trace_event event, const char *detail) {
    struct record line;
    if (!begin_event(lines, connection, events[event].name, &line))
        return;
    if (events[event].detail)
        record_text(&line, events[event].detail, detail);
    put_fields(&line, connection, events[event].fields);
    end_line(&line);
}

static void add_for_side(struct trace_lines *lines, const struct connection *connection,
                         const char *event, enum side side, uint64_t bytes) {
    struct record line;
    if (!begin_event(lines, connection, event, &line))
        return;
    record_text(&line, "side", side == CLIENT ? "client" : "server");
    if (bytes > 0)
        record_number(&line, "bytes", bytes);
    end_line(&line);
}

static void add_direction(struct trace_lines *lines, const struct connection *connection,
                          struct traffic_seen *seen, enum side from, enum side to) {
    const struct channel *source = &connection->io.channels[from];
    const struct channel *target = &connection->io.channels[to];
    const bool is_stalled =
        connection->is_closed ? seen->is_stalled[to] : connection_is_stalled(connection, to);
    if (seen->is_stalled[to] && !is_stalled)
        add_for_side(lines, connection, "resumed", to, 0);
    if (source->bytes_read > seen->read[from])
        add_for_side(lines, connection, "read", from, source->bytes_read - seen->read[from]);
    if (target->bytes_written > seen->written[to])
        add_for_side(lines, connection, "write", to, target->bytes_written - seen->written[to]);
    if (!seen->is_stalled[to] && is_stalled)
        add_for_side(lines, connection, "stalled", to, 0);
    if (!seen->has_ended[from] && source->input == INPUT_ENDED)
        add_for_side(lines, connection, "half_closed", from, 0);
    seen->read[from] = source->bytes_read;
    seen->written[to] = target->bytes_written;
    seen->is_stalled[to] = is_stalled;
    seen->has_ended[from] |= source->input == INPUT_ENDED;
}

void trace_lines_add_traffic(struct trace_lines *lines, const struct connection *connection,
                             struct traffic_seen *seen) {
    if (connection->setup)
        return;
    const struct relay *relay = pipeline_context(connection);
    struct record line;
    if (relay->offload == OFFER_TAKEN && !seen->is_offloaded) {
        seen->is_offloaded = true;
        if (begin_event(lines, connection, "offloaded", &line))
            end_line(&line);
    }
    add_direction(lines, connection, seen, CLIENT, connection->io.flows[CLIENT].target);
    if (!connection->terms->is_echo)
        add_direction(lines, connection, seen, SERVER, CLIENT);
}

void trace_lines_move(struct trace_lines *lines, struct buffer *out) {
    buffer_append(out, lines->text.data, lines->text.length);
    out->failed |= lines->text.failed;
    buffer_free(&lines->text);
    if (lines->dropped == 0)
        return;
    struct record line = begin_line(out, "dropped");
    record_number(&line, "count", lines->dropped);
    end_line(&line);
}

void trace_put_notice(struct buffer *out, const char *event, const char *reason) {
    struct record line = begin_line(out, event);
    if (reason)
        record_text(&line, "reason", reason);
    end_line(&line);
}
