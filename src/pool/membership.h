/*
 * Puts members into a pool and takes them out, at a cost in proportion to their number. Main loop
 * only, with the pool's lock held.
 */
#pragma once

#include "pool/pool.h"

/* The pool has its new set already. `old` may be NULL. */
void membership_replace_set(struct pool *pool, struct server_set *old);

/* The source has its new members already. */
void membership_replace_members(struct pool *pool, struct member_source *source,
                                const struct member_list *old);

void membership_remove_all(struct pool *pool);
