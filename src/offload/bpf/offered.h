/*
 * The wait for a safe moment. It has come when each peer has acknowledged every byte that we took
 * from the other: then our sockets hold nothing, and whatever else a peer has sent, it still has.
 *
 * A steady stream may never get there. So after a while the windows that our sockets advertise are
 * held where they are, which lets both directions drain.
 *
 * All of this runs under the record's lock, where the program can call nothing.
 */
#pragma once

#include "offload/bpf/maps.h"

/* The first hold starts after this many packets, and each next one after four times as many. */
#define PACKETS_BEFORE_HOLD 64U
#define HOLD_ATTEMPTS 8

enum offer_step {
    OFFER_WAITS,
    OFFER_OPENS_WINDOWS,
    OFFER_DECLINED,
    OFFER_TAKEN,
    OFFER_GONE, /* the state changed before we had the lock */
};

/* What the kernel knows of our socket as it sends. */
struct own_socket {
    uint32_t received;
    uint32_t sent;
    uint32_t receive_base;
    uint32_t send_base;
};

INLINE enum offer_step decline(struct offload_record *record, enum kept_reason reason) {
    record->kept_for = reason;
    return change_state(record, RECORD_OFFERED, RECORD_DECLINED) ? OFFER_DECLINED : OFFER_GONE;
}

INLINE bool is_known(const struct leg *leg) {
    return leg->own_packets >= OWN_PACKETS_NEEDED && leg->was_heard;
}

INLINE uint32_t offset_between(const struct leg *from, const struct leg *to) {
    return to->send_base + from->count_offset - from->receive_base;
}

INLINE bool is_drained(const struct leg *from, const struct leg *to) {
    return from->sent + offset_between(from, to) == to->own_sent &&
           (uint32_t)to->ack == to->own_sent;
}

/* Senders wait for room for a whole segment, and a window is a multiple of its scale. */
INLINE bool is_stopped_by_hold(const struct leg *leg) {
    return is_before(leg->window_edge, leg->sent + leg->mss + (1U << leg->own_scale));
}

/* Notes a packet of our socket, and gives the window that it is to advertise, in bytes. */
INLINE enum offer_step note_own_segment(const struct match *match, const struct segment *segment,
                                        const struct own_socket *socket, uint32_t *window) {
    struct offload_record *record = match->record;
    struct leg *leg = match->leg;
    if (state_of(record) != RECORD_OFFERED)
        return OFFER_GONE;
    if (segment->tcp.flags & (FLAG_FIN | FLAG_RST))
        return decline(record, KEPT_NOT);
    if (segment->is_unusual)
        return decline(record, KEPT_OPTIONS);

    /* The socket may be read while it changes, so a base counts only once it was seen twice. */
    const bool is_first = leg->own_packets == 0;
    if (leg->receive_base != socket->receive_base || leg->send_base != socket->send_base)
        leg->own_packets = 0;
    if (leg->own_packets < OWN_PACKETS_NEEDED)
        leg->own_packets++;
    leg->receive_base = socket->receive_base;
    leg->send_base = socket->send_base;

    if (is_first || is_before(leg->sent, socket->received))
        leg->sent = socket->received;
    if (is_first || is_before(leg->own_sent, socket->sent))
        leg->own_sent = socket->sent;
    if (is_before(leg->own_sent, segment_end(segment)))
        leg->own_sent = segment_end(segment);
    if (is_first || !is_before(segment->ack, leg->own_ack)) {
        /* A second hook sees the window that the first has held. The true edge never moves back. */
        const uint32_t edge = leg->own_ack + leg->own_window;
        leg->own_window =
            !is_first && is_before(segment->ack + *window, edge) ? edge - segment->ack : *window;
        leg->own_ack = segment->ack;
        leg->own_timestamp = segment->timestamp;
    }
    const uint32_t held =
        is_before(segment->ack, leg->window_edge) ? leg->window_edge - segment->ack : 0;
    if (record->holds_windows && held < *window)
        *window = held;
    return OFFER_WAITS;
}

/* Whether the segment is one that our socket could accept, and so tells of the real peer. */
INLINE bool is_acceptable(const struct leg *leg, const struct segment *segment) {
    return leg->own_packets > 0 && (segment->tcp.flags & FLAG_ACK) &&
           !is_before(leg->own_sent, segment->ack) &&
           !is_before(leg->own_ack + leg->own_window, segment->sequence) &&
           !is_before(segment->sequence, leg->own_ack - (UINT16_MAX << leg->own_scale));
}

