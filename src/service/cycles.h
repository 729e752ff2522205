/*
 * Finds servers that lead back to their own pool through this daemon's listeners; one connection
 * to such a server would multiply without end. A chain of listeners that ends elsewhere is fine.
 */
#pragma once

#include "service/entrance.h"

/* Sets `looping` on the members of the pools' latest rosters. */
void cycles_mark(const struct entrances *entrances, struct pool *const *pools, size_t count);
