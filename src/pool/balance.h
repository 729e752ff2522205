/*
 * Chooses a server for each client. All workers share one view of a pool, under its lock, so
 * weights and limits hold exactly; the lock is taken per connection, never per byte.
 */
#pragma once

#include "pool/pool.h"
#include "pool/source_address.h"

/* One client's request for a server. It lasts across that client's retries. */
struct server_request {
    struct pool *pool;
    struct ip client;
    const struct peer *client_peer; /* for `source` */
    struct loop *loop;
    bool waits_for_any;   /* also while no server is up */
    struct task answered; /* posted to `loop` when a wait is over; `server` is NULL if in vain */

    /* Filled in by a grant. */
    struct server *server;
    unsigned retries;
    enum send_proxy send_proxy;
    struct source_choice source;
    bool is_trial;     /* the server is failing, and balance_succeed() says if that is over */
    bool is_exclusive; /* the pool fails over */
    bool has_tls;
    bool is_postgres; /* by its check */

    struct server *tried[CONFIG_MAX_RETRIES + 1]; /* kept alive until balance_finish() */
    unsigned tried_count;
    bool waiting;
    TAILQ_ENTRY(server_request) link;
};

enum answer {
    ANSWER_GRANTED,
    ANSWER_WAIT, /* the request is queued, first come first served */
    ANSWER_NONE,
};

/* Any thread. A granted server counts the client until balance_release() or balance_fail(). */
enum answer balance_acquire(struct server_request *request, nanos now);

/* Any thread. Whether a failover pool has no server to give, and when its last switchover ends. */
bool balance_is_in_gap(struct pool *pool, nanos *switchover_ends);

/* Any thread. How many clients wait for a server. */
size_t balance_queue_length(struct pool *pool);

/* Ends a wait, from the request's loop. A grant that came meanwhile stands. */
void balance_withdraw(struct server_request *request);

/* Any thread. */
void balance_release(struct server *server, nanos now);

/* Any thread. Notes that the request has tried the server. */
void balance_rule_out(struct server_request *request, struct server *server);

/*
 * Any thread. Releases a server that could not be reached. Returns whether that used up one of the
 * request's tries: in a failover pool it waits for the verdict of a check instead.
 */
bool balance_fail(struct server_request *request, struct server *server, bool is_servers_fault,
                  nanos now);

/* Any thread. The server was reached. */
void balance_succeed(struct server_request *request, struct server *server, nanos now);

/* Any thread. Forgets whom a request has tried. It must not be waiting. */
void balance_finish(struct server_request *request);

/* For an upgrade: counts a connection that has this server already. */
void balance_restore_grant(struct server *server, struct server_request *request_or_null);

/* These two are for the main loop, with the pool's lock held. */

/* Takes account of a change to the server, and serves the clients that can go on now. */
void balance_update(struct server *server, nanos now);

/* The same after a change of members. */
void balance_settle(struct pool *pool, nanos now);
