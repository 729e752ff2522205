#include "control/report.h"

#include "service/service.h"

/*
 * Each report has a fresh copy of the statistics until the copies hold COPIES_SIZE_MAX. Then a
 * stalled copy is discarded to make room. If all are being read, new reports share the newest,
 * which keeps a burst of scrapes from cutting each other off.
 */
#define COPIES_SIZE_MAX (16 * MIB)
#define COPIES_MIN 2 /* allowed whatever their size */
#define STALLED_AFTER (2 * SECOND)
#define SHARED_AGE_MAX (10 * SECOND)

struct stats_copy {
    struct stats stats;
    size_t readers;
    nanos taken_at;
    nanos read_at;
    bool is_discarded;
    LIST_ENTRY(stats_copy) link;
};

static LIST_HEAD(, stats_copy) copies; /* the newest first */

static void discard(struct stats_copy *copy) {
    LIST_REMOVE(copy, link);
    stats_free(&copy->stats);
    copy->is_discarded = true;
}

/* The copy that has gone unread for longest, or NULL while there is room for another. */
static struct stats_copy *find_surplus_copy(void) {
    struct stats_copy *copy, *idlest = LIST_FIRST(&copies);
    size_t count = 0, size = 0;
    LIST_FOREACH (copy, &copies, link) {
        count++;
        size += copy->stats.listeners.length + copy->stats.servers.length;
        if (copy->read_at <= idlest->read_at)
            idlest = copy;
    }
    return count >= COPIES_MIN && size >= COPIES_SIZE_MAX ? idlest : NULL;
}

int report_start(struct report *report, struct service *service, enum report_format format,
                 struct buffer *out) {
    const nanos now = loop_now(service->loop);
    struct stats_copy *copy = LIST_FIRST(&copies), *surplus = find_surplus_copy();
    if (!surplus || now - surplus->read_at > STALLED_AFTER ||
        now - copy->taken_at > SHARED_AGE_MAX) {
        for (; surplus; surplus = find_surplus_copy())
            discard(surplus);
        copy = calloc(1, sizeof *copy);
        if (!copy)
            return -ENOMEM;
        if (stats_gather(&copy->stats, service) < 0) {
            stats_free(&copy->stats);
            free(copy);
            return -ENOMEM;
        }
        copy->taken_at = copy->read_at = now;
        LIST_INSERT_HEAD(&copies, copy, link);
    }
    copy->readers++;
    *report = (struct report){.copy = copy, .loop = service->loop, .format = format};
    return report_next(report, out);
}

void report_close(struct report *report) {
    struct stats_copy *copy = take_pointer(report->copy);
    if (!copy || --copy->readers > 0)
        return;
    if (!copy->is_discarded)
        discard(copy);
    free(copy);
}

/* The text is UTF-8 whose only control character is the newline, so three escapes are enough. */
static void write_metrics_in_json(struct report *report, struct buffer *out) {
    if (report->cursor.part == 0 && report->cursor.row == 0)
        buffer_puts(out, "{\"metrics\":\"");
    cleanup_buffer struct buffer text = {0};
    stats_write_metrics(&report->copy->stats, &report->cursor, &text);
    out->failed |= text.failed;
    for (const char *at = buffer_text(&text); *at;) {
        const size_t plain = strcspn(at, "\"\\\n");
        buffer_append(out, at, plain);
        at += plain;
        if (*at) {
            buffer_append(out, (char[]){'\\', *at == '\n' ? 'n' : *at}, 2);
            at++;
        }
    }
    if (report->cursor.at_end)
        buffer_puts(out, "\"}");
}

int report_next(struct report *report, struct buffer *out) {
    if (report->copy->is_discarded) {
        report_close(report);
        return -ESTALE;
    }
    report->copy->read_at = loop_now(report->loop);
    if (report->format == REPORT_STATS)
        stats_write_json(&report->copy->stats, &report->cursor, out);
    else if (report->format == REPORT_METRICS)
        stats_write_metrics(&report->copy->stats, &report->cursor, out);
    else
        write_metrics_in_json(report, out);
    if (report->cursor.at_end || out->failed)
        report_close(report);
    return out->failed ? -ENOMEM : 0;
}
