/*
 * The control socket: one line in, one line of JSON out, then it closes; only `trace` has more
 * lines. It runs on the main loop and never waits for a client.
 */
#pragma once

#include "base/json.h"
#include "config/flags.h"
#include "control/report.h"
#include "control/request.h"
#include "service/service.h"

#define CONTROL_SPARES 2

enum client_phase {
    CLIENT_READING,
    CLIENT_WORKING,   /* its command holds on to it, so it cannot be dropped */
    CLIENT_POLLING,   /* its command waits for a condition, which a timer checks */
    CLIENT_STREAMING, /* `poll` refills its reply, for as long as it stays */
    CLIENT_WRITING,
};

struct client {
    struct control *control;
    int fd;
    enum client_phase phase;
    char line[REQUEST_MAX + 2]; /* as it came, with room for CRLF */
    size_t length;
    char words[REQUEST_MAX + 3];
    struct request request; /* points into `words` */
    void (*poll)(struct client *client);
    struct buffer reply;
    size_t sent;
    struct report report; /* while it is open, `reply` holds only one piece of it */
    struct trace *trace;
    bool is_blocked; /* its socket is full */
    struct watch watch;
    struct timer timer;
    struct task release;
    TAILQ_ENTRY(client) link;
};

struct control {
    struct service *service;
    const struct flags *flags;

    /* Must answer the client, now or later. */
    void (*upgrade)(struct control *control, struct client *client);

    struct admin_server admin;
    struct http *http;
    TAILQ_HEAD(client_list, client) clients; /* the oldest first */
    size_t client_count;
    int spares[CONTROL_SPARES]; /* reserved descriptors, so that operators get in at the limit */
};

/* Fill in the first three fields. It lasts as long as the process. Returns 0 or -errno. */
int control_init(struct control *control);

/* At the exit. Tells those who trace, if their sockets have room. */
void control_close(struct control *control);

/* Traces end, and other commands that were under way run again. Restoring returns the client that
 * asked, if any. */
void control_save(struct control *control, const struct client *asking,
                  struct state_writer *writer);
struct client *control_restore(struct control *control, const struct state_reader *reader);

/* Each of these answers the client, which the caller must not touch afterwards. */
void client_reply(struct client *client, json_t *reply); /* consumes it; NULL is out of memory */
void client_fail(struct client *client, const char *format, ...) printf_like(2, 3);
void client_fail_with_lines(struct client *client, const char *lines);
void client_send(struct client *client); /* what is in `client->reply`, less the newline */

/* Calls `poll` in a moment, unless the client has hung up by then. */
void client_poll_later(struct client *client, void (*poll)(struct client *client));

/* Sends `client->reply`, and from then on what `refill` appends to it. */
void client_stream(struct client *client, void (*refill)(struct client *client));

/* The commands. Each answers its client, now or later. */
void commands_run(struct client *client);
void command_connections(struct client *client); /* in connection_list.c; `kill` too */
void command_why(struct client *client);         /* in why.c */
void command_drain(struct client *client);       /* in drain.c; `enable` too */
void command_servers(struct client *client);     /* in drain.c */
void command_trace(struct client *client);       /* in trace.c */

/* Frees the client's trace, and appends its last lines to the reply. */
void trace_end(struct client *client, const char *reason);

/* In http.c. It lasts as long as the process, and holds no descriptor while it has no client. */
struct http *http_new(struct service *service);
void http_start(struct http *http); /* there is a metrics address; it may be called again */
void http_accept(struct http *http, struct acceptor *acceptor);
