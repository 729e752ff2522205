/*
 * Changes packets: moves a segment from one leg to the other, or replaces a packet by a bare
 * segment or an ICMP error. A function that returns false has left the packet in no state to be
 * sent.
 */
#pragma once

#include "offload/bpf/segment.h"

#define ECN_MASK 0x03
#define ICMP_UNREACHABLE 3
#define ICMP_FRAGMENTATION_NEEDED 4
#define ICMPV6_TOO_BIG 2

struct icmp_header {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint32_t mtu;
};

/* A segment without payload, in host byte order. The window is in bytes. */
struct bare_segment {
    uint32_t sequence;
    uint32_t ack;
    uint32_t window;
    uint32_t timestamp;
    uint32_t echo;
    uint32_t flags;
};

/* Sums are of words as they lie in the packet, which the Internet checksum allows. */
INLINE uint64_t sum_words(const void *data, unsigned size) {
    uint64_t sum = 0;
#pragma unroll
    for (unsigned i = 0; i < size / 4; i++)
        sum += ((const uint32_t *)data)[i];
    return sum;
}

INLINE uint16_t fold(uint64_t sum) {
    sum = (sum & 0xffffffff) + (sum >> 32);
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)((sum & 0xffff) + (sum >> 16));
}

INLINE uint16_t negate(uint64_t sum) {
    return (uint16_t)~fold(sum);
}

INLINE uint64_t sum_addresses(const union ip_header *ip, bool is_v6) {
    return is_v6 ? sum_words(&ip->words[2], 32) : sum_words(&ip->words[3], 8);
}

/*
 * Adds to the TCP checksum. The kernel knows whether the field holds a whole checksum, or only the
 * pseudo-header's part with the rest left to the hardware.
 */
INLINE bool add_to_checksum(struct __sk_buff *skb, bool is_v6, uint64_t pseudo_header,
                            uint64_t rest) {
    const uint32_t at = transport_at(is_v6) + offsetof(struct tcp_header, checksum);
    return (pseudo_header == 0 ||
            bpf_l4_csum_replace(skb, at, 0, fold(pseudo_header), BPF_F_PSEUDO_HDR) == 0) &&
           bpf_l4_csum_replace(skb, at, 0, fold(rest), 0) == 0;
}

/* It rounds down: once a sender has gone past a closed window, its ACKs may be ignored too. */
INLINE uint16_t scale_window(uint32_t bytes, uint8_t scale) {
    const uint32_t scaled = bytes >> scale;
    return bpf_htons(scaled > UINT16_MAX ? UINT16_MAX : scaled);
}

/* Makes `ip` a header of this leg. Its length, protocol and ECN bits stay. */
INLINE void ip_address(union ip_header *ip, bool is_v6, const struct leg *leg, bool is_outgoing) {
    const uint32_t *source = is_outgoing ? leg->key.local : leg->key.remote;
    const uint32_t *destination = is_outgoing ? leg->key.remote : leg->key.local;
    if (is_v6) {
        const uint32_t ecn = bpf_htonl(ECN_MASK << 20);
        ip->words[0] = (leg->route.flow & ~ecn) | (ip->words[0] & ecn);
        ip->v6.hop_limit = leg->route.hop_limit;
        __builtin_memcpy(&ip->v6.saddr, source, sizeof ip->v6.saddr);
        __builtin_memcpy(&ip->v6.daddr, destination, sizeof ip->v6.daddr);
    } else {
        ip->v4.tos = (uint8_t)((leg->route.flow & ~ECN_MASK) | (ip->v4.tos & ECN_MASK));
        ip->v4.ttl = leg->route.hop_limit;
        ip->v4.saddr = source[3];
        ip->v4.daddr = destination[3];
        ip->v4.check = 0;
        ip->v4.check = negate(sum_words(ip, sizeof ip->v4));
    }
}

INLINE void ip_make(union ip_header *ip, bool is_v6, const struct leg *leg, bool is_outgoing,
                    uint8_t protocol, uint16_t payload) {
    __builtin_memset(ip, 0, sizeof *ip);
    if (is_v6) {
        ip->v6.payload_len = bpf_htons(payload);
        ip->v6.nexthdr = protocol;
    } else {
        ip->v4.version = 4;
        ip->v4.ihl = sizeof ip->v4 / 4;
        ip->v4.tot_len = bpf_htons(payload + sizeof ip->v4);
        ip->v4.frag_off = bpf_htons(IP_DONT_FRAGMENT);
        ip->v4.protocol = protocol;
    }
    ip_address(ip, is_v6, leg, is_outgoing);
}

