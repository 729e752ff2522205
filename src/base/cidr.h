/* Address ranges, and sets of them that answer in logarithmic time. */
#pragma once

#include "base/address.h"

#define CIDR_ALL_BITS 128

/* `bits` counts over all 128, so an IPv4 /8 is 104. An IPv6 range never matches IPv4 clients. */
struct cidr {
    struct ip network;
    uint8_t bits;
};

/* Immutable once built, so any thread may ask it. */
struct cidr_set;

/* Takes "10.0.0.0/8" or one address. Returns 0, or -EINVAL with the reason in `errors`. */
int cidr_parse(const char *text, struct cidr *cidr, struct buffer *errors);
const char *cidr_format(const struct cidr *cidr, char text[static ADDRESS_TEXT_MAX]);
bool cidr_contains(const struct cidr *cidr, const struct ip *ip);

/* Returns NULL when out of memory. The caller frees the set with free(). */
struct cidr_set *cidr_set_new(const struct cidr *ranges, size_t count);
bool cidr_set_contains(const struct cidr_set *set, const struct ip *ip);
