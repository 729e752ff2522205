/*
 * What `drain --wait` waits for. The daemon applies it for a client of the socket. culvertctl
 * applies it to `servers`, so that it can show progress and outlast an upgrade.
 */
#pragma once

#include <string.h>

#include "base/util.h"

/* Start from zero and add each server that the drain matched. */
struct drain_wait {
    uint64_t connections_left; /* the wait ends at 0 */
    bool was_enabled;          /* a server is back in service, so its connections do not count */
};

static inline void drain_wait_add(struct drain_wait *wait, const char *state, uint64_t active) {
    if (strcmp(state, "draining") == 0)
        wait->connections_left += active;
    else if (strcmp(state, "drained") != 0)
        wait->was_enabled = true;
}
