/*
 * A worker's record of the last seconds, for `why`: samples of how its connections' two legs do,
 * and how late the worker runs. Traffic drives it, so an idle worker never wakes, and the system
 * calls that it makes in a second are bounded whatever the traffic.
 */
#pragma once

#include "connection/connection.h"
#include "net/tcp_path.h"

#define SAMPLE_WINDOW (3 * SECOND)

/* A shorter wait for a server is no trouble. */
#define QUEUE_TIME_MIN (10 * MILLISECOND)

#define SAMPLER_SLOT_BITS 7
#define SAMPLER_TICKS 32

struct leg_sample {
    uint32_t segments; /* these four since the last sample */
    uint32_t retransmissions;
    uint32_t received;
    uint32_t out_of_order;
    nanos round_trip; /* 0 if it was not measured */
    nanos ack_time;
    bool is_stalled; /* the peer reads slowly, or not at all */
    bool is_timing_out;
};

/* It outlasts its connection, so it points to nothing. */
struct sample {
    nanos at;
    uint64_t id;
    uint64_t listener; /* by sample_listener_key() */
    uintptr_t pool;    /* only if it has waited for a server or got none */
    uint32_t server;   /* its id, or 0 */
    struct peer client;
    bool is_new; /* its round trips are those of a recent handshake */
    bool was_refused;
    nanos queued;
    struct leg_sample legs[2];
};

/* Follows one connection at a time, among those whose ids lead to it. */
struct sampler_slot {
    uint64_t id;
    nanos looked_at;
    bool is_served; /* the connection has had a sample, so another may take the slot */
    struct tcp_totals legs[2];
};

/* What a worker did in some time. */
struct worker_load {
    nanos late; /* its timer, in all */
    nanos latest;
    unsigned ticks;
    nanos cpu;
    uint64_t bytes;
};

struct sampler {
    struct timer tick;
    nanos tick_at;          /* 0 while the timer is not set */
    unsigned waits_sampled; /* since the last tick */
    nanos cpu;              /* these two are the totals at the last tick */
    uint64_t bytes;
    size_t tick_count;
    struct {
        nanos at;
        struct worker_load load;
    } ticks[SAMPLER_TICKS];

    struct sampler_slot slots[1 << SAMPLER_SLOT_BITS];
    struct sample *samples; /* a ring; NULL until there is one */
    size_t sample_count;
};

uint64_t sample_listener_key(const char *name);

/* A sample of the connection that says only which it is. */
struct sample sample_of(const struct connection *connection);

/* Returns whether that side is a TCP socket that could be read. */
bool connection_read_path(const struct connection *connection, enum side side,
                          struct tcp_path *path);

/* The rest is for the worker's own thread. */
void sampler_observe(struct sampler *sampler, const struct pump_result *results, size_t count);
void sampler_note_queued(const struct connection *connection, nanos time);
void sampler_note_close(const struct connection *connection, enum counter_id reason);

/* Calls `take` for each sample of the last SAMPLE_WINDOW, and returns the load in that time. */
struct worker_load sampler_read(const struct sampler *sampler, nanos now,
                                void (*take)(void *context, const struct sample *sample),
                                void *context);
