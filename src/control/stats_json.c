/* The statistics as JSON. It is written directly, since a Jansson tree cannot be sent in pieces. */
#include <string.h>

#include "base/json.h"
#include "control/stats_format.h"

/* printf() would take most of the time of a large reply. */
static void put_digits(struct buffer *out, uint64_t number, size_t least_digits) {
    char digits[20];
    size_t count = 0;
    for (; number > 0 || count < least_digits; number /= 10)
        digits[sizeof digits - ++count] = (char)('0' + number % 10);
    buffer_append(out, digits + sizeof digits - count, count);
}

void stats_put_number(struct buffer *out, uint64_t number) {
    put_digits(out, number, 1);
}

void stats_put_seconds(struct buffer *out, uint64_t microseconds) {
    put_digits(out, microseconds / 1000000, 1);
    buffer_puts(out, ".");
    put_digits(out, microseconds % 1000000, 6);
}

static void put_text(struct buffer *out, const char *text) {
    const char *end = text;
    while (end && *end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    if (end && !*end) {
        buffer_puts(out, "\"");
        buffer_append(out, text, (size_t)(end - text));
        buffer_puts(out, "\"");
    } else {
        cleanup_json json_t *escaped = json_text(text);
        json_write(out, escaped);
    }
}

static void put_key(struct buffer *out, bool is_first, const char *key) {
    buffer_puts(out, is_first ? "{\"" : ",\"");
    buffer_puts(out, key);
    buffer_puts(out, "\":");
}

/*
 * The reasons of one group are neighbours in the table, and make an object of their own. Those at
 * zero are most of a listener's bytes, so a page that polls does without them.
 */
static void put_counters(struct buffer *out, const struct totals *counters, bool skips_zeros) {
    for (size_t i = 0; i < NAMED_COUNTERS;) {
        const char *group = counter_table[i].group;
        put_key(out, false, group ?: counter_table[i].name);
        if (!group) {
            stats_put_number(out, counters->values[i++]);
            continue;
        }
        size_t written = 0;
        for (; i < NAMED_COUNTERS && strcmp(counter_table[i].group ?: "", group) == 0; i++) {
            if (skips_zeros && counters->values[i] == 0)
                continue;
            put_key(out, written++ == 0, counter_table[i].name);
            stats_put_number(out, counters->values[i]);
        }
        buffer_puts(out, written > 0 ? "}" : "{}");
    }
}

static void put_duration(struct buffer *out, nanos duration) {
    stats_put_seconds(out, (uint64_t)(MAX(duration, 0) / MICROSECOND));
}

static void put_history(struct buffer *out, const struct change_row *changes) {
    buffer_puts(out, "[");
    for (const struct change_row *change = changes; change->state; change++) {
        buffer_puts(out, change > changes ? "," : "");
        put_key(out, true, "state");
        put_text(out, change->state);
        put_key(out, false, "age_seconds");
        put_duration(out, change->age_seconds);
        buffer_puts(out, "}");
    }
    buffer_puts(out, "]");
}

static void put_reasons(struct buffer *out, const struct reason_counts *reasons) {
    size_t written = 0;
    for (size_t i = 0; i < reasons->count; i++) {
        if (!reasons->names[i])
            continue;
        put_key(out, written++ == 0, reasons->names[i]);
        stats_put_number(out, reasons->counts[i]);
    }
    buffer_puts(out, written > 0 ? "}" : "{}");
}

void stats_put_value(struct buffer *out, const struct field *field, const void *object) {
    const void *value = field_value(field, object);
    if (field->type == FIELD_NUMBER) {
        stats_put_number(out, *(const uint64_t *)value);
    } else if (field->type == FIELD_SECONDS) {
        put_duration(out, *(const nanos *)value);
    } else if (field->type == FIELD_TIME_SUM) {
        stats_put_seconds(out, ((const struct time_sum *)value)->microseconds);
    } else if (field->type == FIELD_FLAG) {
        buffer_puts(out, *(const bool *)value ? "true" : "false");
    } else if (field->type == FIELD_TEXT) {
        put_text(out, *(const char *const *)value);
    } else if (field->type == FIELD_REASONS) {
        put_reasons(out, value);
    } else if (field->type == FIELD_HISTORY) {
        put_history(out, *(struct change_row *const *)value);
    } else if (field->type == FIELD_LINES) {
        cleanup_json json_t *lines = json_paragraph(*(const char *const *)value);
        json_write(out, lines);
    } else {
        const char *const *list = *(const char *const *const *)value;
        buffer_puts(out, "[");
        for (size_t i = 0; list[i]; i++) {
            buffer_puts(out, i > 0 ? "," : "");
            put_text(out, list[i]);
        }
        buffer_puts(out, "]");
    }
}

static bool is_shown(const struct field *field, const void *object, bool is_public) {
    if (field->type == FIELD_LINES && !*(const char *const *)field_value(field, object))
        return false;
    const bool is_text =
        field->type == FIELD_TEXT || field->type == FIELD_TEXT_LIST || field->type == FIELD_LINES;
    return !is_text || !is_public || field->is_public;
}

/* A table's first field is always shown. */
static void put_object(struct buffer *out, const struct field *fields, const void *object,
                       bool is_public) {
    for (const struct field *field = fields; field->key; field++) {
        if (field->type == FIELD_COUNTERS) {
            put_counters(out, field_value(field, object), is_public);
        } else if (is_shown(field, object, is_public)) {
            put_key(out, field == fields, field->key);
            stats_put_value(out, field, object);
        }
    }
    buffer_puts(out, "}");
}

void stats_write_json(const struct stats *stats, struct stats_cursor *cursor, struct buffer *out) {
    const size_t limit = out->length + STATS_PIECE_SIZE;
    for (; stats_fields[cursor->part].key; cursor->part++, cursor->row = 0) {
        const struct field *field = &stats_fields[cursor->part];
        if (field->type == FIELD_OBJECT) {
            put_key(out, false, field->key);
            put_object(out, field->fields, field_value(field, stats), cursor->is_public);
        } else if (field->type == FIELD_ROWS) {
            const struct buffer *rows = field_value(field, stats);
            if (cursor->row == 0)
                buffer_printf(out, ",\"%s\":[", field->key);
            while (cursor->row < rows->length / field->row_size) {
                buffer_puts(out, cursor->row > 0 ? "," : "");
                put_object(out, field->fields, rows->data + cursor->row++ * field->row_size,
                           cursor->is_public);
                if (out->length >= limit)
                    return;
            }
            buffer_puts(out, "]");
        } else if (is_shown(field, stats, cursor->is_public)) {
            put_key(out, cursor->part == 0, field->key);
            stats_put_value(out, field, stats);
        }
    }
    buffer_puts(out, "}");
    cursor->at_end = true;
}

void stats_write_servers(const struct stats *stats, struct buffer *out) {
    buffer_puts(out, "{\"servers\":[");
    for (size_t at = 0; at < stats->servers.length; at += sizeof(struct server_row)) {
        buffer_puts(out, at > 0 ? "," : "");
        put_object(out, server_fields, stats->servers.data + at, false);
    }
    buffer_puts(out, "]}");
}