/* A peer whose window never comes to one unit of the other leg's scale would get nothing. */
INLINE bool has_room(const struct leg *leg, const struct leg *other, uint32_t taken) {
    return leg->window >= taken + (1U << other->own_scale);
}

INLINE void fix_offsets(struct leg *from, const struct leg *to) {
    from->sequence_offset = offset_between(from, to);
    /* The other peer must not see the clock run backwards. */
    from->timestamp_offset = to->own_timestamp - from->timestamp;
    from->ack_at_switch = from->ack;
}

/*
 * A hold is given up once it has stopped a sender whose direction has drained for `hold_timeout`.
 * If that sender does not read either, it may be waiting to write first, and no packet might
 * follow.
 */
INLINE enum offer_step manage_hold(const struct match *match, int64_t now) {
    struct offload_record *record = match->record;
    struct leg *leg = match->leg, *other = match->other;
    if (!record->holds_windows) {
        if (++record->packets_offered < PACKETS_BEFORE_HOLD << 2 * record->hold_attempts)
            return OFFER_WAITS;
        if (record->hold_attempts++ == HOLD_ATTEMPTS)
            return decline(record, KEPT_BUSY);
        leg->window_edge = leg->own_ack + leg->own_window;
        other->window_edge = other->own_ack + other->own_window;
        record->holds_windows = true;
        record->hold_deadline = 0;
        return OFFER_WAITS;
    }
    const bool is_stuck = (is_stopped_by_hold(leg) && leg->window < leg->mss) ||
                          (is_stopped_by_hold(other) && other->window < other->mss);
    if (record->hold_deadline == 0 && ((is_stopped_by_hold(leg) && is_drained(leg, other)) ||
                                       (is_stopped_by_hold(other) && is_drained(other, leg))))
        record->hold_deadline = now + record->hold_timeout;
    if (!is_stuck && (record->hold_deadline == 0 || now < record->hold_deadline))
        return OFFER_WAITS;
    record->holds_windows = false;
    record->packets_offered = 0;
    return OFFER_OPENS_WINDOWS;
}

/* Notes a peer's packet. If the offer is taken, this packet is the first to be forwarded. */
INLINE enum offer_step note_offered_segment(const struct match *match,
                                            const struct segment *segment, int64_t now) {
    struct offload_record *record = match->record;
    struct leg *leg = match->leg, *other = match->other;
    if (state_of(record) != RECORD_OFFERED)
        return OFFER_GONE;
    if (segment->tcp.flags & (FLAG_RST | FLAG_SYN))
        return OFFER_WAITS;
    if (segment->tcp.flags & FLAG_FIN)
        return decline(record, KEPT_NOT);
    if (segment->is_unusual || record->has_timestamps != (segment->timestamp_at != 0))
        return decline(record, KEPT_OPTIONS);
    /* A router may cut such packets into fragments, which only our socket would get. */
    if (!segment->is_v6 && !(segment->ip.v4.frag_off & bpf_htons(IP_DONT_FRAGMENT)))
        return decline(record, KEPT_PATH);
    if (!is_acceptable(leg, segment))
        return OFFER_WAITS;

    if (!leg->was_heard || !is_before(segment->ack, (uint32_t)leg->ack)) {
        leg->ack = segment->ack;
        leg->window = (uint32_t)bpf_ntohs(segment->tcp.window) << leg->peer_scale;
    }
    if (!leg->was_heard || is_before(leg->timestamp, segment->timestamp))
        leg->timestamp = segment->timestamp;
    leg->was_heard = true;
    leg->heard_at = now;

    const bool are_known = is_known(leg) && is_known(other);
    if (are_known && segment->sequence == leg->sent && is_drained(leg, other) &&
        is_drained(other, leg) && has_room(leg, other, 0) &&
        has_room(other, leg, segment->length)) {
        fix_offsets(leg, other);
        fix_offsets(other, leg);
        return change_state(record, RECORD_OFFERED, RECORD_FORWARDED) ? OFFER_TAKEN : OFFER_GONE;
    }
    if (segment->length > 0)
        record->last_speaker = (uint8_t)match->side;
    if (segment->length > 0 && is_before(leg->sent, segment_end(segment)))
        leg->sent = segment_end(segment);
    return are_known ? manage_hold(match, now) : OFFER_WAITS;
}
