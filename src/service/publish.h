/* Changes to what the loops accept from. The main loop starts them. */
#pragma once

#include "service/service.h"

/* A change that each loop makes in turn; `done` runs on the main loop when all have. */
struct change {
    void (*done)(struct change *change);

    struct loop_visit visit;
    struct service *service;
    struct snapshot *old;
    bool paused;
};

/* Puts a prepared snapshot in force, and takes it over. */
void service_publish(struct service *service, struct snapshot *snapshot, struct change *change);

/* Once done, every client that was accepted is with its worker or in that worker's queue. */
void service_set_paused(struct service *service, bool paused, struct change *change);

/* Takes the clients that wait, then closes the listeners' sockets for good. */
void service_close_listeners(struct service *service, struct change *change);
