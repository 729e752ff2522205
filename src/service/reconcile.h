/*
 * Lets the handlers apply to open connections what has changed since those began, after a reload or
 * the loss of a server. The main loop owns it.
 */
#pragma once

#include "connection/worker.h"
#include "loop/rerun.h"

struct service;

/* Starts out zeroed. */
struct reconcile {
    struct connection_visit visit;
    struct rerun rerun;
};

void reconcile_start(struct service *service);
