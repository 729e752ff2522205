#include "upgrade/version1_records.h"

#include <string.h>

/* A connection's `state`. */
enum {
    PROXY_HEADER,
    ROUTING,
    WAITING,
    CONNECTING,
    OPEN,
    HALF_CLOSED,
    RESETTING
};

struct records {
    struct state_record rest;
    bool is_damaged;
    const struct old_snapshot *snapshots;
    size_t snapshot_count;
    struct state_writer *writer;
};

void version1_put_descriptor(struct state_writer *writer, uint8_t tag, int fd) {
    if (fd >= 0) {
        state_put_number(writer, tag, (uint64_t)fd);
        buffer_append(&writer->descriptors, &fd, sizeof fd);
    }
}

/* Once the records run out, everything reads as zero. */
static struct state_record take(struct records *records, size_t length) {
    records->is_damaged |= length > records->rest.length;
    const struct state_record taken = {records->rest.data, records->is_damaged ? 0 : length};
    records->rest =
        (struct state_record){taken.data + taken.length, records->rest.length - taken.length};
    return taken;
}

static uint64_t take_number(struct records *records, size_t size) {
    return state_number(take(records, size));
}

static struct state_record take_bytes(struct records *records) {
    return take(records, take_number(records, 4));
}

/* Copies fields of these sizes under the tags from `tag` up. Both versions are little-endian. */
static void copy_fields(struct records *records, uint8_t tag, const uint8_t *sizes) {
    for (; *sizes; sizes++) {
        const struct state_record field = take(records, *sizes);
        state_put_bytes(records->writer, tag++, field.data, field.length);
    }
}
#define COPY_FIELDS(records, tag, ...) copy_fields(records, tag, (const uint8_t[]){__VA_ARGS__, 0})

static void copy_text(struct records *records, uint8_t tag) {
    const struct state_record text = take_bytes(records);
    if (text.length == 0)
        return;
    const size_t field = state_begin(records->writer, tag);
    buffer_append(&records->writer->out, text.data, text.length);
    buffer_append(&records->writer->out, "", 1);
    state_end(records->writer, field);
}

/* Returns the `paid_until` of the flow from it. */
static uint64_t copy_channel(struct records *records, uint8_t tag) {
    struct state_writer *writer = records->writer;
    const size_t record = state_begin(writer, tag);
    version1_put_descriptor(writer, 1, (int)take_number(records, 4));
    COPY_FIELDS(records, 2, 8, 8, 8, 8, 4, 1, 1, 1, 1);
    const uint64_t paid_until = take_number(records, 8);
    take(records, 4); /* the size of its recent reads */
    if (take_number(records, 1)) {
        const size_t pipe = state_begin(writer, 17);
        version1_put_descriptor(writer, 1, (int)take_number(records, 4));
        version1_put_descriptor(writer, 2, (int)take_number(records, 4));
        COPY_FIELDS(records, 3, 4);
        state_end(writer, pipe);
    } else {
        const struct state_record output = take_bytes(records);
        state_put_bytes(writer, 16, output.data, output.length);
    }
    state_end(writer, record);
    return paid_until;
}

/* `values` go under the handler's own tags, in order. */
static void put_handler(struct state_writer *writer, const char *name, bool is_active, bool holds,
                        const uint64_t *values, size_t count) {
    const size_t record = state_begin(writer, 6);
    state_put_text(writer, 1, name);
    state_put_number(writer, 2, is_active);
    state_put_number(writer, 3, holds);
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, "dial") != 0 || i != 1) /* version 1 has no list of tried servers */
            state_put_number(writer, (uint8_t)(8 + i), values[i]);
    state_end(writer, record);
}

static void copy_connection(struct records *records) {
    struct state_writer *writer = records->writer;
    const size_t snapshot = take_number(records, 4), listener = take_number(records, 4);
    uint64_t dial[6] = {take_number(records, 4)}, relay[6] = {[5] = true};
    records->is_damaged |= snapshot >= records->snapshot_count;
    const size_t number =
        records->snapshots[records->is_damaged ? 0 : snapshot].first_number + listener;

    const size_t record = state_begin(writer, STATE_CONNECTION);
    COPY_FIELDS(records, 10, 8); /* id */
    const uint64_t state = take_number(records, 1);
    relay[0] = state - OPEN;
    relay[1] = take_number(records, 1); /* the first side to die */
    COPY_FIELDS(records, 11, 1);        /* retries */
    COPY_FIELDS(records, 33, 1);        /* behind a proxy */
    const bool is_filtered = take_number(records, 1);
    const uint64_t version = take_number(records, 1), scan[] = {version, take_number(records, 1)};
    COPY_FIELDS(records, 12, 16, 2, 1, 8, 8, 8); /* the client, started, connect time, drain time */
    relay[2] = take_number(records, 8);          /* idle seen at */
    copy_text(records, 7);                       /* server name */
    relay[3] = copy_channel(records, 4);
    relay[4] = copy_channel(records, 5);
    if (state < OPEN) {
        COPY_FIELDS(records, 30, 16, 2, 1); /* the destination in a PROXY header */
        for (size_t i = 3; i < 6; i++)      /* started, deadline, retry time */
            dial[i] = take_number(records, 8);
        dial[2] = take_number(records, 1); /* failures */
        copy_text(records, 8);             /* pool */
    }
    state_put_number(writer, 2, number);
    state_put_number(writer, 3, state < OPEN ? number : 0);

    put_handler(writer, "limit", false, true, NULL, 0);
    put_handler(writer, "proxy_header", state == PROXY_HEADER, is_filtered, scan,
                is_filtered ? 2 : 0);
    put_handler(writer, "client_rules", false, state > PROXY_HEADER, NULL, 0);
    put_handler(writer, "routing", state == ROUTING, false, NULL, 0);
    put_handler(writer, "dial", state == WAITING || state == CONNECTING, state >= WAITING, dial, 6);
    put_handler(writer, "relay", state >= OPEN, false, relay, 6);
    state_end(writer, record);
}

static void copy_control_client(struct records *records) {
    const size_t record = state_begin(records->writer, STATE_CONTROL_CLIENT);
    version1_put_descriptor(records->writer, 1, (int)take_number(records, 4));
    COPY_FIELDS(records, 2, 1);
    for (uint8_t tag = 3; tag <= 4; tag++) { /* its request so far, and the rest of its reply */
        const struct state_record bytes = take_bytes(records);
        state_put_bytes(records->writer, tag, bytes.data, bytes.length);
    }
    state_end(records->writer, record);
}

struct state_record version1_take_header(struct state_record *bytes) {
    struct records records = {.rest = *bytes};
    const struct state_record text = take_bytes(&records);
    *bytes = records.rest;
    return text;
}

int version1_copy_records(struct state_record bytes, const struct old_snapshot *snapshots,
                          size_t snapshot_count, struct state_writer *writer) {
    struct records records = {
        .rest = bytes, .snapshots = snapshots, .snapshot_count = snapshot_count, .writer = writer};
    for (uint64_t kind; (kind = take_number(&records, 1)) != 0;) {
        records.is_damaged |= kind > 2;
        (kind == 1 ? copy_connection : copy_control_client)(&records);
    }
    return records.is_damaged ? -EBADMSG : 0;
}
