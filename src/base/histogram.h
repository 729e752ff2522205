/* Durations counted by size: the buckets, one for all that is longer, and the sum in microseconds.
 */
#pragma once

#include "base/clock.h"
#include "base/counter.h"

#define HISTOGRAM_BUCKETS 12
#define HISTOGRAM_VALUES (HISTOGRAM_BUCKETS + 2)

static inline void histogram_observe(counter values[static HISTOGRAM_VALUES],
                                     const nanos bounds[static HISTOGRAM_BUCKETS], nanos duration) {
    unsigned bucket = 0;
    while (bucket < HISTOGRAM_BUCKETS && duration > bounds[bucket])
        bucket++;
    counter_add(&values[bucket], 1);
    counter_add(&values[HISTOGRAM_BUCKETS + 1], (uint64_t)(duration / MICROSECOND));
}

static inline uint64_t histogram_count(const uint64_t values[static HISTOGRAM_VALUES]) {
    uint64_t count = 0;
    for (unsigned bucket = 0; bucket <= HISTOGRAM_BUCKETS; bucket++)
        count += values[bucket];
    return count;
}
