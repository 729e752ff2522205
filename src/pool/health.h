/* Decides whether each server is up, from its checks or the lack of them. Main loop only. */
#pragma once

#include "pool/pool.h"

/* Fits the server's health to the pool's new server set. Needs the pool's lock. */
void health_configure(struct server *server, bool is_start);

/* Starts or stops checking, as that set says. `position` spreads out the first checks. */
void health_start(struct server *server, size_t position);
void health_stop(struct server *server);

/* The pool's `recheck` task. */
void health_recheck_suspects(struct task *task);
