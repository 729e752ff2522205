/* A bad Ethernet link between two namespaces: a tap device in each, and a thread that carries the
 * frames. It needs no netem. Taps have no offloads, so every checksum and segment is a real one.
 *
 * It delays every frame, and loses, repeats and reorders some TCP segments. It spares handshakes,
 * whose retries take whole seconds, and connections that have been reset, since TCP never repeats a
 * reset and the survivor would wait for ever. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "support/netns.h"

struct wire_counts {
    atomic_uint lost, repeated, reordered;
};

/* Makes the device in both namespaces, down and without an address. */
const struct wire_counts *wire_start(const char *device, struct netns near, struct netns far,
                                     uint64_t seed);
