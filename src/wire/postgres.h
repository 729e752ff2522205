/* How a PostgreSQL client opens a connection. No I/O, no allocation. */
#pragma once

#include <stddef.h>

#include "wire/wire.h"

/* The longest opening, which is the server's own limit. */
#define POSTGRES_OPENING_MAX 10004
#define POSTGRES_REFUSAL_MAX 512

enum postgres_opening {
    POSTGRES_SSL_REQUEST,
    POSTGRES_GSSENC_REQUEST,
    POSTGRES_CANCEL_REQUEST,
    POSTGRES_STARTUP_MESSAGE,
};

extern const uint8_t postgres_ssl_request[8];

/*
 * Parses the packet that `data` starts with. On WIRE_DONE it is all there, and `*used` is its
 * length. Direct TLS is WIRE_INVALID from its first byte.
 */
enum wire_result postgres_parse(const uint8_t *data, size_t length, enum postgres_opening *opening,
                                size_t *used);

/* Writes a fatal ErrorResponse, which clients show to the user. Returns its length. */
size_t postgres_encode_refusal(const char *message, uint8_t out[static POSTGRES_REFUSAL_MAX]);
