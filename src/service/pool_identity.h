/*
 * A failover pool that a reload renames must stay the same pool, or the old one's connections and
 * the new one's could be on different servers.
 */
#pragma once

#include "config/names.h"
#include "service/snapshot.h"

struct pool_identities {
    struct names renamed; /* running pools, by their new names */
    struct names active;  /* the running failover pools, by their active servers */
};

/* Returns 0 or -ENOMEM. `running` may be NULL. The result is zeroed before, and freed either way.
 */
int pool_identities_find(struct pool_identities *identities, const struct snapshot *running,
                         const struct snapshot *next);
void pool_identities_free(struct pool_identities *identities);

/* A new failover pool starts on a server that a running one is on. It must be staged. */
void pool_identities_choose_active(const struct pool_identities *identities, struct pool *pool);
