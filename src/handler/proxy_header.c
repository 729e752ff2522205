/*
 * `accept_proxy`: takes the client's address from a trusted peer's PROXY header, and keeps any
 * other peer from passing such a header on to the server.
 */
#include "handler/proxy_header.h"

#include "connection/pipeline.h"
#include "connection/trace.h"
#include "connection/worker.h"
#include "handler/preread.h"
#include "wire/proxy.h"

extern const struct handler proxy_header_handler;

/* An untrusted peer's transport, for as long as what it has sent could be the start of a header. */
struct signature_filter {
    struct transport transport;
    struct proxy_scan scan;
};

#define OBJECT struct signature_filter
static const struct state_field filter_fields[] = {
    STATE_NUMBER(HANDLER_FIRST_TAG, scan.version),
    STATE_NUMBER(HANDLER_FIRST_TAG + 1, scan.matched),
    {0},
};
#undef OBJECT

static const struct transport_type filter_type;

/*
 * The start of a signature is passed on, since holding it back would stall a client that really
 * sent just "P". The bytes that complete one never are, so the server cannot be fooled.
 */
static int refuse_signature(struct channel *channel, struct transfer *transfer) {
    struct signature_filter *filter = container_of(channel_find_transport(channel, &filter_type),
                                                   struct signature_filter, transport);
    const enum wire_result result =
        proxy_scan(&filter->scan, (const uint8_t *)transfer->data, transfer->length);
    if (result == WIRE_INVALID)
        channel_remove_transport(channel, &filter->transport);
    return result == WIRE_DONE ? -EPROTO : 0;
}

static const struct transport_type filter_type = {.decode = refuse_signature,
                                                  .close_reason = CLOSED_UNTRUSTED_PROXY_HEADER};

static struct signature_filter *add_filter(struct connection *connection) {
    struct signature_filter *filter = malloc(sizeof *filter);
    if (!filter)
        return NULL;
    *filter = (struct signature_filter){.transport.type = &filter_type};
    channel_add_transport(connection_channel(connection, CLIENT), &filter->transport);
    pipeline_hold(connection, &proxy_header_handler, true);
    return filter;
}

int proxy_header_filter_again(struct connection *connection) {
    const struct setup *setup = connection->setup;
    return !setup->listener->proxies || setup->behind_proxy || add_filter(connection) ? 0 : -ENOMEM;
}

static void on_ready(struct connection *connection, enum side side) {
    (void)side;
    struct proxy_header header;
    size_t length = 0;
    enum wire_result result = WIRE_MORE;
    while (result == WIRE_MORE && preread_more(connection)) {
        const struct preread bytes = preread_bytes(connection);
        result = proxy_parse(bytes.data, bytes.length, &header, &length);
    }
    if (result == WIRE_DONE) {
        if (header.source.has_ip) {
            connection->client = header.source;
            connection->setup->destination = header.destination;
        }
        preread_discard(connection, length);
        trace_note(connection, TRACE_PROXY_HEADER, NULL);
        pipeline_next(connection);
    } else if (result != WIRE_MORE || preread_has_ended(connection)) {
        connection_close(connection, CLOSED_BAD_PROXY_HEADER);
    }
}

static void on_active(struct connection *connection) {
    if (connection->setup->behind_proxy)
        connection_schedule(connection);
    else if (add_filter(connection))
        pipeline_next(connection);
    else
        connection_close(connection, CLOSED_NO_RESOURCES);
}

static void save(const struct connection *connection, struct state_writer *writer) {
    const struct transport *transport =
        channel_find_transport(&connection->io.channels[CLIENT], &filter_type);
    if (transport)
        state_put_fields(writer, filter_fields, transport);
}

static int restore(struct connection *connection, struct state_record record,
                   const struct state_reader *reader) {
    (void)reader;
    if (!state_find(record, HANDLER_FIRST_TAG).data)
        return 0;
    struct signature_filter *filter = add_filter(connection);
    return filter ? state_get_fields(record, filter_fields, filter) : -ENOMEM;
}

static bool is_needed(const struct listener_config *config) {
    return config->accept_proxy.is_set;
}

const struct handler proxy_header_handler = {
    .name = "proxy_header",
    .is_needed = is_needed,
    .active = on_active,
    .ready = on_ready,
    .deadline = preread_deadline,
    .timeout = preread_time_out,
    .save = save,
    .restore = restore,
};
