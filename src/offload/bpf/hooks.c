/*
 * The two hooks on each interface. Ingress forwards the peers' packets. Egress learns from our own
 * sockets' packets, and after the switch turns them into what the peers need:
 *
 *   our socket sends       state      the peer gets
 *   ---------------------  ---------  ----------------------------------------------
 *   a reset, as it closes  forwarded  a reset with the right number, and it is cut
 *   anything else          forwarded  a keepalive probe, whose answer the socket gets
 *   anything               ended      a FIN, unless it has had one
 *   anything               cut        a reset
 *   anything               finished   nothing
 *
 * Stacked interfaces, and two versions of this program during an upgrade, may see a packet twice.
 */
#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

#include "offload/bpf/forwarded.h"
#include "offload/bpf/offered.h"

/* The kernel tells an interface's MTU only to programs whose licence is compatible with its own. */
char licence[] SEC("license") = "Dual MIT/GPL";

#define NOT_OURS TC_ACT_UNSPEC

/* Every link carries this much, so smaller segments need no look at the MTU. */
#define SURE_PAYLOAD 500

/* Fewer may have been on their way to our socket at the switch. */
#define STRAY_SEGMENTS_MAX 3

/*
 * A program can only change the packet that it has. To send another, it passes a copy through the
 * ingress hook again, with one of these as its tc index. Unlike a mark, that steers no routing.
 */
enum order {
    ORDER_ACK_SOCKET = 0xc170,
    ORDER_ACK_PEER,
    ORDER_ACK_OTHER_PEER,
    ORDER_DELIVER, /* the ACK for our socket, which the hooks of further interfaces must let by */
};

INLINE void order(struct __sk_buff *skb, enum order order) {
    const uint32_t index = skb->tc_index;
    skb->tc_index = order;
    bpf_clone_redirect(skb, skb->ifindex, BPF_F_INGRESS);
    skb->tc_index = index;
}

INLINE int send_to(const struct leg *leg, bool is_ready) {
    return is_ready ? (int)bpf_redirect(leg->route.ifindex, 0) : TC_ACT_SHOT;
}

INLINE int reply(struct __sk_buff *skb, const struct offload_record *record, const struct leg *leg,
                 struct bare_segment bare) {
    return send_to(leg, make_segment(skb, leg, &bare, true, record->has_timestamps));
}

INLINE int carry_out(struct __sk_buff *skb, const struct match *match, enum order order) {
    const struct offload_record *record = match->record;
    skb->tc_index = order == ORDER_ACK_SOCKET ? ORDER_DELIVER : 0;
    if (order == ORDER_ACK_SOCKET) {
        const struct bare_segment ack = ack_for_socket(match->leg);
        return make_segment(skb, match->leg, &ack, false, record->has_timestamps) ? NOT_OURS
                                                                                  : TC_ACT_SHOT;
    }
    const struct leg *leg = order == ORDER_ACK_PEER ? match->leg : match->other;
    const struct leg *other = order == ORDER_ACK_PEER ? match->other : match->leg;
    return reply(skb, record, leg,
                 state_of(record) < RECORD_FORWARDED ? own_ack(leg) : ack_towards(leg, other));
}

INLINE struct lock *lock_of(const struct match *match) {
    const uint32_t index = match->slot % LOCK_COUNT;
    return bpf_map_lookup_elem(&locks, &index);
}

/* Returns whether the connection is no longer on sockets. */
INLINE bool try_to_switch(struct __sk_buff *skb, const struct match *match,
                          const struct segment *segment, int64_t now) {
    struct lock *lock = lock_of(match);
    if (!lock)
        return false;
    bpf_spin_lock(&lock->lock);
    const bool held_windows = match->record->holds_windows;
    const enum offer_step step = note_offered_segment(match, segment, now);
    bpf_spin_unlock(&lock->lock);
    if (step == OFFER_WAITS || step == OFFER_GONE)
        return state_of(match->record) >= RECORD_FORWARDED;

    /* A peer that waits for a window or an ACK would otherwise wait for its own timer. */
    if (held_windows || (step == OFFER_TAKEN && match->leg->own_ack != match->leg->sent))
        order(skb, ORDER_ACK_PEER);
    if (step == OFFER_TAKEN)
        order(skb, ORDER_ACK_SOCKET);
    else if (held_windows)
        order(skb, ORDER_ACK_OTHER_PEER);
    if (step != OFFER_OPENS_WINDOWS)
        tell_daemon(match);
    return step == OFFER_TAKEN;
}

