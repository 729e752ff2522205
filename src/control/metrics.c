/* The statistics in Prometheus's text format. */
#include <stdio.h>
#include <string.h>

#include "control/stats_format.h"

#define PREFIX "culvert_"

/* Every piece walks all the families, and writes from the one that the cursor is at. */
struct writer {
    struct stats_cursor *cursor;
    struct buffer *out;
    size_t limit;  /* the length of `out` that ends the piece */
    size_t walked; /* families so far */

    /* The objects that the next families have samples for. */
    const char *rows;
    size_t row_count;
    size_t row_size;
    const struct field *fields;

    struct buffer labels; /* of the present row: `{name="value"`, or empty */
};

/* One metric, with its samples for every row. */
struct family {
    const char *name;
    const char *help;
    const struct field *field;
    /* In a FIELD_COUNTERS, one of these says what to show. */
    const struct counter_info *counter;
    const char *group;
    const struct histogram_info *histogram;
    char bounds[HISTOGRAM_BUCKETS + 1][16];
};

/* Writes a sample's line as far as its value. `label` is an extra one, with a plain `value`. */
static void begin_sample(const struct writer *writer, const char *name, const char *suffix,
                         const char *label, const char *value) {
    struct buffer *out = writer->out;
    buffer_puts(out, PREFIX);
    buffer_puts(out, name);
    buffer_puts(out, suffix);
    buffer_append(out, writer->labels.data, writer->labels.length);
    if (label) {
        buffer_puts(out, writer->labels.length > 0 ? "," : "{");
        buffer_puts(out, label);
        buffer_puts(out, value);
        buffer_puts(out, "\"");
    }
    buffer_puts(out, label || writer->labels.length > 0 ? "} " : " ");
}

static void end_sample(const struct writer *writer, uint64_t number) {
    stats_put_number(writer->out, number);
    buffer_puts(writer->out, "\n");
}

static void write_histogram(const struct writer *writer, const struct family *family,
                            const struct totals *counters) {
    const uint64_t *values = &counters->values[family->histogram->first];
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BUCKETS; i++) {
        count += values[i];
        begin_sample(writer, family->name, "_bucket", "le=\"", family->bounds[i]);
        end_sample(writer, count);
    }
    begin_sample(writer, family->name, "_sum", NULL, NULL);
    stats_put_seconds(writer->out, values[HISTOGRAM_BUCKETS + 1]);
    buffer_puts(writer->out, "\n");
    begin_sample(writer, family->name, "_count", NULL, NULL);
    end_sample(writer, count);
}

static void write_row(struct writer *writer, const struct family *family, const void *row) {
    buffer_clear(&writer->labels);
    for (const struct field *field = writer->fields; field->key; field++) {
        if (!field->label)
            continue;
        buffer_puts(&writer->labels, writer->labels.length > 0 ? "," : "{");
        buffer_puts(&writer->labels, field->label);
        buffer_puts(&writer->labels, "=");
        stats_put_value(&writer->labels, field, row);
    }
    writer->out->failed |= writer->labels.failed;

    const void *value = field_value(family->field, row);
    const struct totals *counters = family->field->type == FIELD_COUNTERS ? value : NULL;
    if (counters && family->histogram) {
        write_histogram(writer, family, counters);
    } else if (counters && family->group) {
        for (size_t i = 0; i < NAMED_COUNTERS; i++) {
            if (!counter_table[i].group || strcmp(counter_table[i].group, family->group) != 0)
                continue;
            begin_sample(writer, family->name, "", "reason=\"", counter_table[i].name);
            end_sample(writer, counters->values[i]);
        }
    } else if (family->field->type == FIELD_REASONS) {
        const struct reason_counts *reasons = value;
        for (size_t i = 0; i < reasons->count; i++) {
            if (!reasons->names[i])
                continue;
            begin_sample(writer, family->name, "", "reason=\"", reasons->names[i]);
            end_sample(writer, reasons->counts[i]);
        }
    } else {
        begin_sample(writer, family->name, "", NULL, NULL);
        if (counters)
            stats_put_number(writer->out, counters->values[family->counter - counter_table]);
        else if (family->field->type == FIELD_FLAG)
            stats_put_number(writer->out, *(const bool *)value);
        else
            stats_put_value(writer->out, family->field, row);
        buffer_puts(writer->out, "\n");
    }
}

static void write_head(struct buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP " PREFIX "%s %s.\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static void write_family(struct writer *writer, struct family family) {
    struct stats_cursor *cursor = writer->cursor;
    if (writer->walked++ != cursor->part)
        return;
    const char *type = strcmp(strrchr(family.name, '_') ?: "", "_total") == 0 ? "counter" : "gauge";
    if (family.histogram) {
        type = "histogram";
        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
            snprintf(family.bounds[i], sizeof family.bounds[i], "%g",
                     clock_seconds(family.histogram->bounds[i]));
        strcpy(family.bounds[HISTOGRAM_BUCKETS], "+Inf");
    }
    if (cursor->row == 0)
        write_head(writer->out, family.name, type, family.help);
    while (cursor->row < writer->row_count) {
        write_row(writer, &family, writer->rows + cursor->row++ * writer->row_size);
        if (writer->out->length >= writer->limit)
            return;
    }
    cursor->part++;
    cursor->row = 0;
}

static void write_counters(struct writer *writer, const struct field *field) {
    for (const struct counter_info *info = counter_table; info < counter_table + NAMED_COUNTERS;
         info++)
        if (info->metric)
            write_family(writer,
                         (struct family){info->metric, info->meaning, field, .counter = info});
    write_family(writer, (struct family){"connections_rejected_total", "Clients turned away", field,
                                         .group = "rejected"});
    write_family(writer, (struct family){"connections_closed_total", "Connections that ended",
                                         field, .group = "closed"});
    for (const struct histogram_info *info = histogram_table;
         info < histogram_table + HISTOGRAM_COUNT; info++)
        write_family(writer, (struct family){info->name, info->meaning, field, .histogram = info});
}

void stats_write_metrics(const struct stats *stats, struct stats_cursor *cursor,
                         struct buffer *out) {
    struct writer writer = {.cursor = cursor, .out = out, .limit = out->length + STATS_PIECE_SIZE};
    if (cursor->part == 0 && cursor->row == 0) {
        write_head(out, "build_info", "gauge", "The version that is running");
        buffer_printf(out, PREFIX "build_info{version=\"%s\"} 1\n", stats->version);
    }
    for (const struct field *top = stats_fields; top->key; top++) {
        /* A plain field stands for an object with that one field. */
        const struct field alone[] = {*top, {0}};
        writer.fields = top->fields ?: alone;
        writer.rows = top->fields ? field_value(top, stats) : (const void *)stats;
        writer.row_count = 1;
        writer.row_size = top->row_size;
        if (top->type == FIELD_ROWS) {
            const struct buffer *rows = field_value(top, stats);
            writer.rows = rows->data;
            writer.row_count = rows->length / top->row_size;
        }
        for (const struct field *field = writer.fields; field->key; field++) {
            if (field->metric)
                write_family(&writer, (struct family){field->metric, field->help, .field = field});
            else if (field->type == FIELD_COUNTERS && top->type == FIELD_ROWS)
                write_counters(&writer, field); /* Prometheus adds up the totals itself */
        }
    }
    cursor->at_end = cursor->part == writer.walked;
    buffer_free(&writer.labels);
}
