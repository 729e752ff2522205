/* Builds Ethernet frames byte by byte, sharing no code with the program that rewrites them. */
#pragma once

#include "base/util.h"
#include "offload/layout.h"

enum {
    FIN = 0x01,
    SYN = 0x02,
    RST = 0x04,
    ACK = 0x10,
};

struct frame {
    uint8_t bytes[2048];
    size_t length;
};

struct tcp_packet {
    const struct leg *leg;
    bool is_outgoing;
    uint32_t sequence;
    uint32_t ack;
    uint8_t flags;
    uint16_t window;
    size_t payload;
    uint8_t ecn;

    /* A letter each: N for a NOP, T for the timestamps, S for the SACK blocks, U for an unknown. */
    const char *options;
    uint32_t timestamp;
    uint32_t echo;
    uint32_t edges[6];
    size_t edge_count;
};

/* An incoming one has loopback's address, which the kernel's test runs take for this host's. */
struct frame tcp_frame(const struct tcp_packet *packet);

/* A router's "too big" about `packet`, to its sender. */
struct frame too_big_frame(const struct tcp_packet *packet, uint32_t mtu);

/* Where the TCP or ICMP header starts. */
size_t frame_transport_at(const struct frame *frame);
uint32_t frame_number(const struct frame *frame, size_t at, size_t size);
bool frame_has_right_checksums(const struct frame *frame);
