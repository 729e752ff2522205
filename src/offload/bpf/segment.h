/* Reads a TCP segment's headers out of an Ethernet frame. */
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <stddef.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "offload/layout.h"

#define INLINE static __always_inline

enum tcp_flag {
    FLAG_FIN = 0x01,
    FLAG_SYN = 0x02,
    FLAG_RST = 0x04,
    FLAG_ACK = 0x10,
};

enum tcp_option {
    OPTION_END = 0,
    OPTION_NOP = 1,
    OPTION_SACK = 5,
    OPTION_TIMESTAMP = 8,
};

#define TIMESTAMP_LENGTH 10
#define ALIGNED_TIMESTAMP 0x0101080a /* two NOPs, the kind and the length */
#define SACK_EDGES_MAX 8
#define OPTIONS_MAX 12 /* NOPs count */
#define IP_FRAGMENT_BITS 0x3fff
#define IP_DONT_FRAGMENT 0x4000

struct tcp_header {
    uint16_t source;
    uint16_t destination;
    uint32_t sequence;
    uint32_t ack;
    uint8_t offset; /* in the upper four bits; Accurate ECN uses the lowest */
    uint8_t flags;
    uint16_t window;
    uint16_t checksum;
    uint16_t urgent;
};

union ip_header {
    struct iphdr v4;
    struct ipv6hdr v6;
    uint32_t words[10];
};

/* The headers are as on the wire, and the rest in host byte order. Places count from the frame. */
struct segment {
    uint32_t ethernet[4]; /* for writing: the header, in the last ETH_HLEN bytes */
    union ip_header ip;
    struct tcp_header tcp;
    uint32_t options[3]; /* the first, which are nearly always the timestamps */
    uint32_t sequence;
    uint32_t ack;
    uint32_t length; /* of the payload */
    uint32_t timestamp;
    uint32_t echo;
    uint32_t timestamp_at; /* 0 if it has none */
    uint32_t sack_at;
    uint32_t sack_edges;
    uint32_t is_v6;
    uint32_t is_unusual; /* it has an option or a flag that means something to one leg only */
};

INLINE bool is_before(uint32_t a, uint32_t b) {
    return (int32_t)(a - b) < 0;
}

