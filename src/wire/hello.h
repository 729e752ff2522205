/* Finds the server name and the application protocols in a TLS ClientHello. No I/O, no allocation.
 */
#pragma once

#include "base/endpoint.h"
#include "wire/wire.h"

/* The most that is read of a hello, record headers included. */
#define HELLO_PARSE_MAX (128 * KIB)

/* Whether the stream starts like a TLS handshake. One that does not is some other protocol. */
bool hello_is_tls(const uint8_t *data, size_t length);

/* How much of an incomplete hello has been read. It starts zeroed; zeroing it again is harmless. */
struct hello_progress {
    uint32_t stream_offset;
    uint32_t message_offset;
    uint32_t record_left;
};

/*
 * Parses the hello that `data` starts with, in however many records. After WIRE_MORE, pass the
 * stream from its start again; what `progress` covers is skipped. On WIRE_DONE, `name` is the
 * server name in lower case without a final dot, or empty if the hello has none. A name is
 * printable ASCII.
 */
enum wire_result hello_parse(struct hello_progress *progress, const uint8_t *data, size_t length,
                             char name[static HOST_MAX + 1]);

/* The application protocols that a client offers, each as a length and a name. */
struct hello_alpn {
    size_t length;
    uint8_t list[4 * KIB];
};

/* Reads them from a hello that hello_parse() has found whole. A longer list is WIRE_TOO_LONG. */
enum wire_result hello_read_alpn(const uint8_t *data, size_t length, struct hello_alpn *alpn);

bool hello_offers(const struct hello_alpn *alpn, const char *protocol);
