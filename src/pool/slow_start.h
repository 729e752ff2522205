/* A server that comes into service beside others gains its weight in steps. Main loop only. */
#pragma once

#include "pool/pool.h"

#define SLOW_START_STEPS 16

/* These two need the pool's lock, and availability_update() afterwards. */
void slow_start_begin(struct server *server);

/* Sets the server's share from its weight, and from how far it has come. */
void slow_start_resume(struct server *server);

void slow_start_stop(struct server *server);
