/*
 * Everything that is counted per listener, declared once. `stats`, the metrics, the access log and
 * the upgrade state all go by these tables.
 */
#pragma once

#include "base/histogram.h"
#include "base/state.h"

enum counter_id {
    COUNT_ACCEPTED,
    COUNT_BYTES_IN,
    COUNT_BYTES_OUT,
    COUNT_RETRIES,
    COUNT_IDLE_EVENTS,
    COUNT_TLS_HANDSHAKES,
    COUNT_TLS_RESUMED,
    COUNT_SERVER_TLS_FAILURES,

    /* Every connection ends for exactly one of these reasons. */
    REJECTED_DENIED,
    REJECTED_BLOCKED,
    REJECTED_CONNECTIONS,
    REJECTED_PER_SOURCE,
    REJECTED_ACCEPT_RATE,
    CLOSED_FINISHED,
    CLOSED_CLIENT_RESET,
    CLOSED_SERVER_RESET,
    CLOSED_CONNECT_FAILED,
    CLOSED_NO_SERVER,
    CLOSED_IDLE,
    CLOSED_READ_IDLE,
    CLOSED_WRITE_IDLE,
    CLOSED_HALF_CLOSED,
    CLOSED_HANDSHAKE_TIMEOUT,
    CLOSED_BAD_PROXY_HEADER,
    CLOSED_UNTRUSTED_PROXY_HEADER,
    CLOSED_BAD_HELLO,
    CLOSED_NO_ROUTE,
    CLOSED_NOT_TLS,
    CLOSED_TLS_VERSION,
    CLOSED_TLS_CIPHER,
    CLOSED_TLS_ALPN,
    CLOSED_TLS_NO_CERTIFICATE,
    CLOSED_TLS_BAD_CERTIFICATE,
    CLOSED_TLS_ALERT,
    CLOSED_TLS_ABANDONED,
    CLOSED_TLS_OVERLOAD,
    CLOSED_TLS_INTERRUPTED,
    CLOSED_TLS_HANDSHAKE,
    CLOSED_TLS_ERROR,
    CLOSED_KILLED,
    CLOSED_DRAINED,
    CLOSED_SERVER_DOWN,
    CLOSED_SHUTDOWN,
    CLOSED_NO_RESOURCES,
    NAMED_COUNTERS,

    HISTOGRAM_CONNECT = NAMED_COUNTERS,
    HISTOGRAM_LIFETIME = HISTOGRAM_CONNECT + HISTOGRAM_VALUES,
    ALL_COUNTERS = HISTOGRAM_LIFETIME + HISTOGRAM_VALUES,
};

struct counter_info {
    const char *group; /* "rejected" or "closed" for a reason, else NULL */
    const char *name;
    const char *meaning;
    const char *metric; /* for a reason, the group's metric has it as a label instead */
};

struct histogram_info {
    const char *name;
    const char *meaning;
    enum counter_id first;
    nanos bounds[HISTOGRAM_BUCKETS];
};

enum histogram_id {
    CONNECT_TIMES,
    LIFETIMES,
    HISTOGRAM_COUNT,
};

extern const struct counter_info counter_table[NAMED_COUNTERS];
extern const struct histogram_info histogram_table[HISTOGRAM_COUNT];

/* One worker's counters for one listener, on cache lines of their own. */
struct worker_counters {
    _Alignas(CACHE_LINE) counter values[ALL_COUNTERS];
};

/* A sum of workers' counters. */
struct totals {
    uint64_t values[ALL_COUNTERS];
};

static inline void counters_add(struct worker_counters *counters, enum counter_id id,
                                uint64_t amount) {
    counter_add(&counters->values[id], amount);
}

void counters_observe(struct worker_counters *counters, enum histogram_id id, nanos duration);

void totals_add_counters(struct totals *totals, const struct worker_counters *counters);
void totals_add(struct totals *totals, const struct totals *more);
uint64_t totals_active(const struct totals *totals);

/* By name, so that a later release may add counters and drop them. */
void totals_save(const struct totals *totals, struct state_writer *writer, uint8_t tag);
struct totals totals_restore(struct state_record record, uint8_t tag);
