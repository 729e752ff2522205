/*
 * Part of the relay: times a server's replies. No protocol is parsed, so a reply is whatever the
 * server sends after its client has spoken. The order of speakers tells requests from streams.
 */
#pragma once

#include "handler/relay.h"

/* Before the server's bytes are read, while `read_at` still says how long it was silent. */
void replies_note_readable(struct connection *connection);

void replies_note_client_spoke(struct connection *connection);
void replies_note_server_spoke(struct connection *connection);

/* How long ago the server got what may be a request that it has not answered; 0 if there is none.
 */
nanos replies_pending_time(const struct connection *connection);
