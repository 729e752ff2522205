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
