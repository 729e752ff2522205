/*
 * A failover pool that a reload renames must stay the same pool, or the old one's connections and
 * the new one's could be on different servers. It is known by a server that both names have.
 */
#pragma once

#include "config/names.h"
#include "service/snapshot.h"

/* Files the pools that the new snapshot lacks under their servers' addresses and names. */
void pool_identity_index(struct names *leaving, const struct snapshot *old_or_null,
                         const struct snapshot *snapshot);

/* If these settings are for one of those pools under a new name, renames it. */
int pool_identity_rename(const struct names *leaving, const struct pools *pools,
                         const struct pool_config *config);
