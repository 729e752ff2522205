/*
 * Chooses a server for each client. All workers share one view of a pool, under its lock, so
 * weights and limits hold exactly; the lock is taken per connection, never per byte.
 */
#pragma once

#include "pool/pool.h"

/* How long an unchecked server is passed over after a failed connect. */
#define REST_TIME (2 * SECOND)

/* One client's request for a server. It lasts across that client's retries. */
struct ticket {
    struct pool *pool;
    struct ip client;
    struct loop *loop;
    struct task answered; /* posted to `loop` when a wait is over; `server` is NULL if in vain */

    /* Filled in by a grant. */
    struct server *server;
    unsigned retries;
    enum send_proxy send_proxy;
    struct peer source;

    uint32_t tried[CONFIG_MAX_RETRIES + 1];
    unsigned tried_count;
    bool waiting;
    TAILQ_ENTRY(ticket) link;
};

enum answer {
    ANSWER_GRANTED,
    ANSWER_WAIT, /* the ticket is queued, first come first served */
    ANSWER_NONE,
};

/* Any thread. A granted server counts the client until balance_release() or balance_fail(). */
enum answer balance_acquire(struct ticket *ticket, nanos now);

/* Ends a wait, from the ticket's loop. A grant that came meanwhile stands. */
void balance_withdraw(struct ticket *ticket);

/* Any thread. */
void balance_release(struct server *server, nanos now);

/* Any thread. Releases a server that could not be reached, and rules it out for the ticket. */
void balance_fail(struct ticket *ticket, struct server *server, bool is_servers_fault, nanos now);

/* Counts a connection that already has its server. `ticket` may be NULL. */
void balance_adopt(struct server *server, struct ticket *ticket);

/* The rest need the pool's lock held. */

/* Takes account of a change to the server, and serves the clients that can go on now. */
void balance_review(struct server *server, nanos now);

/* The same for many servers: take each off, change it, put it back, then serve. */
void balance_unlist(struct server *server);
void balance_list(struct server *server, size_t position, size_t count);
void balance_serve(struct pool *pool, nanos now);