/* Answers as a closed socket does: after an orderly close it takes a FIN, and no more payload. */
INLINE int answer_after_close(struct __sk_buff *skb, const struct match *match,
                              const struct segment *segment, bool is_orderly) {
    if ((segment->tcp.flags & (FLAG_RST | FLAG_ACK)) != FLAG_ACK)
        return TC_ACT_SHOT;
    struct bare_segment answer = ack_towards(match->leg, match->other);
    answer.sequence = segment->ack;
    answer.ack = segment_end(segment);
    if (!is_orderly || segment->length > 0)
        answer.flags = FLAG_RST;
    else if (!(segment->tcp.flags & FLAG_FIN))
        return TC_ACT_SHOT;
    return reply(skb, match->record, match->leg, answer);
}

/* Returns whether to forward it. */
INLINE bool note_reset(const struct match *match) {
    struct offload_record *record = match->record;
    /* A peer that closed in order and has forgotten the connection answers a probe so. */
    const bool has_lost_nothing = match->leg->is_probed &&
                                  leg_has_delivered_fin(match->leg, match->other) &&
                                  leg_in_flight(match->other, match->leg) == 0;
    record->reset_by = (uint8_t)(match->side + 1);
    if (change_state(record, RECORD_FORWARDED, has_lost_nothing ? RECORD_ENDED : RECORD_CUT))
        tell_daemon(match);
    return !has_lost_nothing;
}

/* Returns whether to forward it. The client sends a request again that was held in vain. */
INLINE bool note_segment(struct __sk_buff *skb, const struct match *match,
                         const struct segment *segment, int64_t now) {
    struct offload_record *record = match->record;
    if (segment->tcp.flags & FLAG_RST)
        return !is_exact_reset(match, segment) || note_reset(match);
    if (!is_plausible(match, segment))
        return true;
    note_ack(match, segment, now);
    if (match->leg->is_probed) {
        match->leg->is_probed = false;
        order(skb, ORDER_ACK_SOCKET);
    }
    if (record->holds_requests && match->side == 0 && record->last_speaker != 0 &&
        segment->length > 0 && is_before(match->leg->sent, segment_end(segment))) {
        record->has_held_request = true;
        return false;
    }
    note_payload(match, segment, now);
    return true;
}

INLINE int forward(struct __sk_buff *skb, const struct match *match, struct segment *segment) {
    const uint32_t payload = skb->gso_size ?: segment->length;
    uint32_t mtu = ip_header_size(segment->is_v6) + tcp_header_size(&segment->tcp) + payload;
    if (payload > SURE_PAYLOAD &&
        bpf_check_mtu(skb, match->other->route.ifindex, &mtu, 0, 0) == BPF_MTU_CHK_RET_FRAG_NEEDED)
        return send_to(match->leg, make_too_big(skb, match->leg, segment->sequence, mtu));
    return send_to(match->other, translate(skb, segment, match->leg, match->other));
}

/* Passes on a router's "too big" about a forwarded segment to the peer that sent it. */
__noinline int on_icmp(struct __sk_buff *skb) {
    const bool is_v6 = skb->protocol == bpf_htons(ETH_P_IPV6);
    const uint32_t quoted_at = transport_at(is_v6) + sizeof(struct icmp_header);
    struct icmp_header icmp = {0};
    union ip_header ip = {0};
    struct tcp_header tcp = {0};
    if (ip_load(skb, ETH_HLEN, is_v6, &ip) != (is_v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP) ||
        bpf_skb_load_bytes(skb, transport_at(is_v6), &icmp, sizeof icmp) < 0 ||
        icmp.type != (is_v6 ? ICMPV6_TOO_BIG : ICMP_UNREACHABLE) ||
        (!is_v6 && icmp.code != ICMP_FRAGMENTATION_NEEDED) ||
        ip_load(skb, quoted_at, is_v6, &ip) != IPPROTO_TCP ||
        bpf_skb_load_bytes(skb, quoted_at + ip_header_size(is_v6), &tcp,
                           offsetof(struct tcp_header, ack)) < 0)
        return NOT_OURS;
    struct leg_key key;
    struct match match;
    key_of(&key, &ip, &tcp, is_v6, true);
    if (!find(&key, &match) || state_of(match.record) != RECORD_FORWARDED)
        return NOT_OURS;
    const uint32_t sequence = bpf_ntohl(tcp.sequence);
    if (sequence - (uint32_t)match.leg->ack > leg_in_flight(match.other, match.leg))
        return TC_ACT_SHOT;
    return send_to(match.other,
                   make_too_big(skb, match.other, sequence - match.other->sequence_offset,
                                bpf_ntohl(icmp.mtu)));
}

