/* A pool's `tls`: the dial's handshake with a server, and the session through upgrades. */
#pragma once

#include "handler/tls_setup.h"

/* For a connected server. Asks for the first turn. Returns NULL when out of memory. */
struct tls_setup *tls_connect_start(struct connection *connection,
                                    void (*run)(struct handshake_turn *turn),
                                    void (*evict)(struct handshake_turn *turn));
void tls_connect_free(struct tls_setup *setup); /* which may be NULL */

/* As tls_setup_step(), or -ESTALE if an upgrade or a reload calls for a new connection. */
int tls_connect_step(struct tls_setup *setup);

/*
 * Counts a failure, given as an errno, and returns its cause in words, which the connection keeps
 * for the access log. Without `setup`, it was PostgreSQL's SSLRequest that failed.
 */
const char *tls_connect_note_failure(struct connection *connection, const struct tls_setup *setup,
                                     int error);
