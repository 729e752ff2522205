#include "ctl/reply.h"

struct rows rows_of(const json_t *array) {
    struct rows rows = {.at = calloc(json_array_size(array) + 1, sizeof *rows.at)};
    for (; rows.at && rows.count < json_array_size(array); rows.count++)
        rows.at[rows.count] =
            (struct row){.item = json_array_get(array, rows.count), .index = rows.count};
    return rows;
}

struct rows rows_by_id(const json_t *connections) {
    struct rows rows = rows_of(connections);
    for (size_t i = 0; i < rows.count; i++)
        rows.at[i].rank = -reply_number(rows.at[i].item, "id");
    rows_sort(&rows, rows_compare_ranks);
    for (size_t i = 0; i < rows.count; i++)
        rows.at[i].index = i;
    return rows;
}

struct rows rows_first(const struct rows *rows, size_t count) {
    count = MIN(count, rows->count);
    struct rows copy = {.at = calloc(count + 1, sizeof *copy.at)};
    for (; copy.at && copy.count < count; copy.count++)
        copy.at[copy.count] = rows->at[copy.count];
    return copy;
}

void rows_free(struct rows *rows) {
    free(rows->at);
    *rows = (struct rows){0};
}

void rows_sort(struct rows *rows, int (*compare)(const void *, const void *)) {
    if (rows->count > 0)
        qsort(rows->at, rows->count, sizeof *rows->at, compare);
}

int rows_compare_indexes(const void *left, const void *right) {
    const struct row *a = left, *b = right;
    return (a->index > b->index) - (a->index < b->index);
}

int rows_compare_ranks(const void *left, const void *right) {
    const struct row *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank > b->rank ? -1 : 1;
    return rows_compare_indexes(a, b);
}
