#include "connection/pipeline.h"

#include <assert.h>

enum {
    TAG_NAME = 1,
    TAG_IS_ACTIVE = 2,
    TAG_HOLDS = 3
};

uint32_t pipeline_handlers_for(const struct listener_config *config) {
    uint32_t handlers = 0;
    for (size_t i = 0; i < handler_count; i++)
        if (!handler_table[i]->is_needed || handler_table[i]->is_needed(config))
            handlers |= 1U << i;
    return handlers;
}

size_t pipeline_setup_size(void) {
    size_t size = 0;
    for (size_t i = 0; i + 1 < handler_count; i++)
        size = MAX(size, handler_table[i]->context_size);
    return size;
}

size_t pipeline_relay_size(void) {
    return handler_table[handler_count - 1]->context_size;
}

static const struct handler *active_handler(const struct connection *connection) {
    return handler_table[connection->stage];
}

static void enter_from(struct connection *connection, unsigned stage) {
    assert(!connection->is_closed);
    connection->stage =
        stage + (unsigned)__builtin_ctz(connection->setup->listener->handlers >> stage);
    if (connection->stage == handler_count - 1)
        connection_end_setup(connection);
    memset(pipeline_context(connection), 0, active_handler(connection)->context_size);
    active_handler(connection)->active(connection);
}

void pipeline_start(struct connection *connection) {
    enter_from(connection, 0);
}

void pipeline_next(struct connection *connection) {
    enter_from(connection, connection->stage + 1U);
}

bool pipeline_is_active(const struct connection *connection, const struct handler *handler) {
    return active_handler(connection) == handler;
}

static unsigned bit_of(const struct handler *handler) {
    size_t row = 0;
    while (handler_table[row] != handler)
        row++;
    return 1U << row;
}

void pipeline_hold(struct connection *connection, const struct handler *handler, bool holds) {
    const unsigned bit = bit_of(handler);
    connection->holders = (uint16_t)((connection->holders & ~bit) | (holds ? bit : 0));
}

bool pipeline_is_held(const struct connection *connection, const struct handler *handler) {
    return connection->holders & bit_of(handler);
}

void pipeline_ready(struct connection *connection, enum side side) {
    if (active_handler(connection)->ready)
        active_handler(connection)->ready(connection, side);
}

nanos pipeline_deadline(const struct connection *connection) {
    const struct handler *handler = active_handler(connection);
    return handler->deadline ? handler->deadline(connection) : NEVER;
}

void pipeline_timeout(struct connection *connection) {
    if (active_handler(connection)->timeout)
        active_handler(connection)->timeout(connection);
}

const char *pipeline_state_name(const struct connection *connection) {
    const struct handler *handler = active_handler(connection);
    return handler->state_name ? handler->state_name(connection) : handler->name;
}

bool pipeline_can_move(const struct connection *connection) {
    const struct handler *handler = active_handler(connection);
    return handler->can_move && handler->can_move(connection);
}

void pipeline_reconcile(struct connection *connection) {
    for (size_t i = 0; i <= connection->stage && !connection->is_closed; i++)
        if (handler_table[i]->reconcile)
            handler_table[i]->reconcile(connection);
}

static bool is_involved(const struct connection *connection, size_t row) {
    return row == connection->stage || (connection->holders >> row & 1);
}

bool pipeline_closing(struct connection *connection, bool orderly) {
    const struct handler *handler = active_handler(connection);
    return handler->closing ? handler->closing(connection, orderly) : orderly;
}

/* The last goes first, so each still has what the earlier ones gave the connection. */
void pipeline_closed(struct connection *connection) {
    for (size_t i = handler_count; i-- > 0;)
        if (is_involved(connection, i) && handler_table[i]->closed)
            handler_table[i]->closed(connection);
}

void pipeline_save(const struct connection *connection, struct state_writer *writer, uint8_t tag) {
    for (size_t i = 0; i < handler_count; i++) {
        const struct handler *handler = handler_table[i];
        if (!is_involved(connection, i))
            continue;
        const size_t record = state_begin(writer, tag);
        state_put_text(writer, TAG_NAME, handler->name);
        if (connection->holders >> i & 1)
            state_put_number(writer, TAG_HOLDS, true);
        if (i == connection->stage)
            state_put_number(writer, TAG_IS_ACTIVE, true);
        if (i == connection->stage && handler->fields)
            state_put_fields(writer, handler->fields, pipeline_context(connection));
        if (handler->save)
            handler->save(connection, writer);
        state_end(writer, record);
    }
}

/* Records go by name, so a later release may add handlers and put them in another order. */
int pipeline_restore(struct connection *connection, struct state_record record, uint8_t tag,
                     const struct state_reader *reader) {
    struct state_record records[sizeof connection->holders * 8] = {0};
    size_t active_count = 0;
    state_for_each (saved, record, tag) {
        const char *name = state_text(state_find(saved, TAG_NAME)) ?: "";
        size_t row = 0;
        while (row < handler_count && strcmp(handler_table[row]->name, name) != 0)
            row++;
        if (row == handler_count)
            return -EBADMSG;
        records[row] = saved;
        connection->holders |= (state_number(state_find(saved, TAG_HOLDS)) != 0) << row;
        if (state_number(state_find(saved, TAG_IS_ACTIVE))) {
            connection->stage = row;
            active_count++;
        }
    }
    const struct handler *active = active_handler(connection);
    if (active_count != 1 || !active->ready ||
        (connection->stage == handler_count - 1) != (connection->setup == NULL))
        return -EBADMSG;
    memset(pipeline_context(connection), 0, active->context_size);
    int result = active->fields ? state_get_fields(records[connection->stage], active->fields,
                                                   pipeline_context(connection))
                                : 0;
    for (size_t i = 0; i < handler_count && result == 0; i++)
        if (is_involved(connection, i) && handler_table[i]->restore)
            result = handler_table[i]->restore(connection, records[i], reader);
    return result;
}
