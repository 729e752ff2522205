/* Which server a failover pool is on. Main loop only. */
#pragma once

#include "pool/pool.h"

/* How long the connections of a planned switchover get to finish a reply, unless a drain says. */
#define SWITCHOVER_TIME (500 * MILLISECOND)

/* Needs the pool's lock. In a pool of another kind it leaves no server active. */
void failover_elect(struct pool *pool);

/* Whether it passes its check beside the active server, and is not just its other address. */
bool failover_is_also_passing(const struct server *server);
