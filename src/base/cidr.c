#include "base/cidr.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"

#define V4_PREFIX_BITS 96

typedef unsigned __int128 ip_number;

struct span {
    ip_number first;
    ip_number last;
};

/* Sorted spans that do not overlap: those of IPv4, then those of IPv6. */
struct cidr_set {
    size_t v4_count;
    size_t v6_count;
    struct span spans[];
};

static ip_number ip_to_number(const struct ip *ip) {
    uint64_t halves[2];
    memcpy(halves, ip->bytes, sizeof halves);
    return (ip_number)be64toh(halves[0]) << 64 | be64toh(halves[1]);
}

static struct span cidr_span(const struct cidr *cidr) {
    const ip_number host_mask = cidr->bits == CIDR_ALL_BITS ? 0 : ~(ip_number)0 >> cidr->bits;
    const ip_number network = ip_to_number(&cidr->network);
    return (struct span){network & ~host_mask, network | host_mask};
}

int cidr_parse(const char *text, struct cidr *cidr, struct buffer *errors) {
    if (strpbrk(text, ",; \t\n"))
        return invalid(errors, "expected one range, with no spaces; the file takes several as a "
                               "list, as in [10.0.0.0/8, 192.168.0.0/16]");
    if (strchr(text, '%'))
        return invalid(errors, "a range has no zone (%%eth0); it matches on every interface");
    char ip[INET6_ADDRSTRLEN] = "";
    const size_t length = strcspn(text, "/");
    if (length < sizeof ip)
        memcpy(ip, text, length);
    if (ip_parse(ip, &cidr->network, NULL) < 0)
        return invalid(errors, "expected an IP address, or a network and its prefix length, such "
                               "as 10.0.0.0/8 or 2001:db8::/32");

    const unsigned implied = strchr(ip, ':') ? 0 : V4_PREFIX_BITS;
    uint64_t bits = CIDR_ALL_BITS - implied;
    if (text[length] == '/' &&
        (number_parse(text + length + 1, &bits, NULL) < 0 || bits > CIDR_ALL_BITS - implied))
        return invalid(
            errors,
            "a prefix length is 0 to 32 for IPv4, and 0 to 128 for IPv6, and not a netmask");
    cidr->bits = (uint8_t)(implied + bits);

    /* 10.1.2.3/8 may mean the host or the network, and a wrong guess admits the wrong clients. */
    if (cidr_span(cidr).first != ip_to_number(&cidr->network))
        return invalid(
            errors,
            "the address has bits set past its prefix; write the network, as in 10.0.0.0/8, "
            "or one address with no prefix");
    return 0;
}

const char *cidr_format(const struct cidr *cidr, char text[static ADDRESS_TEXT_MAX]) {
    const size_t length = strlen(ip_format(&cidr->network, text));
    const int implied = ip_is_v4(&cidr->network) ? V4_PREFIX_BITS : 0;
    snprintf(text + length, ADDRESS_TEXT_MAX - length, "/%d", cidr->bits - implied);
    return text;
}

bool cidr_contains(const struct cidr *cidr, const struct ip *ip) {
    const struct span span = cidr_span(cidr);
    const ip_number number = ip_to_number(ip);
    return ip_is_v4(&cidr->network) == ip_is_v4(ip) && span.first <= number && number <= span.last;
}

static int span_compare(const void *left, const void *right) {
    const struct span *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Writes one family's ranges to `spans`, sorted and merged. Returns how many that left. */
static size_t merge_spans(struct span *spans, const struct cidr *ranges, size_t count, bool v4) {
    size_t found = 0, kept = 0;
    for (size_t i = 0; i < count; i++)
        if (ip_is_v4(&ranges[i].network) == v4)
            spans[found++] = cidr_span(&ranges[i]);
    qsort(spans, found, sizeof *spans, span_compare);
    for (size_t i = 0; i < found; i++) {
        if (kept > 0 && spans[i].first <= spans[kept - 1].last)
            spans[kept - 1].last = MAX(spans[kept - 1].last, spans[i].last);
        else
            spans[kept++] = spans[i];
    }
    return kept;
}

struct cidr_set *cidr_set_new(const struct cidr *ranges, size_t count) {
    struct cidr_set *set = malloc(sizeof *set + count * sizeof(struct span));
    if (!set)
        return NULL;
    set->v4_count = merge_spans(set->spans, ranges, count, true);
    set->v6_count = merge_spans(set->spans + set->v4_count, ranges, count, false);
    return set;
}

static int span_locate(const void *key, const void *element) {
    const ip_number *number = key;
    const struct span *span = element;
    return (*number > span->last) - (*number < span->first);
}

bool cidr_set_contains(const struct cidr_set *set, const struct ip *ip) {
    const ip_number number = ip_to_number(ip);
    const bool v4 = ip_is_v4(ip);
    return bsearch(&number, v4 ? set->spans : set->spans + set->v4_count,
                   v4 ? set->v4_count : set->v6_count, sizeof(struct span), span_locate) != NULL;
}
