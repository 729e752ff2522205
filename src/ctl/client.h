/* Finding the daemon and asking it one thing at a time. */
#pragma once

#include <jansson.h>

#include "base/address.h"
#include "base/buffer.h"
#include "base/clock.h"

struct client {
    struct address address; /* unset until the first request finds a daemon, if none was named */
    nanos timeout;

    /* If set, called often during a wait; returning false abandons the request. */
    bool (*keep_waiting)(void *context);
    void *context;

    struct buffer line;  /* the last reply as it came */
    struct buffer error; /* after a failure: lines that say what to check, not escaped yet */
};

void client_free(struct client *client);

/* Returns false if the path cannot be a socket's. */
bool client_set_path(struct client *client, const char *path);

/* Returns the reply, which may be a refusal and which the caller owns; or NULL, with `error`. */
json_t *client_exchange(struct client *client, const char *request);

/* The same in two halves: fill `line`, then decode it. */
bool client_fetch(struct client *client, const char *request);
json_t *client_parse(struct client *client);

/* Like client_exchange(), except that a refusal is a failure too. */
json_t *client_ask(struct client *client, const char *request);
