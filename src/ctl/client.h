/* Finding the daemon and asking it one thing at a time. */
#pragma once

#include <jansson.h>

#include "base/address.h"
#include "control/request.h"

struct client {
    struct address address; /* unset until the first request finds a daemon, if none was named */
    nanos timeout;

    /* If set, called often during a wait; returning false abandons the request. */
    bool (*keep_waiting)(void *context);
    void *context;

    struct buffer line; /* the last reply as it came; the caller frees it */
};

/* Returns 0, or -EINVAL if the path cannot be a socket's. */
int client_set_path(struct client *client, const char *path);

/*
 * These return 0, or -errno after appending lines that say what to check, not escaped yet.
 * client_fetch() fills `line` and client_parse() decodes it. client_ask() does both, and takes a
 * refusal for a failure. The caller owns `*reply`, which is NULL after a failure.
 */
int client_fetch(struct client *client, const char *request, struct buffer *errors);
int client_parse(const struct client *client, json_t **reply, struct buffer *errors);
int client_ask(struct client *client, const char *request, json_t **reply, struct buffer *errors);

/* client_fetch() for a reply that goes on after `line`. Returns the socket, or -errno. */
int client_open(struct client *client, const char *request, struct buffer *errors);

/* In trace.c. Prints events until the trace ends. Returns 0, also with `*refusal` set, or -errno.
 */
int trace_run(struct client *client, const char *request, bool json, json_t **refusal,
              struct buffer *errors);

/*
 * In drain.c. Starts the drain and waits for its end, with progress on standard error. Returns 0 or
 * -errno.
 * `*reply` is like the daemon's own, so it may be a refusal; the caller owns it either way.
 */
int drain_and_wait(struct client *client, const struct request *request, json_t **reply,
                   struct buffer *errors);

/* In top.c. Shows the live screen until the user quits. Returns 0 or -errno. */
int top_run(struct client *client, struct buffer *errors);
