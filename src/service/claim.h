/* Matches a configuration's entrances to sockets, keeping those that are open already. */
#pragma once

#include "service/entrance.h"

/*
 * The first gives each entrance a socket, old or new, and the second makes the new ones listen.
 * They return false after appending to `errors`.
 */
bool claim_sockets(struct entrances *entrances, struct bindings *bindings, struct buffer *errors);
bool claim_listen(struct entrances *entrances, struct bindings *bindings, struct buffer *errors);

/* Sets the options that accepted sockets inherit, and logs the addresses that are new. */
void claim_activate(const struct entrances *entrances);
