/*
 * The upgrade state: whatever the bytes, restoring them is safe, a refusal says why, and clearing
 * up leaves nothing. No thread runs, and no descriptor or address in the state is ever used.
 */
#include "state/state.h"

#include "connection/pipeline.h"
#include "fuzz/fuzz.h"
#include "state/format.h"

#define LENGTH_AT (STATE_MAGIC_LENGTH + 4)
#define HEADER_AT (LENGTH_AT + 4)

static struct service service;

/* A stopped clock keeps runs repeatable. */
static nanos stopped_clock(void) {
    return DAY;
}

static void set_up(void) {
    log_set_level(LEVEL_ERROR);
    service_init(&service, loop_new("main", stopped_clock));
    const int result = workers_init(&service.workers, 2, 0, service.loop);
    assert(result == 0);
}

/* Otherwise hardly any change to the header's size would get past the frame. */
static void mend_header_length(struct buffer *bytes) {
    if (bytes->length <= HEADER_AT)
        return;
    json_error_t end;
    cleanup_json json_t *header = json_loadb(bytes->data + HEADER_AT, bytes->length - HEADER_AT,
                                             JSON_DISABLE_EOF_CHECK, &end);
    for (size_t i = 0; header && i < 4; i++)
        bytes->data[LENGTH_AT + i] = (char)(end.position >> 8 * i);
}

/* What adoption does with a connection, short of its sockets. */
static void examine(const struct restored *restored) {
    struct connection *connection;
    LIST_FOREACH (connection, &restored->connections, link) {
        assert(connection->state < STATE_CLOSED);
        assert((connection->setup != NULL) == (connection->state < STATE_OPEN));
        assert(pipeline_deadline(connection) >= -1);
        if (connection->screened)
            proxy_scan(&connection->scan, (const uint8_t *)"PROXY ", 6);
    }
}

static void check_nothing_is_left(void) {
    while (!TAILQ_EMPTY(&service.snapshots))
        loop_turn(service.loop, false);
    assert(!service.pools.by_name);
    for (size_t i = 0; i < service.workers.count; i++) {
        const struct stock *stock = &service.workers.each[i].stock;
        assert(stock->bytes_held == 0 && stock->pipes_held == 0 && stock->spare_count == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* A check over TLS would read whatever file the input names as its `ca`. */
    if (memmem(data, size, "tls: true", strlen("tls: true")))
        return -1;
    if (!service.loop)
        set_up();
    cleanup_buffer struct buffer bytes = {0};
    cleanup_buffer struct buffer errors = {0};
    buffer_append(&bytes, data, size);
    mend_header_length(&bytes);

    struct saved_state state;
    struct restored restored = {0};
    if (state_open(&bytes, &state, &errors) && state_restore(&state, &service, &restored, &errors))
        examine(&restored);
    else
        assert(errors.length > 0);
    restored_clear(&restored);
    json_decref(state.header);
    check_nothing_is_left();
    return 0;
}
