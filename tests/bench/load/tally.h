/* What the client counts during one run. */
#pragma once

#include "base/clock.h"

#include <stddef.h>

typedef struct {
    nanos began;
    uint64_t exchanges;
    uint64_t bytes; /* both directions */
    nanos *latencies;
    size_t latency_count;
    size_t latency_capacity;
} Tally;

void tally_begin(Tally *tally);
void tally_add_latency(Tally *tally, nanos latency);

/* Prints the run as one line of JSON, with times in seconds. */
void tally_print(Tally *tally);
