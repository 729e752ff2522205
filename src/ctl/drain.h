/* `drain --wait`, done by polling so that it can show progress. */
#pragma once

#include "control/request.h"
#include "ctl/client.h"

/*
 * Starts the drain and waits for its end, with progress on standard error. Returns 0 or -errno.
 * `*reply` is like the daemon's own, so it may be a refusal; the caller owns it either way.
 */
int drain_and_wait(struct client *client, const struct request *request, json_t **reply,
                   struct buffer *errors);
