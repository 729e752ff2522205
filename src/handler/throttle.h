/* `limits.bandwidth`: sets how much each flow of a relaying connection may read. */
#pragma once

#include "handler/relay.h"

void throttle_spend(struct connection *connection, enum side source, size_t bytes);

/* Call it before waking the pump. It stops a flow that has bytes to read and no allowance. */
void throttle_update(struct connection *connection);

/* When a flow that was stopped may go on, or NEVER. */
nanos throttle_deadline(const struct connection *connection);
