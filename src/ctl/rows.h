/* The items of a reply in an order of our own, with what `top` works out about each. */
#pragma once

#include <jansson.h>

#include "base/util.h"

/* Each is per second. */
struct rates {
    double opened;
    double rejected;
    double cut; /* for a server, its failed connects */
    double in;
    double out;
    double busy;
};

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
void rows_sort_by_rank(struct rows *rows);
void rows_sort_by_index(struct rows *rows);
