/* The live screen. */
#pragma once

#include "ctl/client.h"

/* Runs until the user quits. Returns false with the cause in the client's `error`. */
bool top_run(struct client *client);
