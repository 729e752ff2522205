/*
 * The timeouts of a relaying connection. Traffic only stamps a time. The connection's timer looks
 * at the stamps when it fires, and is set again for what remains.
 */
#pragma once

#include "handler/relay.h"

nanos idle_deadline(const struct connection *connection);

/* Acts on the timeouts that have run out. It may close the connection, or find a side dead. */
void idle_check(struct connection *connection);
