/*
 * The graceful stop: keep accepting for `shutdown.delay`, close the listeners, let connections
 * finish, reset what is left at `shutdown.timeout`, then stop the main loop.
 */
#pragma once

#include "service/publish.h"

/* Starts out zeroed. */
struct stop {
    struct service *service;
    enum {
        STOP_NOT_ASKED,
        STOP_DELAYING,
        STOP_VISITING, /* the loops are closing listeners, or going through their connections */
        STOP_DRAINING,
    } phase;
    bool is_urgent;
    nanos deadline;
    struct timer timer;
    struct change change;
    struct connection_visit visit;
};

/* A second request ends the connections at once. */
void stop_request(struct stop *stop, struct service *service);
