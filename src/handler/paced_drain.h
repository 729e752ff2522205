/*
 * The relay's part in a paced drain. From its turn on, a connection may finish the exchange that
 * it is in, but starts no other. It is reset once the reply has arrived, or at its deadline.
 */
#pragma once

#include "handler/relay.h"

/* Stops reading from a client that is not waiting for a reply, if its turn has come. */
void paced_drain_hold(struct connection *connection);

nanos paced_drain_deadline(const struct connection *connection);
void paced_drain_check(struct connection *connection);
