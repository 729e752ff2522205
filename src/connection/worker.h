/* The loops that move bytes, and what their connections share. */
#pragma once

#include "connection/blocklist.h"
#include "connection/gate.h"
#include "connection/pump.h"
#include "loop/group.h"

LIST_HEAD(connection_list, connection);

/* Only its own thread touches a worker, apart from `load` and the counters. */
struct worker {
    struct loop *loop;
    struct workers *workers;
    size_t index;

    /* Its connections, with those on their way to it. Whoever picks the worker adds to this. */
    _Alignas(CACHE_LINE) _Atomic size_t load;

    _Alignas(CACHE_LINE) struct pump pump;
    struct stock stock;
    struct connection_list connections; /* the newest first */
    struct connection_list closed;
    struct task free_closed;
    LIST_HEAD(, sweep) sweeps;
    nanos quiet_period; /* set once the daemon is stopping */
};

struct workers {
    struct group *group;
    struct worker *each;
    size_t count;
    struct blocklist blocklist;
    struct sink *_Atomic access_log; /* NULL while it is off */

    _Alignas(CACHE_LINE) struct gate gate;
    _Atomic uint64_t last_id;
};

/*
 * Shows every connection to `visit`, on its own worker and a few per turn, so that traffic hardly
 * waits. `visit` may close it. `done` then runs at home. Connections that open meanwhile may be
 * left out.
 */
struct sweep {
    void (*visit)(struct sweep *sweep, struct connection *connection);
    void (*done)(struct sweep *sweep);

    struct tour tour;
    struct workers *workers;
    struct connection *next;
    bool is_under_way;
    LIST_ENTRY(sweep) link;
};

/* They last as long as the process. Returns 0 or -errno. */
int workers_init(struct workers *workers, size_t count, size_t pipes_each, struct loop *home);

/* The worker with the fewest connections; `preferred`, which may be NULL, wins a tie. */
struct worker *workers_choose(struct workers *workers, struct worker *preferred);

/* Any thread. The sum over all workers. */
uint64_t workers_count(const struct workers *workers, enum pump_counter id);

void workers_sweep(struct workers *workers, struct sweep *sweep, struct loop *home);

static inline nanos worker_now(const struct worker *worker) {
    return loop_now(worker->loop);
}

/* Any thread. Counts a connection against the worker and the listener's lease. */
void worker_take_on(struct worker *worker, const struct listener *listener);

/* Any thread. Undoes that, and leaves the gate. */
void worker_give_back(struct worker *worker, const struct listener *listener);

void worker_add(struct worker *worker, struct connection *connection);

/* Frees the connection at the end of the turn. */
void worker_remove(struct worker *worker, struct connection *connection);
