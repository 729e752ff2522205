/*
 * The statistics on their way to one client, a piece at a time, so that a large reply holds up
 * nothing and a slow reader costs little memory. Main loop only.
 */
#pragma once

#include "control/stats_format.h"

enum report_format {
    REPORT_STATS,           /* the reply to `stats` */
    REPORT_METRICS,         /* Prometheus text */
    REPORT_METRICS_IN_JSON, /* the reply to `metrics` */
};

/* A zeroed one has nothing left to send. */
struct report {
    struct stats_copy *copy;
    struct loop *loop;
    enum report_format format;
    struct stats_cursor cursor;
};

/* Opens the report and appends its first piece, as report_next() does. Returns 0 or -ENOMEM. */
int report_start(struct report *report, struct service *service, enum report_format format,
                 struct buffer *out);

/*
 * Appends the next piece, and closes the report after the last one or a failure. Returns 0,
 * -ENOMEM, or -ESTALE if its statistics were discarded to make room for other clients.
 */
int report_next(struct report *report, struct buffer *out);

static inline bool report_is_open(const struct report *report) {
    return report->copy != NULL;
}

void report_close(struct report *report);
