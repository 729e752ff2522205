/* The lines of a trace: one JSON object for each event, and never a byte of the traffic. */
#pragma once

#include "connection/connection.h"
#include "connection/trace_event.h"

/* Lines that wait for their reader. Past a limit, further ones are only counted. */
struct trace_lines {
    struct buffer text;
    uint64_t dropped;
};

/* What a trace has said of one connection's traffic, by side. */
struct traffic_seen {
    uint64_t read[2];
    uint64_t written[2];
    bool is_stalled[2];
    bool has_ended[2];
    bool is_offloaded;
};

/* These two run on the connection's worker. The second has a line for each change since `seen`. */
void trace_lines_add(struct trace_lines *lines, const struct connection *connection,
                     enum trace_event event, const char *detail);
void trace_lines_add_traffic(struct trace_lines *lines, const struct connection *connection,
                             struct traffic_seen *seen);

/* Appends the lines to `out`, then one that counts those dropped. Frees them. */
void trace_lines_move(struct trace_lines *lines, struct buffer *out);

/* A line about the trace itself. `reason` may be NULL. */
void trace_put_notice(struct buffer *out, const char *event, const char *reason);
