#include "base/state.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"

/* In place of a length of one byte, this says that one of four follows. */
#define LONG_LENGTH 255
#define LONG_HEAD_SIZE 6
#define NUMBER_FIELD_MAX 10

/* Writing in pieces keeps a large state from standing in memory twice. */
#define FLUSH_SIZE (256 * KIB)

size_t state_begin(struct state_writer *writer, uint8_t tag) {
    buffer_append(&writer->out, (const uint8_t[LONG_HEAD_SIZE]){tag, LONG_LENGTH}, LONG_HEAD_SIZE);
    writer->depth++;
    return writer->out.length;
}

void state_end(struct state_writer *writer, size_t begun) {
    const uint32_t length = htole32((uint32_t)(writer->out.length - begun));
    if (!writer->out.failed)
        memcpy(writer->out.data + begun - sizeof length, &length, sizeof length);
    if (--writer->depth == 0 && writer->out.length >= FLUSH_SIZE)
        state_flush(writer);
}

void state_put_bytes(struct state_writer *writer, uint8_t tag, const void *data, size_t length) {
    if (length < LONG_LENGTH) {
        buffer_append(&writer->out, (const uint8_t[]){tag, (uint8_t)length}, 2);
        buffer_append(&writer->out, data, length);
        return;
    }
    const size_t begun = state_begin(writer, tag);
    buffer_append(&writer->out, data, length);
    state_end(writer, begun);
}

void state_put_text(struct state_writer *writer, uint8_t tag, const char *text) {
    if (text)
        state_put_bytes(writer, tag, text, strlen(text) + 1);
}

/* Returns the size of the field, which leaves out the number's leading zeros. */
static size_t encode_number(uint8_t out[static NUMBER_FIELD_MAX], uint8_t tag, uint64_t number) {
    const uint64_t little_endian = htole64(number);
    out[0] = tag;
    out[1] = number == 0 ? 0 : (uint8_t)(8 - __builtin_clzll(number) / 8);
    memcpy(out + 2, &little_endian, sizeof little_endian);
    return 2U + out[1];
}

void state_put_number(struct state_writer *writer, uint8_t tag, uint64_t number) {
    uint8_t field[NUMBER_FIELD_MAX];
    buffer_append(&writer->out, field, encode_number(field, tag, number));
}

static uint64_t load_member(const void *member, size_t size) {
    return size == 1   ? *(const uint8_t *)member
           : size == 2 ? *(const uint16_t *)member
           : size == 4 ? *(const uint32_t *)member
                       : *(const uint64_t *)member;
}

static void store_member(void *member, size_t size, uint64_t number) {
    if (size == 1)
        *(uint8_t *)member = (uint8_t)number;
    else if (size == 2)
        *(uint16_t *)member = (uint16_t)number;
    else if (size == 4)
        *(uint32_t *)member = (uint32_t)number;
    else
        *(uint64_t *)member = number;
}

/* Traffic waits while connections are written, so their numbers are appended in one go. */
void state_put_fields(struct state_writer *writer, const struct state_field *table,
                      const void *object) {
    uint8_t numbers[UINT8_MAX * NUMBER_FIELD_MAX];
    size_t length = 0;
    for (const struct state_field *field = table; field->tag; field++) {
        const char *member = (const char *)object + field->offset;
        if (field->type == SAVED_TEXT) {
            state_put_text(writer, field->tag, member);
        } else if (field->type == SAVED_BYTES) {
            state_put_bytes(writer, field->tag, member, field->size);
        } else if (field->type != SAVED_FD || *(const int *)member >= 0) {
            length += encode_number(numbers + length, field->tag, load_member(member, field->size));
            if (field->type == SAVED_FD)
                buffer_append(&writer->descriptors, member, sizeof(int));
        }
    }
    buffer_append(&writer->out, numbers, length);
}

int state_flush(struct state_writer *writer) {
    if (writer->error == 0 && (writer->out.failed || writer->descriptors.failed))
        writer->error = -ENOMEM;
    if (writer->fd < 0)
        return writer->error;
    for (size_t done = 0; done < writer->out.length && writer->error == 0;) {
        const ssize_t count = write(writer->fd, writer->out.data + done, writer->out.length - done);
        if (count < 0)
            writer->error = -errno;
        done += (size_t)count;
    }
    buffer_clear(&writer->out);
    return writer->error;
}

void state_writer_free(struct state_writer *writer) {
    buffer_free(&writer->out);
    buffer_free(&writer->descriptors);
}

