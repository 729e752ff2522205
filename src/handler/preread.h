/*
 * Reading the start of a client's stream, for the handlers that look at it. What they read is kept
 * as the first bytes to relay, so none is lost whatever they decide.
 */
#pragma once

#include "connection/connection.h"

struct preread {
    const uint8_t *data;
    size_t length;
};

struct preread preread_bytes(struct connection *connection);

/*
 * Returns whether it got more bytes. If not, the client has nothing for now, its stream has ended,
 * or the connection is closed.
 */
bool preread_more(struct connection *connection);

/* Whether the client's stream ended in order. If it was cut instead, this closes the connection. */
bool preread_has_ended(struct connection *connection);

/* Keeps the first `length` bytes from being relayed. */
void preread_discard(struct connection *connection, size_t length);

/* The end of `timeouts.handshake`. */
nanos preread_deadline(const struct connection *connection);

/* A handler's `timeout` that closes the connection once that has passed. */
void preread_time_out(struct connection *connection);

/* The `state_name` of each handler that reads what routes go by. */
const char *preread_routing_state(const struct connection *connection);
