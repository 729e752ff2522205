/* Writes a struct stats as JSON or as Prometheus text. Both follow the tables in stats_fields.c. */
#pragma once

#include "control/stats.h"

/* A writer pauses at the first row that takes its output past this size. */
#define STATS_PIECE_SIZE (32 * KIB)

enum field_type {
    FIELD_NUMBER,
    FIELD_SECONDS,
    FIELD_TIME_SUM,
    FIELD_FLAG,
    FIELD_TEXT,
    FIELD_TEXT_LIST,
    FIELD_LINES,    /* text that keeps its line breaks, and is left out if NULL */
    FIELD_COUNTERS, /* stands for all of counter_table and histogram_table */
    FIELD_REASONS,
    FIELD_HISTORY,
    FIELD_OBJECT,
    FIELD_ROWS, /* a struct buffer of objects */
};

/* One member of a struct in stats.h. A table of them ends with a NULL key. */
struct field {
    const char *key;
    size_t offset;
    enum field_type type;
    bool is_public;     /* text that /stats may show to anyone; all other text is left out there */
    const char *metric; /* if it is one; a name that ends in _total makes it a counter */
    const char *help;
    const char *label;          /* if it names its row in the metrics */
    const struct field *fields; /* of the object, or of each row */
    size_t row_size;
};

extern const struct field stats_fields[], server_fields[];

static inline const void *field_value(const struct field *field, const void *object) {
    return (const char *)object + field->offset;
}

/* Where a writer resumes; zeroed at the start. */
struct stats_cursor {
    size_t part; /* a top-level field of the JSON, or a metric family */
    size_t row;
    bool at_end;
    bool is_public; /* the JSON is for /stats */
};

/* Each appends the next piece. */
void stats_write_json(const struct stats *stats, struct stats_cursor *cursor, struct buffer *out);
void stats_write_metrics(const struct stats *stats, struct stats_cursor *cursor,
                         struct buffer *out);

/* Appends the whole reply to `servers`. */
void stats_write_servers(const struct stats *stats, struct buffer *out);

/* Values that the two formats spell alike. */
void stats_put_number(struct buffer *out, uint64_t number);
void stats_put_seconds(struct buffer *out, uint64_t microseconds);

/* Not for counters, objects or rows. Text is quoted, and loses its control characters. */
void stats_put_value(struct buffer *out, const struct field *field, const void *object);
