/* The loops that move bytes, and what their connections share. */
#pragma once

#include <pthread.h>

#include "connection/blocklist.h"
#include "connection/connection.h"
#include "connection/connection_limit.h"
#include "connection/handshake_queue.h"
#include "connection/rebalance.h"
#include "connection/sampler.h"
#include "connection/trace_event.h"
#include "loop/group.h"
#include "pool/server.h"

LIST_HEAD(connection_list, connection);

/* Only its own thread touches a worker, apart from `load`, its arrivals and the counters. */
struct worker {
    struct loop *loop;
    struct workers *workers;
    size_t index;

    /* Its connections, with those on their way to it. Whoever picks the worker adds to this. */
    _Alignas(CACHE_LINE) _Atomic size_t load;
    struct connection_list arrivals; /* from other workers, under `move_lock` */
    struct task take_arrivals;

    _Alignas(CACHE_LINE) struct pump pump;
    struct buffer_pool buffers;
    struct handshake_queue handshakes[2]; /* by side, so that neither can starve the other */
    struct connection_list connections;   /* the newest first */
    struct connection_list closed;
    struct task free_closed;
    LIST_HEAD(, connection_visit) visits;
    nanos quiet_period; /* set once the daemon is stopping */
    struct sampler sampler;
    struct rebalancer rebalancer;
};

struct workers {
    struct group *group;
    struct worker *each;
    size_t count;
    struct blocklist blocklist;
    struct offload *offload;
    struct sink *_Atomic access_log; /* NULL while it is off */
    pump_report *report;
    trace_listener *_Atomic tracer; /* NULL while no trace is under way */

    pthread_mutex_t move_lock;
    size_t move_holds;
    counter moves; /* written under the lock */

    _Alignas(CACHE_LINE) struct connection_limit limit;
    _Atomic uint64_t last_id;
};

/*
 * Runs `each` for every connection, on its own worker and a few per turn, so that traffic hardly
 * waits. It may close the connection. `done` then runs on the loop that asked. Connections that
 * open meanwhile may be left out. None moves to another worker until the visit is over.
 */
struct connection_visit {
    void (*each)(struct connection_visit *visit, struct connection *connection);
    void (*done)(struct connection_visit *visit);
    /* Optional. It runs on each worker, before that one's connections. */
    void (*each_worker)(struct connection_visit *visit, struct worker *worker);
    size_t per_turn; /* optional, for an `each` that is quick */

    struct loop_visit loops;
    struct workers *workers;
    struct connection *next;
    bool is_under_way;
    LIST_ENTRY(connection_visit) link;
};

/* A worker for each loop of the group. They last as long as the process. */
int workers_init(struct workers *workers, struct group *group, size_t pipes_each,
                 pump_report *report);

/*
 * The worker with the fewest connections, counting the `unsent` that the caller has for each. The
 * caller's `own` worker, which may be NULL, is chosen unless it is clearly busier than that.
 */
struct worker *workers_choose(struct workers *workers, struct worker *own, const size_t *unsent);

/* Any thread. The sum over all workers. */
uint64_t workers_count(const struct workers *workers, enum pump_counter id);

void workers_for_each_connection(struct workers *workers, struct connection_visit *visit,
                                 struct loop *caller);

static inline nanos worker_now(const struct worker *worker) {
    return loop_now(worker->loop);
}

/* This worker's counters for the connection's server, which it must have. */
static inline struct worker_traffic *connection_traffic(const struct connection *connection) {
    return &connection->server->traffic[connection->worker->index];
}

/* Any thread. Counts connections against the worker, and takes a listener reference for each. */
void worker_assign(struct worker *worker, struct listener *listener, size_t count);

/* Any thread. Takes it off the worker's count and the connection limit. */
void worker_unassign(struct worker *worker);

void worker_add(struct worker *worker, struct connection *connection);

/* Frees the connection at the end of the turn. */
void worker_remove(struct worker *worker, struct connection *connection);

/* On the worker's own thread. */
void worker_tune(struct worker *worker, const struct tuning_config *tuning);

/* Like group_park() and group_unpark(), but no connection is left between two workers. */
void workers_park(struct workers *workers);
void workers_unpark(struct workers *workers);

/*
 * In worker_move.c. On the connections' own worker, once it has handled the turn's events. It
 * leaves those that cannot move now, and returns how many it moved.
 */
size_t worker_move_connections(struct worker *to, struct connection *const *connections,
                               size_t count);
void worker_take_arrivals(struct task *task);

/* Any thread. A task that is posted to a worker between these two finds no move under way. */
void workers_hold_moves(struct workers *workers);
void workers_allow_moves(struct workers *workers);

/* In worker_state.c. The workers must be parked. */
void workers_save(const struct workers *workers, struct state_writer *writer);

/*
 * With `keeps_loops`, the workers have their saved loops, where each connection is registered
 * already. No byte moves, and no saved descriptor changes. After a failure the process must exit or
 * exec.
 */
int workers_restore(struct workers *workers, bool keeps_loops, const struct pools *pools,
                    const struct state_reader *reader);
