/* The PROXY protocol, versions 1 and 2. Pure functions: no I/O, no allocation. */
#pragma once

#include "base/address.h"
#include "wire/wire.h"

#define PROXY_PARSE_MAX (16 + 65535)
#define PROXY_ENCODE_MAX 108
#define PROXY_TEXT_MAX 255
#define PROXY_ENCODE_TLS_MAX (PROXY_ENCODE_MAX + 5 * (3 + PROXY_TEXT_MAX))

/* Neither end has an IP for LOCAL, UNKNOWN, UNSPEC, UDP and Unix headers: use the socket's own. */
struct proxy_header {
    struct peer source;
    struct peer destination;
};

/* Parses the header that `data` starts with. On WIRE_DONE, `*used` is its length. */
enum wire_result proxy_parse(const uint8_t *data, size_t length, struct proxy_header *header,
                             size_t *used);

/*
 * Each returns the length written. IPv4 is mapped into IPv6 if the ends' families differ; without
 * addresses the header is UNKNOWN (v1) or LOCAL (v2).
 */
size_t proxy_encode_v1(const struct proxy_header *header, uint8_t out[static PROXY_ENCODE_MAX]);
size_t proxy_encode_v2(const struct proxy_header *header, uint8_t out[static PROXY_ENCODE_MAX]);

/* What the TLVs of a v2 header say of the client's TLS. A text may be NULL, apart from `version`.
 */
struct proxy_tls {
    const char *version;
    const char *server_name;
    const char *alpn;
    const char *common_name;
    bool has_certificate; /* and it was verified */
    bool is_resumed;      /* so it was shown on an earlier connection */
};

/* Adds them to the v2 header in `out`, and returns its new length. A longer text is left out. */
size_t proxy_add_tls(const struct proxy_tls *tls, uint8_t out[static PROXY_ENCODE_TLS_MAX]);

/* How much of a signature a stream has started with. Zero before the first byte. */
struct proxy_scan {
    uint8_t version;
    uint8_t matched;
};

/*
 * Looks for a v1 or v2 signature at the start of a stream, fed piece by piece. WIRE_DONE: it is
 * there. WIRE_INVALID: it is not. WIRE_MORE: it still may be.
 */
enum wire_result proxy_scan(struct proxy_scan *scan, const uint8_t *data, size_t length);
