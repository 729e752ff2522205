/*
 * Applies to the open connections what has changed since they began, after a reload or the loss of
 * a server. The main loop owns it.
 */
#pragma once

#include "connection/worker.h"
#include "service/snapshot.h"

/* Starts out zeroed. */
struct review {
    struct sweep sweep;
    struct snapshot *snapshot; /* held while a sweep is under way */
    bool is_due_again;
};

void review_start(struct service *service);
