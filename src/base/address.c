#include "base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#define V4_OFFSET 12

static const struct ip v4_any = {{[10] = 0xff, [11] = 0xff}};
static const struct ip v6_any;
static const struct ip v6_loopback = {{[15] = 1}};

struct ip ip_from_v4(const uint8_t bytes[static 4]) {
    struct ip ip = v4_any;
    memcpy(ip.bytes + V4_OFFSET, bytes, 4);
    return ip;
}

bool ip_is_v4(const struct ip *ip) {
    return memcmp(ip->bytes, v4_any.bytes, V4_OFFSET) == 0;
}

bool ip_is_loopback(const struct ip *ip) {
    return ip_is_v4(ip) ? ip->bytes[V4_OFFSET] == 127 : ip_equal(ip, &v6_loopback);
}

bool ip_is_wildcard(const struct ip *ip) {
    return ip_equal(ip, &v4_any) || ip_equal(ip, &v6_any);
}

bool ip_equal(const struct ip *a, const struct ip *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

int ip_parse(const char *text, struct ip *ip, struct buffer *errors) {
    *ip = v4_any;
    if (inet_pton(AF_INET, text, ip->bytes + V4_OFFSET) == 1 ||
        inet_pton(AF_INET6, text, ip->bytes) == 1)
        return 0;
    if (strchr(text, '%'))
        return invalid(errors,
                       "only the address of a listener or a server can have a zone (%%eth0)");
    return invalid(errors, "expected an IP address, with no port or brackets");
}

const char *ip_format(const struct ip *ip, char text[static ADDRESS_TEXT_MAX]) {
    if (ip_is_v4(ip))
        return inet_ntop(AF_INET, ip->bytes + V4_OFFSET, text, ADDRESS_TEXT_MAX);
    return inet_ntop(AF_INET6, ip->bytes, text, ADDRESS_TEXT_MAX);
}

const char *peer_format(const struct peer *peer, char text[static ADDRESS_TEXT_MAX]) {
    const uint8_t *v4 = peer->ip.bytes + V4_OFFSET;
    char ip[ADDRESS_TEXT_MAX];
    if (!peer->has_ip)
        snprintf(text, ADDRESS_TEXT_MAX, "unix");
    else if (ip_is_v4(&peer->ip))
        snprintf(text, ADDRESS_TEXT_MAX, "%u.%u.%u.%u:%u", v4[0], v4[1], v4[2], v4[3], peer->port);
    else
        snprintf(text, ADDRESS_TEXT_MAX, "[%.46s]:%u", ip_format(&peer->ip, ip), peer->port);
    return text;
}

struct address address_from_ip(const struct ip *ip, uint16_t port) {
    struct address address;
    memset(&address, 0, sizeof address);
    if (ip_is_v4(ip)) {
        address.v4.sin_family = AF_INET;
        address.v4.sin_port = htons(port);
        memcpy(&address.v4.sin_addr, ip->bytes + V4_OFFSET, sizeof address.v4.sin_addr);
    } else {
        address.v6.sin6_family = AF_INET6;
        address.v6.sin6_port = htons(port);
        memcpy(&address.v6.sin6_addr, ip->bytes, sizeof address.v6.sin6_addr);
    }
    return address;
}

struct address address_with_port(const struct address *address, uint16_t port) {
    struct address copy = *address;
    if (!address_is_unix(address))
        copy.v4.sin_port = htons(port); /* it has the same place in both IP families */
    return copy;
}

static bool has_zone(const struct address *address) {
    return address->any.sa_family == AF_INET6 && (address->zone[0] || address->v6.sin6_scope_id);
}

static bool same_zone(const struct address *a, const struct address *b) {
    if (!has_zone(a) || !has_zone(b))
        return has_zone(a) == has_zone(b);
    if (a->v6.sin6_scope_id && b->v6.sin6_scope_id)
        return a->v6.sin6_scope_id == b->v6.sin6_scope_id;
    return strcmp(a->zone, b->zone) == 0;
}

/* if_nametoindex() opens a socket of its own, so it would fail when descriptors run out. */
int address_resolve_zone(struct address *address, int fd) {
    if (!has_zone(address))
        return 0;
    struct ifreq request = {.ifr_ifindex = (int)address->v6.sin6_scope_id};
    memcpy(request.ifr_name, address->zone, IF_NAMESIZE);
    if (ioctl(fd, address->zone[0] ? SIOCGIFINDEX : SIOCGIFNAME, &request) < 0)
        return -errno;
    memcpy(address->zone, request.ifr_name, IF_NAMESIZE);
    address->v6.sin6_scope_id = (uint32_t)request.ifr_ifindex;
    return 0;
}

struct peer address_peer(const struct address *address) {
    struct peer peer = {0};
    if (address->any.sa_family == AF_INET) {
        peer.ip = ip_from_v4((const uint8_t *)&address->v4.sin_addr);
        peer.port = ntohs(address->v4.sin_port);
        peer.has_ip = true;
    } else if (address->any.sa_family == AF_INET6) {
        memcpy(peer.ip.bytes, &address->v6.sin6_addr, sizeof peer.ip.bytes);
        peer.port = ntohs(address->v6.sin6_port);
        peer.has_ip = true;
    }
    return peer;
}

socklen_t address_length(const struct address *address) {
    if (address_is_unix(address))
        return sizeof address->local;
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

/* The port has the same place in both IP families. */
uint16_t address_port(const struct address *address) {
    return address_is_unix(address) ? 0 : ntohs(address->v4.sin_port);
}

bool address_is_unix(const struct address *address) {
    return address->any.sa_family == AF_UNIX;
}

bool address_equal(const struct address *a, const struct address *b) {
    if (a->any.sa_family == AF_INET6)
        return memcmp(a, b, offsetof(struct sockaddr_in6, sin6_scope_id)) == 0 && same_zone(a, b);
    return memcmp(a, b, address_length(a)) == 0;
}

bool address_same_host(const struct address *a, const struct address *b) {
    const struct address same_port = address_with_port(a, address_port(b));
    return address_equal(&same_port, b);
}

const char *address_format(const struct address *address, char text[static ADDRESS_TEXT_MAX]) {
    if (address_is_unix(address)) {
        snprintf(text, ADDRESS_TEXT_MAX, "unix:%.108s", address->local.sun_path);
        return text;
    }
    const struct peer peer = address_peer(address);
    if (!has_zone(address))
        return peer_format(&peer, text);
    char ip[ADDRESS_TEXT_MAX], index[IF_NAMESIZE];
    snprintf(index, sizeof index, "%u", address->v6.sin6_scope_id);
    snprintf(text, ADDRESS_TEXT_MAX, "[%.46s%%%.15s]:%u", ip_format(&peer.ip, ip),
             address->zone[0] ? address->zone : index, peer.port);
    return text;
}

bool listen_covers(const struct listen_address *wide, const struct address *address) {
    if (address_is_unix(&wide->address) || address_is_unix(address))
        return address_equal(&wide->address, address);
    if (address_port(&wide->address) != address_port(address) || address_port(address) == 0)
        return false;
    const struct peer own = address_peer(&wide->address);
    const struct peer other = address_peer(address);
    if (wide->dual_stack || (ip_equal(&own.ip, &other.ip) && same_zone(&wide->address, address)))
        return true;
    return ip_is_wildcard(&own.ip) && ip_is_v4(&own.ip) == ip_is_v4(&other.ip);
}

bool listen_overlaps(const struct listen_address *a, const struct listen_address *b) {
    return listen_covers(a, &b->address) || listen_covers(b, &a->address);
}