INLINE uint32_t ip_header_size(bool is_v6) {
    return is_v6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

INLINE uint32_t transport_at(bool is_v6) {
    return ETH_HLEN + ip_header_size(is_v6);
}

INLINE uint32_t tcp_header_size(const struct tcp_header *tcp) {
    return (uint32_t)(tcp->offset >> 4) * 4;
}

/* Headers nearly always lie in the packet's first buffer, where reading them takes no call. */
INLINE bool load_words(struct __sk_buff *skb, uint32_t at, void *to, uint32_t size) {
    const char *from = (const char *)(long)skb->data + at, *end = (const char *)(long)skb->data_end;
    if (from + size > end)
        return bpf_skb_load_bytes(skb, at, to, size) == 0;
#pragma unroll
    for (unsigned i = 0; i < size / 4; i++)
        ((uint32_t *)to)[i] = ((const volatile uint32_t *)from)[i];
    return true;
}

/* Returns the protocol of the IP header at `at`, or 0 for one with options, and for a fragment. */
INLINE uint8_t ip_load(struct __sk_buff *skb, uint32_t at, bool is_v6, union ip_header *ip) {
    if (is_v6)
        return load_words(skb, at, ip, sizeof ip->v6) && ip->v6.version == 6 ? ip->v6.nexthdr : 0;
    return load_words(skb, at, ip, sizeof ip->v4) && ip->v4.version == 4 &&
                   ip->v4.ihl == sizeof ip->v4 / 4 &&
                   !(ip->v4.frag_off & bpf_htons(IP_FRAGMENT_BITS))
               ? ip->v4.protocol
               : 0;
}

INLINE void map_ipv4(uint32_t mapped[4], uint32_t address) {
    mapped[0] = mapped[1] = 0;
    mapped[2] = bpf_htonl(0xffff);
    mapped[3] = address;
}

INLINE void key_of(struct leg_key *key, const union ip_header *ip, const struct tcp_header *tcp,
                   bool is_v6, bool is_outgoing) {
    key->local_port = is_outgoing ? tcp->source : tcp->destination;
    key->remote_port = is_outgoing ? tcp->destination : tcp->source;
    if (is_v6) {
        __builtin_memcpy(is_outgoing ? key->local : key->remote, &ip->v6.saddr, sizeof key->local);
        __builtin_memcpy(is_outgoing ? key->remote : key->local, &ip->v6.daddr, sizeof key->local);
    } else {
        map_ipv4(is_outgoing ? key->local : key->remote, ip->v4.saddr);
        map_ipv4(is_outgoing ? key->remote : key->local, ip->v4.daddr);
    }
}

INLINE bool read_timestamp(struct __sk_buff *skb, struct segment *segment, uint32_t at) {
    uint32_t values[2] = {0};
    if (bpf_skb_load_bytes(skb, at, values, sizeof values) < 0)
        return false;
    segment->timestamp_at = at;
    segment->timestamp = bpf_ntohl(values[0]);
    segment->echo = bpf_ntohl(values[1]);
    return true;
}

/*
 * Returns the length of the option at `at`, or 0 if it is malformed. The verifier checks a function
 * that is not static only once, instead of once for each order that options can come in.
 */
__noinline uint32_t read_option(struct __sk_buff *skb, struct segment *segment, uint32_t at,
                                uint32_t room) {
    uint8_t kind = 0, length = 0;
    if (!segment || bpf_skb_load_bytes(skb, at, &kind, 1) < 0)
        return 0;
    if (kind == OPTION_END || kind == OPTION_NOP)
        return kind == OPTION_END ? room : 1;
    if (bpf_skb_load_bytes(skb, at + 1, &length, 1) < 0 || length < 2 || length > room)
        return 0;
    if (kind == OPTION_TIMESTAMP)
        return length == TIMESTAMP_LENGTH && read_timestamp(skb, segment, at + 2) ? length : 0;
    if (kind == OPTION_SACK) {
        segment->sack_at = at + 2;
        segment->sack_edges = (length - 2U) / 4;
    } else {
        segment->is_unusual = true;
    }
    return length;
}

/* Fills in the rest, once `ip`, `tcp` and `is_v6` are there. Returns whether it is well formed. */
INLINE bool segment_read(struct __sk_buff *skb, struct segment *segment) {
    const bool is_v6 = segment->is_v6;
    const uint32_t end = transport_at(is_v6) + tcp_header_size(&segment->tcp);
    const uint32_t stated = bpf_ntohs(is_v6 ? segment->ip.v6.payload_len : segment->ip.v4.tot_len);
    /* Segments that were merged past 64 KiB state no length. */
    const uint32_t size = stated == 0 ? skb->len : stated + (is_v6 ? transport_at(true) : ETH_HLEN);
    uint32_t at = transport_at(is_v6) + sizeof segment->tcp;
    if (end < at || size < end || size > skb->len)
        return false;
    segment->length = size - end;
    segment->sequence = bpf_ntohl(segment->tcp.sequence);
    segment->ack = bpf_ntohl(segment->tcp.ack);
    segment->is_unusual = segment->tcp.offset & 0x0f;

    if (end - at >= sizeof segment->options &&
        load_words(skb, at, segment->options, sizeof segment->options) &&
        segment->options[0] == bpf_htonl(ALIGNED_TIMESTAMP)) {
        segment->timestamp_at = at + sizeof segment->options[0];
        segment->timestamp = bpf_ntohl(segment->options[1]);
        segment->echo = bpf_ntohl(segment->options[2]);
        at += sizeof segment->options;
    }
    for (unsigned i = 0; i < OPTIONS_MAX && at < end; i++) {
        const uint32_t length = read_option(skb, segment, at, end - at);
        if (length == 0)
            return false;
        at += length;
    }
    return at == end;
}

/* The sequence number after it. */
INLINE uint32_t segment_end(const struct segment *segment) {
    return segment->sequence + segment->length + (segment->tcp.flags & FLAG_FIN);
}