INLINE bool load_headers(struct __sk_buff *skb, struct segment *segment) {
    const bool is_v6 = segment->is_v6 = skb->protocol == bpf_htons(ETH_P_IPV6);
    return ip_load(skb, ETH_HLEN, is_v6, &segment->ip) == IPPROTO_TCP &&
           load_words(skb, transport_at(is_v6), &segment->tcp, sizeof segment->tcp);
}

INLINE bool find_segment(const struct segment *segment, bool is_outgoing, struct match *match) {
    struct leg_key key;
    key_of(&key, &segment->ip, &segment->tcp, segment->is_v6, is_outgoing);
    if (!find(&key, match))
        return false;
    if (!(segment->tcp.flags & FLAG_SYN) || state_of(match->record) <= RECORD_FORWARDED)
        return true;
    match->leg->is_reused = true;
    return false;
}

__noinline int on_tcp(struct __sk_buff *skb) {
    struct segment segment = {0};
    struct match match;
    const uint32_t index = skb->tc_index;
    if (index == ORDER_DELIVER || !load_headers(skb, &segment) ||
        !find_segment(&segment, false, &match))
        return NOT_OURS;
    if (index >= ORDER_ACK_SOCKET && index < ORDER_DELIVER)
        return carry_out(skb, &match, index);
    if (state_of(match.record) == RECORD_DECLINED)
        return NOT_OURS;
    if (!segment_read(skb, &segment))
        return state_of(match.record) == RECORD_OFFERED ? NOT_OURS : TC_ACT_SHOT;

    const int64_t now = (int64_t)bpf_ktime_get_coarse_ns();
    if (state_of(match.record) < RECORD_FORWARDED && !try_to_switch(skb, &match, &segment, now))
        return NOT_OURS;
    const uint32_t state = state_of(match.record);
    if (state == RECORD_ENDED || state == RECORD_CUT)
        return answer_after_close(skb, &match, &segment, state == RECORD_ENDED);
    /* A SYN must never reach the other peer. One that has lost the connection resets this ACK. */
    if (segment.tcp.flags & FLAG_SYN)
        return reply(skb, match.record, match.leg, ack_towards(match.leg, match.other));
    if (state == RECORD_FORWARDED && !note_segment(skb, &match, &segment, now))
        return TC_ACT_SHOT;
    return forward(skb, &match, &segment);
}

/* Returns the frame's IP protocol, or 0. A tagged frame comes by again on its VLAN's interface. */
INLINE uint8_t protocol_of(struct __sk_buff *skb) {
    uint32_t word = 0;
    if (skb->vlan_present)
        return 0;
    if (skb->protocol == bpf_htons(ETH_P_IP) &&
        load_words(skb, ETH_HLEN + offsetof(struct iphdr, ttl), &word, sizeof word))
        return (uint8_t)(bpf_ntohl(word) >> 16);
    if (skb->protocol == bpf_htons(ETH_P_IPV6) &&
        load_words(skb, ETH_HLEN + offsetof(struct ipv6hdr, payload_len), &word, sizeof word))
        return (uint8_t)(bpf_ntohl(word) >> 8);
    return 0;
}

SEC("tc")
int ingress(struct __sk_buff *skb) {
    const uint8_t protocol = skb->pkt_type == PACKET_HOST ? protocol_of(skb) : 0;
    return protocol == IPPROTO_TCP                                  ? on_tcp(skb)
           : protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6 ? on_icmp(skb)
                                                                    : NOT_OURS;
}

INLINE void learn_route(struct __sk_buff *skb, struct leg *leg, const struct segment *segment) {
    bpf_skb_load_bytes(skb, 0, leg->route.ethernet, sizeof leg->route.ethernet);
    leg->route.ifindex = skb->ifindex;
    leg->route.flow = segment->is_v6 ? segment->ip.words[0] : segment->ip.v4.tos;
    leg->route.hop_limit = segment->is_v6 ? segment->ip.v6.hop_limit : segment->ip.v4.ttl;
}

