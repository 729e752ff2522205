/*
 * Moves the bytes of all of a worker's connections, as its loop's I/O step. A flow with work to do
 * queues in one of two lanes, by the size of its recent reads:
 *
 *   small  All are served every turn: one batch of reads into the worker's arena, then one batch
 *          of writes. Only a tail that a socket did not take is copied out.
 *   bulk   Served in rotation, through a pipe with splice(), until the turn's bytes are spent.
 *
 * A flow reads nothing while its target is full, or has unsent bytes.
 */
#pragma once

#include "connection/connection.h"
#include "net/batch.h"

TAILQ_HEAD(flow_list, flow);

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
    struct stock *stock;
    struct batch batch;
    char *arena;
    struct flow_list lanes[2];
    size_t queued[2];
    nanos chatter_at; /* when a connection without any bulk last sent something */
    unsigned reads_per_turn;
    bool may_splice;
    counter counts[PUMP_COUNTERS];
};

/* Returns 0 or -ENOMEM. */
int pump_init(struct pump *pump, struct loop *loop, struct stock *stock);

/* On the pump's own thread. */
void pump_tune(struct pump *pump, const struct tuning_config *tuning);

/* Queues those of the connection's flows that can move. */
void pump_wake(struct connection *connection);
void pump_forget(struct connection *connection);

/* When the bandwidth limit lets a flow go on, or NEVER; call pump_unthrottle() then. */
nanos pump_deadline(const struct connection *connection);
void pump_unthrottle(struct connection *connection);
