/* Finds the host that an HTTP/1 request is for. No I/O, no allocation. */
#pragma once

#include <http_parser.h>

#include "base/endpoint.h"
#include "wire/wire.h"

/* The most that is read of a request line and its header fields. */
#define HTTP_HEAD_MAX (64 * KIB)

/* A run of bytes, by its place in the stream. */
struct http_span {
    uint32_t start;
    uint32_t end;
};

/* How much of a request has been read. It starts zeroed. */
struct http_progress {
    http_parser parser;
    uint32_t parsed;
    uint32_t method_start; /* after any empty lines */
    struct http_span target;
    struct http_span field; /* the name of the latest header field */
    struct http_span host;
    bool has_method;
    bool has_version;
    bool has_host;
    bool in_value;
    bool is_complete;
};

/*
 * Parses the request that `data` starts with, up to its body. After WIRE_MORE, pass the stream from
 * its start again; what `progress` covers is skipped. On WIRE_DONE, `name` is the host in lower
 * case without a port, brackets or a final dot, or empty if the request has none. A name is
 * printable ASCII.
 */
enum wire_result http_parse(struct http_progress *progress, const uint8_t *data, size_t length,
                            char name[static HOST_MAX + 1]);

/* Whether a whole request line was read. A stream without one is some other protocol. */
static inline bool http_has_begun(const struct http_progress *progress) {
    return progress->has_version;
}
