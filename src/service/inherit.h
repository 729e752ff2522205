#pragma once

#include "service/plan.h"

/*
 * Gives each of the plan's listeners an account. One keeps its counters if it keeps its name or,
 * failing that, one of its sockets. Returns false when out of memory.
 */
bool inherit_accounts(struct plan *plan);
