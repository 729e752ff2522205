/* Finds the server name in a TLS ClientHello. A pure function: no I/O, no allocation. */
#pragma once

#include "base/endpoint.h"
#include "wire/wire.h"

/* The most that is read of a hello, record headers included. */
#define HELLO_PARSE_MAX (128 * KIB)

/* Whether the stream starts like a TLS handshake. One that does not is some other protocol. */
bool hello_is_tls(const uint8_t *data, size_t length);

/*
 * Parses the hello that `data` starts with, in however many records. On WIRE_DONE, `name` is the
 * server name in lower case without a final dot, or empty if the hello has none. A name holds only
 * printable ASCII.
 */
enum wire_result hello_parse(const uint8_t *data, size_t length, char name[static HOST_MAX + 1]);
