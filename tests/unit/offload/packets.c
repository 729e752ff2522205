#include "unit/offload/packets.h"

#include <netinet/in.h>
#include <string.h>

#define IP_AT 14

static void put(struct frame *frame, const void *data, size_t size) {
    memcpy(frame->bytes + frame->length, data, size);
    frame->length += size;
}

static void put_number(struct frame *frame, uint32_t number, size_t size) {
    while (size-- > 0)
        frame->bytes[frame->length++] = (uint8_t)(number >> 8 * size);
}

static void set_short(struct frame *frame, size_t at, size_t number) {
    frame->bytes[at] = (uint8_t)(number >> 8);
    frame->bytes[at + 1] = (uint8_t)number;
}

uint32_t frame_number(const struct frame *frame, size_t at, size_t size) {
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | frame->bytes[at + i];
    return number;
}

static bool is_v6(const struct frame *frame) {
    return frame->bytes[IP_AT] >> 4 == 6;
}

size_t frame_transport_at(const struct frame *frame) {
    return IP_AT + (is_v6(frame) ? 40 : 20);
}

static uint32_t add_bytes(uint32_t sum, const struct frame *frame, size_t from, size_t to) {
    for (size_t at = from; at < to; at++)
        sum += frame->bytes[at] << ((at - from) % 2 ? 0 : 8);
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return sum;
}

static uint32_t transport_sum(const struct frame *frame) {
    const size_t at = frame_transport_at(frame);
    const uint8_t protocol = frame->bytes[IP_AT + (is_v6(frame) ? 6 : 9)];
    const uint32_t pseudo_header =
        add_bytes(protocol + frame->length - at, frame, at - (is_v6(frame) ? 32 : 8), at);
    return add_bytes(protocol == IPPROTO_ICMP ? 0 : pseudo_header, frame, at, frame->length);
}

bool frame_has_right_checksums(const struct frame *frame) {
    return transport_sum(frame) == UINT16_MAX &&
           (is_v6(frame) || add_bytes(0, frame, IP_AT, IP_AT + 20) == UINT16_MAX);
}

static struct frame begin(const struct leg *leg, bool is_outgoing, uint8_t protocol, uint8_t ecn) {
    const uint32_t *source = is_outgoing ? leg->key.local : leg->key.remote;
    const uint32_t *destination = is_outgoing ? leg->key.remote : leg->key.local;
    const uint8_t hop_limit = is_outgoing ? leg->route.hop_limit : 9;
    struct frame frame = {.length = 0};
    put(&frame, is_outgoing ? leg->route.ethernet : (const uint8_t[12]){[11] = 1}, 12);
    if (leg->key.local[0] != 0) {
        put_number(&frame, 0x86dd, 2);
        put_number(&frame, 0x60000000 | ecn << 20, 4);
        put(&frame, (const uint8_t[]){0, 0, protocol, hop_limit}, 4);
        put(&frame, source, 16);
        put(&frame, destination, 16);
    } else {
        put_number(&frame, 0x0800, 2);
        put(&frame, (const uint8_t[]){0x45, ecn, 0, 0, 0, 0, 0x40, 0, hop_limit, protocol, 0, 0},
            12);
        put(&frame, &source[3], 4);
        put(&frame, &destination[3], 4);
    }
    return frame;
}

static void finish(struct frame *frame, size_t checksum_at) {
    const size_t at = frame_transport_at(frame);
    if (is_v6(frame)) {
        set_short(frame, IP_AT + 4, frame->length - at);
    } else {
        set_short(frame, IP_AT + 2, frame->length - IP_AT);
        set_short(frame, IP_AT + 10, ~add_bytes(0, frame, IP_AT, at));
    }
    set_short(frame, at + checksum_at, ~transport_sum(frame));
}

static void put_option(struct frame *frame, const struct tcp_packet *packet, char letter) {
    if (letter == 'N') {
        put_number(frame, 1, 1);
    } else if (letter == 'U') {
        put_number(frame, 0x1c040001, 4);
    } else if (letter == 'T') {
        put_number(frame, 0x080a, 2);
        put_number(frame, packet->timestamp, 4);
        put_number(frame, packet->echo, 4);
    } else {
        put_number(frame, 0x0502 + 4 * packet->edge_count, 2);
        for (size_t i = 0; i < packet->edge_count; i++)
            put_number(frame, packet->edges[i], 4);
    }
}

struct frame tcp_frame(const struct tcp_packet *packet) {
    const struct leg_key *key = &packet->leg->key;
    struct frame frame = begin(packet->leg, packet->is_outgoing, IPPROTO_TCP, packet->ecn);
    const size_t at = frame.length;
    put(&frame, packet->is_outgoing ? &key->local_port : &key->remote_port, 2);
    put(&frame, packet->is_outgoing ? &key->remote_port : &key->local_port, 2);
    put_number(&frame, packet->sequence, 4);
    put_number(&frame, packet->ack, 4);
    put_number(&frame, packet->flags, 2);
    put_number(&frame, packet->window, 2);
    put_number(&frame, 0, 4);
    for (const char *letter = packet->options ?: "NNT"; *letter; letter++)
        put_option(&frame, packet, *letter);
    frame.length = at + roundup(frame.length - at, 4);
    frame.bytes[at + 12] = (uint8_t)((frame.length - at) / 4 << 4);
    for (size_t i = 0; i < packet->payload; i++)
        put_number(&frame, 7 * i + 1, 1);
    finish(&frame, 16);
    return frame;
}

struct frame too_big_frame(const struct tcp_packet *packet, uint32_t mtu) {
    const struct frame quoted = tcp_frame(packet);
    struct frame frame =
        begin(packet->leg, false, is_v6(&quoted) ? IPPROTO_ICMPV6 : IPPROTO_ICMP, 0);
    put_number(&frame, is_v6(&quoted) ? 0x02000000 : 0x03040000, 4);
    put_number(&frame, mtu, 4);
    put(&frame, quoted.bytes + IP_AT, frame_transport_at(&quoted) - IP_AT + 8);
    finish(&frame, 2);
    return frame;
}
