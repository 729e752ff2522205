/* The live screen. */
#pragma once

#include "ctl/client.h"

/* Runs until the user quits. Returns 0 or -errno. */
int top_run(struct client *client, struct buffer *errors);
