/*
 * Moves bytes between the sockets of one loop, as its I/O step, and reports what moved. A flow with
 * work to do queues in one of two lanes, by the size of its recent reads:
 *
 *   small  All are served every turn: one batch of reads into the pump's arena, then one batch
 *          of writes. Only a tail that a socket did not take is copied out.
 *   bulk   Served in rotation, through a pipe with splice(), until the turn's bytes are spent.
 *
 * A flow reads nothing while its target is full, or has output.
 */
#pragma once

#include "config/config.h"
#include "net/channel.h"

#define FLOW_UNLIMITED UINT32_MAX

enum side {
    CLIENT,
    SERVER,
};

/* One direction: the bytes read from one side, on their way to a side. */
struct flow {
    TAILQ_ENTRY(flow) link;
    uint32_t allowance;   /* the most that one read may take; its owner sets it */
    unsigned recent : 24; /* the size of its recent reads */
    unsigned source : 1;  /* enum side */
    unsigned target : 1;  /* the same as `source` for an echo */
    unsigned lane : 1;
    unsigned queued : 1;
    unsigned is_throttled : 1; /* it has bytes and no allowance; its owner sets this too */
};

/* Two sockets, and the flow from each. */
struct duplex {
    struct channel channels[2];
    struct flow flows[2];
};

/* What one flow did when it was served, in bytes of the stream. */
struct pump_result {
    struct flow *flow;
    size_t read;
    size_t written;
    int error; /* bytes were lost: -ENOMEM, or -EPROTO from the transport of `failed` */
    const struct channel *failed;
};

/* A flow that was reported is served again only after pump_wake(). */
typedef void pump_report(const struct pump_result *results, size_t count);

/* Which paths carried the traffic. */
enum pump_counter {
    PUMP_BATCHED_CALLS,
    PUMP_PLAIN_CALLS,
    PUMP_COPIED_BYTES,
    PUMP_SPLICED_BYTES,
    PUMP_COUNTERS,
};

extern const char *const pump_counter_names[PUMP_COUNTERS];

struct pump {
    struct io_step step;
    struct loop *loop;
    struct buffer_pool *buffers;
    pump_report *report;
    struct batch batch;
    char *arena;
    char *room; /* for what transports make of one batch; NULL until one needs it */
    TAILQ_HEAD(, flow) lanes[2];
    size_t queued[2];
    nanos small_traffic_at; /* when a duplex without any bulk last sent something */
    unsigned reads_per_turn;
    bool may_splice;
    counter counts[PUMP_COUNTERS];
};

static inline struct duplex *flow_duplex(struct flow *flow) {
    return container_of(flow - flow->source, struct duplex, flows[0]);
}

int pump_init(struct pump *pump, struct buffer_pool *buffers, pump_report *report_to);

/* On the pump's own thread. */
void pump_tune(struct pump *pump, const struct tuning_config *tuning);

/* Queues those of its flows that can move. */
void pump_wake(struct pump *pump, struct duplex *duplex);
void pump_forget(struct pump *pump, struct duplex *duplex);
