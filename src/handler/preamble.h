/* What a server gets before TLS or the client's bytes: a PROXY header, and PostgreSQL's SSLRequest.
 */
#pragma once

#include "connection/connection.h"

/* Puts the header, if any, before the server's output. Returns 0 or -ENOMEM. */
int preamble_queue(struct connection *connection, enum send_proxy version);

/* Writes it at once instead, to a socket that has just connected. Returns 0 or -errno. */
int preamble_send(struct connection *connection, enum send_proxy version, bool with_ssl_request);

/* The answer to that request. Returns 0, -EAGAIN, -EPROTO for no, -ENODATA, or the socket's error.
 */
int preamble_read_consent(struct connection *connection);
