/*
 * Writes a flat record as a JSON object or as key=value text. Records are written per connection,
 * where building a Jansson tree would cost a tenth as much as the connection itself.
 */
#pragma once

#include "base/buffer.h"
#include "base/log.h"

#define TIMESTAMP_MAX 32

struct record {
    struct buffer *out;
    enum log_format format;
    bool has_fields;
};

struct record record_begin(struct buffer *out, enum log_format format);
void record_end(struct record *record);

/* Keys are constants that need no escaping. NULL text and a negative duration mean "unset". */
void record_text(struct record *record, const char *key, const char *text);
void record_number(struct record *record, const char *key, uint64_t number);
void record_flag(struct record *record, const char *key, bool flag);
void record_seconds(struct record *record, const char *key, nanos duration);

/* The wall-clock time, as 2027-01-02T03:04:05.678Z. Returns `text`. */
const char *timestamp_format(char text[static TIMESTAMP_MAX]);