INLINE bool ip_store(struct __sk_buff *skb, uint32_t at, bool is_v6, const union ip_header *ip) {
    return (is_v6 ? bpf_skb_store_bytes(skb, at, ip, sizeof ip->v6, 0)
                  : bpf_skb_store_bytes(skb, at, ip, sizeof ip->v4, 0)) == 0;
}

INLINE bool ethernet_store(struct __sk_buff *skb, const struct leg *leg) {
    return bpf_skb_store_bytes(skb, 0, leg->route.ethernet, sizeof leg->route.ethernet, 0) == 0;
}

/* Adds to two numbers in an option. Returns the change of the sum, or -1. */
__noinline int32_t shift_pair(struct __sk_buff *skb, uint32_t at, uint32_t first, uint32_t second) {
    uint32_t pair[2] = {0};
    if (bpf_skb_load_bytes(skb, at, pair, sizeof pair) < 0)
        return -1;
    const uint16_t removed = negate(sum_words(pair, sizeof pair));
    pair[0] = bpf_htonl(bpf_ntohl(pair[0]) + first);
    pair[1] = bpf_htonl(bpf_ntohl(pair[1]) + second);
    if (bpf_skb_store_bytes(skb, at, pair, sizeof pair, 0) < 0)
        return -1;
    const uint16_t change = fold(removed + sum_words(pair, sizeof pair));
    return at % 2 ? __builtin_bswap16(change) : change;
}

/* Makes a segment from one leg's peer into ours on the other leg. Its headers are spent. */
INLINE bool translate(struct __sk_buff *skb, struct segment *segment, const struct leg *from,
                      const struct leg *to) {
    const bool is_v6 = segment->is_v6;
    const uint64_t old_addresses = negate(sum_addresses(&segment->ip, is_v6));
    ip_address(&segment->ip, is_v6, to, true);

    struct tcp_header *tcp = &segment->tcp;
    const uint32_t header_size = sizeof *tcp + sizeof segment->options;
    uint64_t change = negate(sum_words(tcp, header_size));
    tcp->source = to->key.local_port;
    tcp->destination = to->key.remote_port;
    tcp->sequence = bpf_htonl(segment->sequence + from->sequence_offset);
    if (tcp->flags & FLAG_ACK)
        tcp->ack = bpf_htonl(segment->ack - to->sequence_offset);
    tcp->window = scale_window((uint32_t)bpf_ntohs(tcp->window) << from->peer_scale, to->own_scale);
    const bool is_usual = segment->options[0] == bpf_htonl(ALIGNED_TIMESTAMP);
    if (is_usual) {
        segment->options[1] = bpf_htonl(segment->timestamp + from->timestamp_offset);
        segment->options[2] = bpf_htonl(segment->echo - to->timestamp_offset);
    }
    change += sum_words(tcp, header_size);

    int32_t shifted = 0;
    if (segment->timestamp_at && !is_usual) {
        shifted =
            shift_pair(skb, segment->timestamp_at, from->timestamp_offset, -to->timestamp_offset);
        change += (uint32_t)shifted;
    }
    for (uint32_t i = 0; i < SACK_EDGES_MAX && i + 1 < segment->sack_edges && shifted >= 0;
         i += 2) {
        shifted =
            shift_pair(skb, segment->sack_at + 4 * i, -to->sequence_offset, -to->sequence_offset);
        change += (uint32_t)shifted;
    }
    char *frame = (char *)&segment->ip - ETH_HLEN;
    __builtin_memcpy(frame, to->route.ethernet, sizeof to->route.ethernet);
    *(uint16_t *)(frame + sizeof to->route.ethernet) = (uint16_t)skb->protocol;
    return shifted >= 0 && bpf_skb_store_bytes(skb, 0, frame, transport_at(is_v6), 0) == 0 &&
           bpf_skb_store_bytes(skb, transport_at(is_v6), tcp, is_usual ? header_size : sizeof *tcp,
                               0) == 0 &&
           add_to_checksum(skb, is_v6, old_addresses + sum_addresses(&segment->ip, is_v6), change);
}

/* Changes the window of a segment of our own. */
INLINE bool set_window(struct __sk_buff *skb, const struct segment *segment, uint16_t window) {
    const uint32_t at = transport_at(segment->is_v6) + offsetof(struct tcp_header, window);
    return bpf_skb_store_bytes(skb, at, &window, sizeof window, 0) == 0 &&
           add_to_checksum(skb, segment->is_v6, 0, (uint64_t)negate(segment->tcp.window) + window);
}

