/* Reading the daemon's replies. A missing field reads as zero, so any version can be shown. */
#pragma once

#include <string.h>

#include "base/json.h"

static inline double reply_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static inline bool reply_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

/* "-" for what is null or missing. The text is not escaped yet. */
static inline const char *reply_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "-";
}

static inline bool reply_has(const json_t *object, const char *key, const char *text) {
    return strcmp(reply_text(object, key), text) == 0;
}

/* Adds up a group of counters. */
static inline double reply_sum(const json_t *object, const char *group) {
    double sum = 0;
    const char *name;
    const json_t *count;
    json_object_foreach (json_object_get(object, group), name, count)
        sum += json_number_value(count);
    return sum;
}

/* Connections that closed for any reason but an orderly end. */
static inline double reply_cut(const json_t *counters) {
    return reply_sum(counters, "closed") -
           reply_number(json_object_get(counters, "closed"), "finished");
}

/* Each is per second. */
struct rates {
    double opened;
    double rejected;
    double cut; /* for a server, its failed connects */
    double in;
    double out;
    double busy;
};

/* An item of a reply, to be put in an order of our own, with what `top` works out about it. */
struct row {
    const json_t *item; /* the reply's; for a source, one of its connections */
    struct rates rates;
    double active;
    double rank;  /* the highest comes first */
    size_t index; /* in the reply, which breaks ties */
};

struct rows {
    struct row *at; /* NULL, with no rows, when out of memory */
    size_t count;
};

#define cleanup_rows cleanup(rows_free)

struct rows rows_of(const json_t *array);
struct rows rows_by_id(const json_t *connections);
struct rows rows_first(const struct rows *rows, size_t count); /* a copy */
void rows_free(struct rows *rows);

void rows_sort(struct rows *rows, int (*compare)(const void *, const void *));
int rows_compare_ranks(const void *left, const void *right);
int rows_compare_indexes(const void *left, const void *right);
