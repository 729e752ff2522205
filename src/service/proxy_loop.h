/*
 * Finds servers that lead back to their own pool through this daemon's listeners; one connection
 * to such a server would multiply without end. A chain of listeners that ends elsewhere is fine.
 */
#pragma once

#include "listen/binding.h"

/* Sets `looping` on the members of the pools' latest server sets. */
void proxy_loops_mark(const struct bindings *bindings, struct pool *const *pools, size_t count);

/* The same for members that are about to join the pool. */
void proxy_loops_mark_members(const struct bindings *bindings, struct pool *pool,
                              struct member_list *members);
