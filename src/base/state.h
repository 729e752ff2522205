/*
 * Tagged, sized records: the encoding of the state that an upgrade hands over. Each module writes
 * and reads its own, and a reader skips the tags that it does not know. upgrade/README.md has the
 * format. A tag that a release has written keeps its meaning for good.
 */
#pragma once

#include "base/buffer.h"

/* The top-level records. */
enum state_kind {
    STATE_UPGRADE = 1,
    STATE_VERDICT = 2,
    STATE_SERVICE = 3,
    STATE_SETTINGS = 4,
    /* 5 is taken: it held a CA file. */
    STATE_POOL = 6,
    STATE_HOST_NAME = 7,
    STATE_SERVER = 8,
    STATE_LISTENER_STATS = 9,
    STATE_TERMS = 10,
    STATE_LISTENER = 11,
    STATE_COUNTERS = 12,
    STATE_SOCKET = 13,
    STATE_BLOCK = 14,
    STATE_LOG = 15,
    STATE_WORKERS = 16,
    STATE_CONNECTION = 17,
    STATE_CONTROL_CLIENT = 18,
    STATE_WORKER_LOOP = 19,
    STATE_BOSS_LOOP = 20,
    STATE_END = 21, /* a state that was cut short lacks it */
    STATE_CERTIFICATES = 22,
    STATE_TICKET_KEY = 23,
    STATE_OFFLOAD = 24,
    STATE_KINDS,
};

/* A member of a struct, saved under a tag. A table of them ends with a tag of 0. */
struct state_field {
    uint8_t tag;
    enum {
        SAVED_NUMBER,
        SAVED_TIME,
        SAVED_DEADLINE,
        SAVED_FD,
        SAVED_BYTES,
        SAVED_TEXT
    } type;
    size_t offset;
    size_t size;
    uint64_t max; /* of a number; 0 for any that fits */
};

/* These name members of OBJECT, which the file defines before each table. */
#define STATE_FIELD(tag, member, type, max)                                                        \
    { tag, type, offsetof(OBJECT, member), sizeof(((OBJECT *)NULL)->member), max }
#define STATE_NUMBER(tag, member) STATE_FIELD(tag, member, SAVED_NUMBER, 0)
#define STATE_ENUM(tag, member, max) STATE_FIELD(tag, member, SAVED_NUMBER, max)
#define STATE_FLAG(tag, member) STATE_ENUM(tag, member, 1)
#define STATE_TIME(tag, member) STATE_FIELD(tag, member, SAVED_TIME, 0)
#define STATE_DEADLINE(tag, member) STATE_FIELD(tag, member, SAVED_DEADLINE, 0) /* may be NEVER */
#define STATE_FD(tag, member) STATE_FIELD(tag, member, SAVED_FD, 0) /* left out if negative */
#define STATE_BYTES(tag, member) STATE_FIELD(tag, member, SAVED_BYTES, 0)
#define STATE_TEXT(tag, member) STATE_FIELD(tag, member, SAVED_TEXT, 0) /* a char array */

/* The first failure sticks, so the caller checks only state_flush(). */
struct state_writer {
    int fd;            /* whole records go here as they add up; -1 leaves them in `out` */
    bool is_rehearsal; /* so it gets no byte of any stream */
    struct buffer out;
    struct buffer descriptors; /* each one that a record names, as an int */
    unsigned depth;
    int error;
};

/* The two enclose the fields of a record, which may be records too. */
size_t state_begin(struct state_writer *writer, uint8_t tag);
void state_end(struct state_writer *writer, size_t begun);

void state_put_bytes(struct state_writer *writer, uint8_t tag, const void *data, size_t length);
void state_put_text(struct state_writer *writer, uint8_t tag, const char *text); /* NULL: none */
void state_put_number(struct state_writer *writer, uint8_t tag, uint64_t number);
void state_put_fields(struct state_writer *writer, const struct state_field *table,
                      const void *object);

int state_flush(struct state_writer *writer);
void state_writer_free(struct state_writer *writer); /* it leaves `fd` open */

/* A record's or a field's bytes. `data` is NULL for one that is not there. */
struct state_record {
    const char *data;
    size_t length;
};

/* Takes the next field with this tag off the front of `rest`. */
struct state_record state_next(struct state_record *rest, uint8_t tag);

static inline struct state_record state_find(struct state_record record, uint8_t tag) {
    return state_next(&record, tag);
}

#define state_for_each(field, record, tag)                                                         \
    for (struct state_record field##_rest = (record), field;                                       \
         ((field) = state_next(&field##_rest, tag)).data;)

/* These give 0 and NULL if the field is missing or is not of that kind. */
uint64_t state_number(struct state_record field);
const char *state_text(struct state_record field);

/* Members whose tags are missing stay as they are. Returns 0 or -EBADMSG. */
int state_get_fields(struct state_record record, const struct state_field *table, void *object);

/* One record names another by its place among those of its kind, counting from 1. */
struct state_reader {
    bool is_rehearsal;                      /* so it has none of the descriptors that are named */
    struct state_record spans[STATE_KINDS]; /* from the first record of each kind to the last */
    struct buffer objects[STATE_KINDS];     /* pointers to what was made of them */
};

#define state_for_each_record(record, reader, kind)                                                \
    state_for_each (record, (reader)->spans[kind], kind)

static inline struct state_record state_first(const struct state_reader *reader,
                                              enum state_kind kind) {
    return state_find(reader->spans[kind], kind);
}

size_t state_count(const struct state_reader *reader, enum state_kind kind);

/* The bytes must outlast the reader. Returns 0 or -EBADMSG. */
int state_reader_init(struct state_reader *reader, struct state_record records);
void state_reader_free(struct state_reader *reader);

/* Gives `object` the next number of its kind. Returns 0, or -ENOMEM also if it is NULL. */
int state_add_object(struct state_reader *reader, enum state_kind kind, void *object);
void *state_object(const struct state_reader *reader, enum state_kind kind, uint64_t number);
