/* `drain --wait`, done by polling so that it can show progress. */
#include <stdio.h>

#include "base/human.h"
#include "base/units.h"
#include "ctl/client.h"
#include "ctl/reply.h"

#define POLL_INTERVAL (100 * MILLISECOND)

/* An upgrade may drop a request, which is no reason to stop waiting. */
#define ATTEMPTS 3

struct progress {
    bool on_terminal;
    nanos started;
    nanos shown_at;
    double initial;
    double shown;
};

/* A terminal gets one line, rewritten. A log gets a line per change, at most one a second. */
static void show_progress(struct progress *progress, double active) {
    const nanos now = clock_now();
    if (!progress->on_terminal && (active == progress->shown || now - progress->shown_at < SECOND))
        return;
    progress->shown = active;
    progress->shown_at = now;
    fprintf(stderr, "%sdraining: %.0f of %.0f connections left after %s%s",
            progress->on_terminal ? "\r" : "", active, MAX(progress->initial, active),
            human_seconds(clock_seconds(now - progress->started)).text,
            progress->on_terminal ? "      " : "\n");
}

static bool contains_server(const json_t *servers, const json_t *wanted) {
    size_t i;
    const json_t *server;
    json_array_foreach (servers, i, server) {
        if (reply_has(server, "address", reply_text(wanted, "address")) &&
            reply_has(server, "pool", reply_text(wanted, "pool")))
            return true;
    }
    return false;
}

/* Replaces `*reply` with the same servers as they are now. One that is not listed has drained. */
static int poll_servers(struct client *client, json_t **reply, struct buffer *errors) {
    cleanup_json json_t *before = take_pointer(*reply);
    cleanup_buffer struct buffer failure = {0};
    const struct timespec interval = clock_timespec(POLL_INTERVAL);
    int result = -EAGAIN;
    for (int attempt = 0; result < 0 && attempt < ATTEMPTS; attempt++) {
        nanosleep(&interval, NULL);
        buffer_clear(&failure);
        result = client_ask(client, "servers", reply, &failure);
    }
    buffer_puts(errors, buffer_text(&failure));
    json_t *servers = json_object_get(*reply, "servers");
    for (size_t i = json_array_size(servers); i-- > 0;)
        if (!contains_server(json_object_get(before, "servers"), json_array_get(servers, i)))
            json_array_remove(servers, i);
    return result;
}

/* Returns 0, or -ECANCELED if a server was enabled. */
static int count_left(const json_t *reply, double *left, struct buffer *errors) {
    *left = 0;
    size_t i;
    const json_t *server;
    json_array_foreach (json_object_get(reply, "servers"), i, server) {
        const int64_t count = drain_connections_left(reply_text(server, "state"),
                                                     (uint64_t)reply_number(server, "active"));
        if (count < 0)
            return buffer_fail(errors, -ECANCELED,
                               "%s/%s was enabled again before it had drained\n",
                               reply_text(server, "pool"), reply_text(server, "address"));
        *left += (double)count;
    }
    return 0;
}

int drain_and_wait(struct client *client, const struct request *request, json_t **reply,
                   struct buffer *errors) {
    char line[REQUEST_MAX + UNIT_TEXT_MAX], over[UNIT_TEXT_MAX];
    snprintf(line, sizeof line, "drain %s%s%s", request->server,
             request->duration ? " --over " : "",
             request->duration ? duration_format(request->duration, over) : "");
    double left = 0;
    int result = client_fetch(client, line, errors) ?: client_parse(client, reply, errors) ?: count_left(*reply, &left, errors);

    struct progress progress = {
        .on_terminal = isatty(STDERR_FILENO), .started = clock_now(), .initial = left};
    while (result == 0 && left > 0) {
        show_progress(&progress, left);
        result = poll_servers(client, reply, errors) ?: count_left(*reply, &left, errors);
    }
    if (progress.on_terminal && progress.initial > 0) {
        if (result == 0)
            show_progress(&progress, 0);
        fputc('\n', stderr);
    }
    return result;
}
