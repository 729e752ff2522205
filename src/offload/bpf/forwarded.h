/*
 * Follows a forwarded connection, for the daemon's counters, timeouts and endings. The peers judge
 * each segment themselves, so one that looks wrong is forwarded all the same and only not noted.
 */
#pragma once

#include "offload/bpf/maps.h"
#include "offload/bpf/rewrite.h"

/* Two processors seldom have packets of the same peer at once. */
#define SWAP_TRIES 4

/* The largest window that the leg's peer can have been told. */
INLINE uint32_t largest_window(const struct leg *leg) {
    return (uint32_t)UINT16_MAX << leg->own_scale;
}

/* What the other peer has acknowledged of this one's stream. */
INLINE uint32_t delivered_from(const struct leg *leg, const struct leg *other) {
    return (uint32_t)other->ack - leg->sequence_offset;
}

/* The tests of RFC 5961, which keep a sender who cannot see the traffic from moving our numbers. */
INLINE bool is_plausible(const struct match *match, const struct segment *segment) {
    const struct leg *leg = match->leg, *other = match->other;
    const uint32_t delivered = delivered_from(leg, other);
    return (segment->tcp.flags & FLAG_ACK) &&
           segment->sequence - delivered + largest_window(leg) <= 2 * largest_window(leg) &&
           !is_before(other->sent + other->sequence_offset, segment->ack) &&
           !is_before(segment->ack, (uint32_t)leg->ack - largest_window(other));
}

/* Whether the other peer is sure to take this reset, now or once the bytes before it arrive. */
INLINE bool is_exact_reset(const struct match *match, const struct segment *segment) {
    const struct leg *leg = match->leg;
    return segment->sequence == leg->sent ||
           segment->sequence == delivered_from(leg, match->other) ||
           (leg->has_fin && segment->sequence == leg->fin_end - 1);
}

/* Returns whether the ACK is the peer's highest so far. */
INLINE bool raise_ack(struct leg *leg, uint32_t ack) {
#pragma unroll
    for (unsigned i = 0; i < SWAP_TRIES; i++) {
        const uint64_t known = *(volatile uint64_t *)&leg->ack;
        if (!is_before((uint32_t)known, ack))
            return false;
        if (__sync_val_compare_and_swap(&leg->ack, known, known + (ack - (uint32_t)known)) == known)
            return true;
    }
    return false;
}

INLINE void note_ack(const struct match *match, const struct segment *segment, int64_t now) {
    struct leg *leg = match->leg;
    leg->heard_at = now;
    if (is_before(leg->timestamp, segment->timestamp))
        leg->timestamp = segment->timestamp;
    const bool has_risen = raise_ack(leg, segment->ack);
    if (segment->ack == (uint32_t)leg->ack)
        leg->window = (uint32_t)bpf_ntohs(segment->tcp.window) << leg->peer_scale;
    if (!has_risen)
        return;
    leg->accepted_at = now;
    if (!leg_has_delivered_fin(match->other, leg))
        return;
    if (leg_has_delivered_fin(leg, match->other))
        change_state(match->record, RECORD_FORWARDED, RECORD_FINISHED);
    tell_daemon(match);
}

INLINE void note_payload(const struct match *match, const struct segment *segment, int64_t now) {
    struct leg *leg = match->leg;
    const uint32_t end = segment_end(segment);
    if (end == segment->sequence)
        return;
    if (segment->tcp.flags & FLAG_FIN) {
        leg->fin_end = end;
        leg->has_fin = true;
    }
#pragma unroll
    for (unsigned i = 0; i < SWAP_TRIES; i++) {
        const uint32_t known = *(volatile uint32_t *)&leg->sent;
        if (!is_before(known, end)) {
            leg->retransmissions++;
            return;
        }
        if (__sync_val_compare_and_swap(&leg->sent, known, end) == known)
            break;
    }
    leg->spoke_at = now;
    if (match->record->last_speaker != match->side)
        match->record->last_speaker = (uint8_t)match->side;
}

/* The bare ACK that the other peer would send this leg's now. */
INLINE struct bare_segment ack_towards(const struct leg *leg, const struct leg *other) {
    const uint32_t sent = other->sent + other->sequence_offset;
    const uint32_t window_end = (uint32_t)leg->ack + leg->window;
    return (struct bare_segment){.sequence = is_before(window_end, sent) ? window_end : sent,
                                 .ack = delivered_from(leg, other),
                                 .window = other->window,
                                 .timestamp = other->timestamp + other->timestamp_offset,
                                 .echo = leg->timestamp,
                                 .flags = FLAG_ACK};
}

/* The one that our socket would send, before the switch. */
INLINE struct bare_segment own_ack(const struct leg *leg) {
    return (struct bare_segment){.sequence = leg->own_sent,
                                 .ack = leg->own_ack,
                                 .window = leg->own_window,
                                 .timestamp = leg->own_timestamp,
                                 .echo = leg->timestamp,
                                 .flags = FLAG_ACK};
}

/* The one that our socket expects after it: the peer is there, and has all that the socket sent. */
INLINE struct bare_segment ack_for_socket(const struct leg *leg) {
    return (struct bare_segment){.sequence = leg->own_ack,
                                 .ack = leg->own_sent,
                                 .window = UINT16_MAX,
                                 .timestamp = leg->timestamp,
                                 .echo = leg->own_timestamp,
                                 .flags = FLAG_ACK};
}
