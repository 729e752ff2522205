#include "ctl/drain.h"

#include <stdio.h>

#include "base/units.h"
#include "ctl/human.h"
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

static double count_active(const json_t *servers) {
    double active = 0;
    size_t i;
    const json_t *server;
    json_array_foreach (servers, i, server)
        active += reply_number(server, "active");
    return active;
}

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

static json_t *poll_servers(struct client *client) {
    const struct timespec interval = clock_timespec(POLL_INTERVAL);
    json_t *reply = NULL;
    for (int attempt = 0; !reply && attempt < ATTEMPTS; attempt++) {
        nanosleep(&interval, NULL);
        reply = client_ask(client, "servers");
    }
    return reply;
}

/* The same servers as they are now. One that is no longer listed has no connections. */
static json_t *refresh_servers(struct client *client, const json_t *before) {
    cleanup_json json_t *reply = poll_servers(client);
    json_t *servers = json_object_get(reply, "servers");
    for (size_t i = json_array_size(servers); i-- > 0;) {
        const json_t *server = json_array_get(servers, i);
        if (!contains_server(json_object_get(before, "servers"), server)) {
            json_array_remove(servers, i);
        } else if (!reply_has(server, "state", "draining") &&
                   !reply_has(server, "state", "drained")) {
            buffer_printf(&client->error, "%s/%s was enabled again before it had drained\n",
                          reply_text(server, "pool"), reply_text(server, "address"));
            return NULL;
        }
    }
    return take_pointer(reply);
}

json_t *drain_and_wait(struct client *client, const struct request *request) {
    char line[REQUEST_MAX + UNIT_TEXT_MAX], over[UNIT_TEXT_MAX];
    snprintf(line, sizeof line, "drain %s%s%s", request->server,
             request->duration ? " --over " : "",
             request->duration ? duration_format(request->duration, over) : "");
    json_t *reply = client_exchange(client, line);

    struct progress progress = {
        .on_terminal = isatty(STDERR_FILENO),
        .started = clock_now(),
        .initial = count_active(json_object_get(reply, "servers")),
    };
    for (double active; (active = count_active(json_object_get(reply, "servers"))) > 0;) {
        show_progress(&progress, active);
        cleanup_json json_t *before = reply;
        reply = refresh_servers(client, before);
    }
    if (progress.on_terminal && progress.initial > 0) {
        if (reply)
            show_progress(&progress, 0);
        fputc('\n', stderr);
    }
    return reply;
}
