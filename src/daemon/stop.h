/*
 * The graceful stop: keep accepting for `shutdown.delay`, close the listeners, let connections
 * finish, reset what is left at `shutdown.timeout`, then stop the main loop.
 */
#pragma once

#include "service/change.h"

/* Starts out zeroed. */
struct stop {
    struct service *service;
    enum {
        STOP_NOT_ASKED,
        STOP_DELAYING,
        STOP_SWEEPING, /* a change or a sweep is going round the loops */
        STOP_DRAINING,
    } phase;
    bool is_urgent;
    nanos deadline;
    struct timer timer;
    struct change change;
    struct sweep sweep;
};

/* A second request ends the connections at once. */
void stop_request(struct stop *stop, struct service *service);
