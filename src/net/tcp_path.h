/* What the kernel knows of the path to a TCP socket's peer. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* Since the socket was opened. */
struct tcp_totals {
    uint32_t segments; /* with data, and with the retransmissions */
    uint32_t retransmissions;
    uint64_t bytes_acked;
    nanos sending;        /* how long it has had bytes that were not acknowledged */
    nanos window_limited; /* how long the peer's receive window has held bytes back */
    uint32_t received;    /* segments with data */
    uint32_t out_of_order;
};

struct tcp_path {
    struct tcp_totals totals;
    nanos round_trip;    /* the network's alone; 0 if there has been none yet */
    nanos ack_time;      /* the smoothed round trip, with the time that the peer holds its ACKs */
    bool is_window_shut; /* bytes wait because the peer does not read */
    bool is_timing_out;  /* the peer has ignored a segment, and a retransmission has not helped */
};

/* Returns 0 or -errno. */
int tcp_path_read(int fd, struct tcp_path *path);
