#pragma once

#include "connection/connection.h"

/* Counts a connection that is older than its listener's `per_source`. Returns 0 or -ENOMEM. */
int rules_count_source(struct connection *connection);
