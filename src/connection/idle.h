/*
 * The idle timeouts of a relaying connection. Traffic only stamps a time. The connection's timer
 * looks at the stamps when it fires, and is set again for what remains.
 */
#pragma once

#include "connection/connection.h"

nanos idle_deadline(const struct connection *connection);

/* Acts on the timeouts that have run out, which may close the connection. */
void idle_check(struct connection *connection);