/* Returns the tag of the first field, or 0 with `rest` unchanged if no whole one is left. */
static inline uint8_t take_field(struct state_record *rest, struct state_record *field) {
    const uint8_t *head = (const uint8_t *)rest->data;
    if (rest->length < 2 || head[0] == 0)
        return 0;
    size_t head_size = 2;
    uint32_t length = head[1];
    if (length == LONG_LENGTH && rest->length >= LONG_HEAD_SIZE) {
        memcpy(&length, head + 2, sizeof length);
        length = le32toh(length);
        head_size = LONG_HEAD_SIZE;
    }
    if (length > rest->length - head_size)
        return 0;
    *field = (struct state_record){rest->data + head_size, length};
    *rest = (struct state_record){field->data + length, rest->length - head_size - length};
    return head[0];
}

struct state_record state_next(struct state_record *rest, uint8_t tag) {
    struct state_record field;
    for (uint8_t found; (found = take_field(rest, &field));)
        if (found == tag)
            return field;
    return (struct state_record){0};
}

uint64_t state_number(struct state_record field) {
    uint64_t number = 0;
    for (size_t i = 0; field.length <= sizeof number && i < field.length; i++)
        number |= (uint64_t)(uint8_t)field.data[i] << 8 * i;
    return number;
}

const char *state_text(struct state_record field) {
    return field.length > 0 && field.data[field.length - 1] == '\0' ? field.data : NULL;
}

static int get_field(const struct state_field *field, struct state_record value, void *member) {
    if (field->type == SAVED_TEXT || field->type == SAVED_BYTES) {
        if (value.length > field->size || (field->type == SAVED_TEXT && !state_text(value)))
            return -EBADMSG;
        memcpy(member, value.data, value.length);
        return 0;
    }
    const uint64_t number = state_number(value);
    /* A time leaves room to add any duration to it. */
    const bool is_time = (nanos)number >= -1 && (nanos)number < NEVER / 4;
    if (value.length > field->size || (field->max > 0 && number > field->max) ||
        (field->type == SAVED_FD && number > INT_MAX) || (field->type == SAVED_TIME && !is_time) ||
        (field->type == SAVED_DEADLINE && !is_time && number != NEVER))
        return -EBADMSG;
    store_member(member, field->size, number);
    return 0;
}

static const struct state_field *find_field(const struct state_field *table, uint8_t tag) {
    while (table->tag && table->tag != tag)
        table++;
    return table;
}

int state_get_fields(struct state_record record, const struct state_field *table, void *object) {
    const struct state_field *expected = table; /* they mostly come in the table's order */
    struct state_record value;
    for (uint8_t tag; (tag = take_field(&record, &value));) {
        const struct state_field *field = expected->tag == tag ? expected : find_field(table, tag);
        if (!field->tag)
            continue;
        if (get_field(field, value, (char *)object + field->offset) < 0)
            return -EBADMSG;
        expected = field + 1;
    }
    return record.length == 0 ? 0 : -EBADMSG;
}

int state_reader_init(struct state_reader *reader, struct state_record records) {
    *reader = (struct state_reader){0};
    struct state_record record;
    const char *start = records.data;
    for (uint8_t kind; (kind = take_field(&records, &record)); start = records.data) {
        if (kind >= STATE_KINDS)
            continue;
        struct state_record *span = &reader->spans[kind];
        span->data = span->data ?: start;
        span->length = (size_t)(records.data - span->data);
    }
    return records.length == 0 && reader->spans[STATE_END].data ? 0 : -EBADMSG;
}

size_t state_count(const struct state_reader *reader, enum state_kind kind) {
    size_t count = 0;
    state_for_each_record (record, reader, kind)
        count++;
    return count;
}

void state_reader_free(struct state_reader *reader) {
    for (size_t kind = 0; kind < STATE_KINDS; kind++)
        buffer_free(&reader->objects[kind]);
}

int state_add_object(struct state_reader *reader, enum state_kind kind, void *object) {
    buffer_append(&reader->objects[kind], &object, sizeof object);
    return object && !reader->objects[kind].failed ? 0 : -ENOMEM;
}

void *state_object(const struct state_reader *reader, enum state_kind kind, uint64_t number) {
    void *const *objects = (const void *)reader->objects[kind].data;
    const size_t count = reader->objects[kind].length / sizeof *objects;
    return number >= 1 && number <= count ? objects[number - 1] : NULL;
}
