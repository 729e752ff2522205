/* What the handlers of `protocol: postgres` share. */
#pragma once

#include "connection/connection.h"

/*
 * Call it once a client that sent an SSLRequest has its pool. If its TLS or its login then fails,
 * most clients try again in plain text, which names no server and so must not go to `to`.
 * Returns 0 or -ENOMEM.
 */
int postgres_guard_retry(struct connection *connection);

static inline bool postgres_is_spoken(const struct listener_config *config) {
    return config->protocol == PROTOCOL_POSTGRES;
}

static inline struct postgres_clients *postgres_clients_of(const struct connection *connection) {
    return &connection->terms->stats->postgres;
}
