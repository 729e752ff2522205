/*
 * The accepting side of a loop. It takes clients from every listener and hands each to the worker
 * with the fewest connections, a batch per wake-up. With `boss: 0` each worker's loop has one,
 * which keeps most clients for that worker. Only that loop's thread touches it, up to `resume`.
 */
#pragma once

#include "connection/worker.h"
#include "listen/binding.h"
#include "net/acceptor.h"

/* One listener's binding, as one loop accepts from it. */
struct boss_acceptor {
    struct acceptor acceptor;
    const struct binding *binding;
    struct boss *boss;
};

struct boss {
    _Alignas(CACHE_LINE) struct loop *loop;
    struct workers *workers;
    struct worker *own;        /* the worker on the same loop, if any */
    struct handoff **handoffs; /* the batch being filled, for each worker */
    size_t *unsent;            /* the clients in each of those */
    struct handoff *spares;
    struct boss_acceptor *acceptors;
    size_t acceptor_count;
    size_t last_served;
    unsigned accepts_per_turn;
    bool is_paused;
    nanos accepted_at;
    struct task yield;

    _Alignas(CACHE_LINE) struct task resume; /* any thread posts it when there is room again */
    struct handoff *_Atomic returned;        /* batches that the workers have emptied */
    _Atomic size_t handoff_count;            /* of all its batches, wherever they are */
};

int boss_init(struct boss *boss, struct loop *loop, struct workers *workers, struct worker *own);

/*
 * Moves over to new bindings, or to none if that is NULL. `acceptors` has room for one each.
 * Clients that wait at a socket which is about to close are taken first.
 */
void boss_switch(struct boss *boss, const struct bindings *bindings,
                 struct boss_acceptor *acceptors);

void boss_set_paused(struct boss *boss, bool paused);
