/* What proxy.c needs of each version of the protocol. Private to this folder. */
#pragma once

#include "wire/proxy.h"

#define PROXY_V1_SIGNATURE "PROXY "
#define PROXY_V2_SIGNATURE "\r\n\r\n\0\r\nQUIT\n"

/* Like proxy_parse(), for `data` that starts with the whole signature and a zeroed `header`. */
enum wire_result proxy_parse_v1(const uint8_t *data, size_t length, struct proxy_header *header,
                                size_t *used);
enum wire_result proxy_parse_v2(const uint8_t *data, size_t length, struct proxy_header *header,
                                size_t *used);

/* The one family that can carry both ends: AF_INET, AF_INET6, or AF_UNSPEC if either has no IP. */
static inline sa_family_t proxy_header_family(const struct proxy_header *header) {
    if (!header->source.has_ip || !header->destination.has_ip)
        return AF_UNSPEC;
    return ip_is_v4(&header->source.ip) && ip_is_v4(&header->destination.ip) ? AF_INET : AF_INET6;
}