INLINE const struct bpf_tcp_sock *socket_of(struct __sk_buff *skb) {
    struct bpf_sock *any = skb->sk;
    struct bpf_sock *full = any ? bpf_sk_fullsock(any) : NULL;
    return full ? bpf_tcp_sock(full) : NULL;
}

/* Returns whether the packet may leave, which it may not if the switch came first. */
INLINE bool watch_own_segment(struct __sk_buff *skb, const struct match *match,
                              const struct segment *segment) {
    const struct bpf_tcp_sock *tcp = socket_of(skb);
    struct lock *lock = lock_of(match);
    if (!tcp || !lock)
        return false;
    struct own_socket socket = {.received = tcp->rcv_nxt, .sent = tcp->snd_nxt};
    socket.receive_base = socket.received - (uint32_t)tcp->bytes_received;
    socket.send_base = tcp->snd_una - (uint32_t)tcp->bytes_acked;
    const uint32_t wanted = (uint32_t)bpf_ntohs(segment->tcp.window) << match->leg->own_scale;
    uint32_t window = wanted;
    bpf_spin_lock(&lock->lock);
    const enum offer_step step = note_own_segment(match, segment, &socket, &window);
    bpf_spin_unlock(&lock->lock);
    if (step == OFFER_DECLINED)
        tell_daemon(match);
    if (step != OFFER_WAITS)
        return state_of(match->record) < RECORD_FORWARDED;
    return window == wanted || set_window(skb, segment, bpf_htons(window >> match->leg->own_scale));
}

/*
 * Goes by the socket, since the packet is already a probe if it comes by a second time. If the
 * socket keeps getting payload while we see none, the peer's packets go round the hook and would
 * for ever.
 */
INLINE void note_frozen_socket(const struct match *match, const struct bpf_tcp_sock *tcp) {
    struct leg *leg = match->leg;
    leg->own_sent = tcp->snd_nxt;
    leg->own_ack = tcp->rcv_nxt;
    if (leg->sent_at_probe != leg->sent || leg->segments_at_probe == 0) {
        leg->sent_at_probe = leg->sent;
        leg->segments_at_probe = tcp->data_segs_in + 1;
    } else if (tcp->data_segs_in + 1 - leg->segments_at_probe >= STRAY_SEGMENTS_MAX &&
               state_of(match->record) == RECORD_FORWARDED) {
        match->record->kept_for = KEPT_PATH;
        match->record->reset_by = (uint8_t)(match->side + 1);
        change_state(match->record, RECORD_FORWARDED, RECORD_CUT);
        tell_daemon(match);
    }
}

INLINE int replace_own_segment(struct __sk_buff *skb, const struct match *match,
                               const struct segment *segment) {
    struct offload_record *record = match->record;
    struct leg *leg = match->leg;
    const struct bpf_tcp_sock *tcp = socket_of(skb);
    if (segment->tcp.flags & FLAG_RST)
        change_state(record, RECORD_FORWARDED, RECORD_CUT);
    else if (tcp)
        note_frozen_socket(match, tcp);
    struct bare_segment bare = ack_towards(leg, match->other);
    const uint32_t state = state_of(record);
    if (state == RECORD_FORWARDED) {
        leg->is_probed = true;
        bare.sequence = (uint32_t)leg->ack - 1;
    } else if (state == RECORD_CUT) {
        bare.flags |= FLAG_RST;
    } else if (state == RECORD_ENDED && !match->other->has_fin && record->reset_by == 0) {
        bare.flags |= FLAG_FIN;
    } else {
        return TC_ACT_SHOT;
    }
    return make_segment(skb, leg, &bare, true, record->has_timestamps) ? NOT_OURS : TC_ACT_SHOT;
}

SEC("tc")
int egress(struct __sk_buff *skb) {
    if (skb->ingress_ifindex != 0 || protocol_of(skb) != IPPROTO_TCP)
        return NOT_OURS;
    struct segment segment = {0};
    struct match match;
    if (!load_headers(skb, &segment) || !find_segment(&segment, true, &match) ||
        state_of(match.record) == RECORD_DECLINED ||
        bpf_get_socket_cookie(skb) != match.leg->cookie || !segment_read(skb, &segment))
        return NOT_OURS;
    learn_route(skb, match.leg, &segment);
    if (state_of(match.record) < RECORD_FORWARDED && watch_own_segment(skb, &match, &segment))
        return NOT_OURS;
    return state_of(match.record) < RECORD_FORWARDED ? TC_ACT_SHOT
                                                     : replace_own_segment(skb, &match, &segment);
}
