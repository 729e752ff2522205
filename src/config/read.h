/* Fills structs from nodes, as the key table directs. */
#pragma once

#include "config/keys.h"

/* What a target points to until the pools are linked. A named one has only the pool's name. */
struct target {
    struct pool_config pool;
    struct origin origin;
    const struct node *written; /* as in struct node */
};

/*
 * Reads `node` into the key's field of the zeroed `object`; without a node, the defaults. It
 * carries on past errors, so that one run reports them all, and leaves a bad value unset.
 */
void read_key(struct loader *loader, const struct key *key, const struct node *node, void *object);

/* Returns 0 if `node` is a map or null. If not, reports that `what` needs a map. */
int read_expect_map(struct loader *loader, const char *what, const struct node *node);
