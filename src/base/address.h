/* Numeric socket addresses. Everything here is plain data. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/buffer.h"

/* Fits "unix:" with the longest path, and any IP address with its port. */
#define ADDRESS_TEXT_MAX 120

/* IPv4 is held in its IPv4-mapped form, so a mapped client and a plain one are the same. */
struct ip {
    uint8_t bytes[16];
};

/* One end of a connection, small enough to keep per connection. A Unix socket's is all zeros. */
struct peer {
    struct ip ip;
    uint16_t port;
    bool has_ip;
};

/*
 * What bind() and connect() take. Unused bytes are zero; the family is AF_UNSPEC when unset.
 *
 * The zone of a link-local IPv6 address is an interface's name in `zone`, its index in
 * `v6.sin6_scope_id`, or both. A configured name is looked up only when it is used, since the
 * interface may appear later, or come back with another index.
 */
struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct {
            struct sockaddr_in6 v6;
            char zone[IF_NAMESIZE];
        };
        struct sockaddr_un local;
    };
};

struct ip ip_from_v4(const uint8_t bytes[static 4]);
bool ip_is_v4(const struct ip *ip);
bool ip_is_loopback(const struct ip *ip);
bool ip_is_wildcard(const struct ip *ip); /* 0.0.0.0 or :: */
bool ip_equal(const struct ip *a, const struct ip *b);
int ip_parse(const char *text, struct ip *ip, struct buffer *errors);

/* The formatters all return `text`. */
const char *ip_format(const struct ip *ip, char text[static ADDRESS_TEXT_MAX]);

/* "10.0.0.1:80", "[::1]:80" or "unix". */
const char *peer_format(const struct peer *peer, char text[static ADDRESS_TEXT_MAX]);

struct address address_from_ip(const struct ip *ip, uint16_t port);

/* The same host and zone on another port. A Unix socket's address is returned as it is. */
struct address address_with_port(const struct address *address, uint16_t port);

/*
 * Fills in a zone's index from its name, as bind() and connect() need, or its name from its index.
 * `fd` is any socket. Returns 0, also if there is no zone, or -ENODEV.
 */
int address_resolve_zone(struct address *address, int fd);

struct peer address_peer(const struct address *address);
socklen_t address_length(const struct address *address);
uint16_t address_port(const struct address *address); /* 0 for a Unix socket */
bool address_is_unix(const struct address *address);
bool address_same_host(const struct address *a, const struct address *b); /* whatever the ports */
bool address_equal(const struct address *a, const struct address *b);

/* "10.0.0.1:80", "[::1]:80", "[fe80::2%eth0]:80" or "unix:/path". */
const char *address_format(const struct address *address, char text[static ADDRESS_TEXT_MAX]);

/* Where a socket listens. */
struct listen_address {
    struct address address;
    bool dual_stack; /* the IPv6 wildcard, taking IPv4 too */
};

/* Whether `wide` takes the connections made to `address`, if that is one of this host's. */
bool listen_covers(const struct listen_address *wide, const struct address *address);

/* Whether the kernel would refuse to bind both. */
bool listen_overlaps(const struct listen_address *a, const struct listen_address *b);