/* A function of its own, so that its stack is free again: a chain of calls has 512 bytes in all. */
INLINE bool make_tcp_header(struct __sk_buff *skb, bool is_v6, const struct leg *leg,
                            const struct bare_segment *bare, bool is_outgoing,
                            bool has_timestamps) {
    struct {
        struct tcp_header header;
        uint32_t options[3];
    } tcp = {
        .header = {
            .source = is_outgoing ? leg->key.local_port : leg->key.remote_port,
            .destination = is_outgoing ? leg->key.remote_port : leg->key.local_port,
            .sequence = bpf_htonl(bare->sequence),
            .ack = bpf_htonl(bare->ack),
            .offset = (has_timestamps ? sizeof tcp : sizeof tcp.header) / 4 << 4,
            .flags = (uint8_t)bare->flags,
            .window = scale_window(bare->window, is_outgoing ? leg->own_scale : leg->peer_scale),
        }};
    if (has_timestamps) {
        tcp.options[0] = bpf_htonl(ALIGNED_TIMESTAMP);
        tcp.options[1] = bpf_htonl(bare->timestamp);
        tcp.options[2] = bpf_htonl(bare->echo);
    }
    const uint16_t size = has_timestamps ? sizeof tcp : sizeof tcp.header;
    return bpf_skb_change_tail(skb, transport_at(is_v6) + size, 0) == 0 &&
           bpf_skb_store_bytes(skb, transport_at(is_v6), &tcp, size, 0) == 0 &&
           add_to_checksum(skb, is_v6, 0, sum_words(&tcp, sizeof tcp));
}

/* Replaces the packet by a segment to the leg's peer, or by one from it. */
__noinline int make_segment(struct __sk_buff *skb, const struct leg *leg,
                            const struct bare_segment *bare, bool is_outgoing,
                            bool has_timestamps) {
    const bool is_v6 = skb->protocol == bpf_htons(ETH_P_IPV6);
    if (!leg || !bare || !make_tcp_header(skb, is_v6, leg, bare, is_outgoing, has_timestamps))
        return false;
    const uint16_t size = (uint16_t)(skb->len - transport_at(is_v6));
    union ip_header ip;
    ip_make(&ip, is_v6, leg, is_outgoing, IPPROTO_TCP, size);
    return (!is_outgoing || ethernet_store(skb, leg)) && ip_store(skb, ETH_HLEN, is_v6, &ip) &&
           add_to_checksum(skb, is_v6, sum_addresses(&ip, is_v6) + bpf_htons(IPPROTO_TCP + size),
                           0);
}

/*
 * Replaces the packet by an ICMP error that tells the leg's peer that its segment did not fit.
 *
 * The hardware may still have orders to fill in a TCP checksum. So the old TCP header's place goes
 * to the quoted one, whose window is chosen so that its checksum comes out as the zero that it is.
 */
__noinline int make_too_big(struct __sk_buff *skb, const struct leg *leg, uint32_t sequence,
                            uint32_t mtu) {
    if (!leg)
        return false;
    const bool is_v6 = skb->protocol == bpf_htons(ETH_P_IPV6);
    struct tcp_header tcp = {.source = leg->key.remote_port,
                             .destination = leg->key.local_port,
                             .sequence = bpf_htonl(sequence),
                             .offset = sizeof tcp / 4 << 4};
    tcp.window = negate(sum_words(&tcp, sizeof tcp));
    struct icmp_header icmp = {.type = is_v6 ? ICMPV6_TOO_BIG : ICMP_UNREACHABLE,
                               .code = is_v6 ? 0 : ICMP_FRAGMENTATION_NEEDED,
                               .mtu = bpf_htonl(mtu)};
    const uint32_t inserted = sizeof icmp + ip_header_size(is_v6);
    const uint16_t size = (uint16_t)(inserted + sizeof tcp);
    const uint32_t at = transport_at(is_v6);
    union ip_header ip; /* the quoted header and then the outer one, as the stack is small */
    ip_make(&ip, is_v6, leg, false, IPPROTO_TCP, (uint16_t)(mtu + 1 - ip_header_size(is_v6)));
    if (bpf_skb_change_tail(skb, at + sizeof tcp, 0) < 0 ||
        bpf_skb_adjust_room(skb, (int32_t)inserted, BPF_ADJ_ROOM_NET, 0) < 0 ||
        !ip_store(skb, at + sizeof icmp, is_v6, &ip) ||
        bpf_skb_store_bytes(skb, at + inserted, &tcp, sizeof tcp, 0) < 0)
        return false;
    const uint16_t quoted_sum = fold(sum_words(&ip, sizeof ip));
    ip_make(&ip, is_v6, leg, true, is_v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP, size);
    icmp.checksum =
        negate(sum_words(&icmp, sizeof icmp) + quoted_sum +
               (is_v6 ? sum_addresses(&ip, true) + bpf_htons(IPPROTO_ICMPV6 + size) : 0));
    return ethernet_store(skb, leg) && ip_store(skb, ETH_HLEN, is_v6, &ip) &&
           bpf_skb_store_bytes(skb, at, &icmp, sizeof icmp, 0) == 0;
}
