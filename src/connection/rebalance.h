/*
 * Decides when a busy worker gives connections to an idle one, and which.
 *
 * Each worker measures the share of each interval that it spends working. While that is high and
 * another worker's is half of it or less, it adds up the work that each connection causes. If the
 * gap lasts, it moves those that narrow it. Traffic drives all this, so an idle worker never wakes.
 */
#pragma once

#include "connection/connection.h"

/* How many connections a worker keeps track of, and so the most that it moves at once. */
#define REBALANCE_CANDIDATES 256

struct candidate {
    struct connection *connection; /* NULL in an empty slot */
    uint64_t work;
};

/* Part of a worker. Other workers use its atomic members. */
struct rebalancer {
    nanos interval; /* 0 is off */
    nanos interval_started;
    nanos busy_before; /* the loop's total at that time */
    struct task end_interval;
    unsigned uneven_intervals; /* in a row; work is added up while there are any */
    uint64_t total_work;
    struct candidate candidates[REBALANCE_CANDIDATES]; /* by id; the first to come keeps a slot */

    _Alignas(CACHE_LINE) _Atomic unsigned busy_permille; /* in its last interval */
    _Atomic nanos measured_at;
    _Atomic nanos backoff;
    _Atomic nanos backoff_until; /* it neither gives nor takes connections before this */
};

/* Takes note of what the worker's pump has done. Connections move at the end of a turn. */
void rebalancer_observe(struct rebalancer *rebalancer, const struct pump_result *results,
                        size_t count);

/* For a connection that leaves the worker. */
void rebalancer_forget(struct rebalancer *rebalancer, const struct connection *connection);

/* Finds the candidates whose move would even it out with a less busy worker. Returns how many. */
size_t rebalancer_choose(const struct rebalancer *rebalancer, unsigned other_busy,
                         struct connection *chosen[static REBALANCE_CANDIDATES]);
