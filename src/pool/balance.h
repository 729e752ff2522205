/*
 * Chooses a server for each client. All workers share one view of a pool, under its lock, so
 * weights and limits hold exactly; the lock is taken per connection, never per byte.
 */
#pragma once

#include "pool/pool.h"
#include "pool/source_address.h"

/* How long an unchecked server is passed over after a failed connect. */
#define BACK_OFF_TIME (2 * SECOND)

/* One client's request for a server. It lasts across that client's retries. */
struct server_request {
    struct pool *pool;
    struct ip client;
    const struct peer *client_peer; /* for `source` */
    struct loop *loop;
    struct task answered; /* posted to `loop` when a wait is over; `server` is NULL if in vain */

    /* Filled in by a grant. */
    struct server *server;
    unsigned retries;
    enum send_proxy send_proxy;
    struct source_choice source;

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

/* Ends a wait, from the request's loop. A grant that came meanwhile stands. */
void balance_withdraw(struct server_request *request);

/* Any thread. */
void balance_release(struct server *server, nanos now);

/* Any thread. Notes that the request has tried the server. */
void balance_rule_out(struct server_request *request, struct server *server);

/* Any thread. Releases a server that could not be reached, and rules it out. */
void balance_fail(struct server_request *request, struct server *server, bool is_servers_fault,
                  nanos now);

/* Any thread. Ends a request that does not wait. A server that it was granted still counts it. */
void balance_finish(struct server_request *request);

/* For an upgrade: counts a connection that has this server already. */
void balance_restore_grant(struct server *server, struct server_request *request_or_null);

/* The rest need the pool's lock held. */

/* Takes account of a change to the server, and serves the clients that can go on now. */
void balance_update(struct server *server, nanos now);

/* The same for many servers: take each off, change it, put it back, then serve. */
void balance_unlist(struct server *server);
void balance_list(struct server *server, size_t position, size_t count);
void balance_serve(struct pool *pool, nanos now);
