/* `drain --wait`, done by polling so that it can show progress. */
#pragma once

#include "control/request.h"
#include "ctl/client.h"

/*
 * Starts the drain and waits for its end, with progress on standard error. Returns a reply like
 * the daemon's own, or NULL with the cause in the client's `error`.
 */
json_t *drain_and_wait(struct client *client, const struct request *request);
