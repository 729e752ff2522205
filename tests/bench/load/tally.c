#include "tally.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void tally_begin(Tally *tally) {
    tally->began = clock_now();
    tally->exchanges = 0;
    tally->bytes = 0;
    tally->latency_count = 0;
}

void tally_add_latency(Tally *tally, nanos latency) {
    if (tally->latency_count == tally->latency_capacity) {
        tally->latency_capacity = 2 * tally->latency_capacity + 65536;
        tally->latencies = reallocarray(tally->latencies, tally->latency_capacity, sizeof(nanos));
        if (!tally->latencies)
            err(1, "reallocarray");
    }
    tally->latencies[tally->latency_count++] = latency;
}

static int compare_nanos(const void *left, const void *right) {
    const nanos a = *(const nanos *)left, b = *(const nanos *)right;
    return (a > b) - (a < b);
}

/* By nearest rank, of sorted latencies. */
static double percentile(const Tally *tally, size_t percent) {
    return clock_seconds(tally->latencies[(tally->latency_count * percent + 99) / 100 - 1]);
}

void tally_print(Tally *tally) {
    printf("{\"seconds\":%.9f,\"exchanges\":%" PRIu64 ",\"bytes\":%" PRIu64,
           clock_seconds(clock_now() - tally->began), tally->exchanges, tally->bytes);
    if (tally->latency_count > 0) {
        qsort(tally->latencies, tally->latency_count, sizeof(nanos), compare_nanos);
        printf(",\"p50\":%.9f,\"p99\":%.9f,\"slowest\":%.9f", percentile(tally, 50),
               percentile(tally, 99), percentile(tally, 100));
    }
    puts("}");
    fflush(stdout);
}
