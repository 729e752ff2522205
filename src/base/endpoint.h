/* An address as users write it, before any name is resolved. Plain data. */
#pragma once

#include "base/address.h"

#define HOST_MAX 253
#define ENDPOINT_TEXT_MAX (HOST_MAX + 16)

enum endpoint_kind {
    ENDPOINT_UNSET,
    ENDPOINT_ADDRESS, /* 10.0.0.1:80, [fe80::2%eth0]:80, unix:/path, or a bare port */
    ENDPOINT_ANY,     /* :80 or *:80, every IPv4 and IPv6 address */
    ENDPOINT_HOST,    /* db1:80 */
    ENDPOINT_SYSTEMD, /* systemd:NAME */
    ENDPOINT_SRV,     /* srv:_postgresql._tcp.db.internal */
};

struct endpoint {
    enum endpoint_kind kind;
    struct address address;  /* for ENDPOINT_ADDRESS */
    char name[HOST_MAX + 1]; /* for ENDPOINT_SYSTEMD, and in lower case for a host or SRV */
    uint16_t port;           /* for every kind that has one; may be 0 */
    uint16_t last_port;      /* of a range, and then above `port`; otherwise 0 */
    bool bare_port;          /* written as a port alone, which means 127.0.0.1 */
};

static inline unsigned endpoint_port_count(const struct endpoint *endpoint) {
    return endpoint->last_port ? endpoint->last_port - endpoint->port + 1U : 1;
}

/* The same host, with that one port. */
struct endpoint endpoint_with_port(const struct endpoint *endpoint, uint16_t port);

/* Returns 0, -EDESTADDRREQ for a missing port, or -EINVAL. `errors` may be NULL. */
int endpoint_parse(const char *text, struct endpoint *endpoint, struct buffer *errors);

/* The normal spelling, which parses back to the same endpoint. Returns `text`. */
const char *endpoint_format(const struct endpoint *endpoint, char text[static ENDPOINT_TEXT_MAX]);
