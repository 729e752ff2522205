/*
 * Pools of servers. A pool is known by its name and a server by its address, and both outlive
 * reloads, so health, counts and drain marks carry on. What a reload or a new answer for a name
 * replaces is the pool's roster, in two steps: pool_stage() may fail, pool_commit() cannot.
 *
 * The main loop owns all of this. Workers use only balance.h and server.h, under the pool's lock.
 */
#pragma once

#include <openssl/types.h>
#include <pthread.h>

#include "base/hash.h"
#include "config/shared.h"
#include "loop/blocking.h"
#include "pool/server.h"

/* What a pool takes from a configuration. A roster holds a reference to `owner` and to `tls`. */
struct pool_settings {
    const struct pool_config *config;
    struct shared_config *owner;
    SSL_CTX *tls; /* for checks over TLS */
};

/* One address of one entry in `servers`. */
struct member {
    struct server *server;
    const struct server_config *config;
    struct lookup *lookup; /* NULL if the entry is an address */
    bool looping;          /* it leads back to this pool */
};

struct roster {
    struct pool_settings settings;
    uint32_t *hash_winners; /* a cache for source_hash */
    size_t count;
    struct member members[];
};

struct pools {
    struct loop *loop;
    struct blocking *resolver;
    struct pool *by_name;
    uint64_t generation; /* of the configuration in force */
    uint32_t last_server_id;
    uint64_t last_search_mark;
    bool running; /* checks and look-ups happen only once this is set */

    /* Sets `looping` on the members of a roster that a new answer has led to. */
    void (*find_loops)(struct pools *pools, struct pool *pool);
    /* A server went down in a pool that ends such a server's connections. */
    void (*server_lost)(struct pools *pools);
};

TAILQ_HEAD(ticket_list, ticket);
TAILQ_HEAD(server_list, server);

struct pool {
    struct pools *pools;
    UT_hash_handle hh;
    size_t users; /* snapshots */
    struct roster *staged;
    struct server *servers; /* by address, with removed ones that still have connections */
    struct lookup *lookups; /* by name */
    struct task collect;
    struct timer refresh;
    _Atomic uint64_t generation; /* of the newest configuration that has it; any thread reads it */
    uint64_t search_mark;        /* the last search for loops that passed here */

    /* The main loop changes the rest only under the lock. */
    pthread_mutex_t lock;
    struct roster *roster;
    struct heap ready;          /* servers other than backups that can take a client, best first */
    size_t busy_count;          /* those that are full, or wait for their first result */
    struct server_list resting; /* servers that are passed over, the earliest first */
    struct ticket_list waiting;
    int64_t schedule_time; /* see balance.c */
    uint32_t grants;

    char name[];
};

/* Finds or makes the pool, and counts the caller as a user. Returns NULL when out of memory. */
struct pool *pools_get(struct pools *pools, const char *name);
struct pool *pools_find(const struct pools *pools, const char *name);

/* Starts checks and look-ups, now and for whatever is committed later. */
void pools_start(struct pools *pools);

/* The last user frees the pool; no connection may be left by then. */
void pool_put(struct pool *pool);

/*
 * Prepares a roster, which only pool_roster() shows. Returns 0 or -ENOMEM. Commit or discard it
 * before going back to the loop.
 */
int pool_stage(struct pool *pool, const struct pool_settings *settings);
void pool_commit(struct pool *pool);
void pool_discard(struct pool *pool);

/* The staged roster if there is one, else the present one. */
struct roster *pool_roster(const struct pool *pool);

/* Rebuilds the roster from the latest answers. Returns 0 or -ENOMEM. */
int pool_refresh(struct pool *pool);

/* The same in a moment, once for all the answers that come in meanwhile. */
void pool_refresh_soon(struct pool *pool);

/* Whether only older configurations have the pool, which lasts for their connections. */
static inline bool pool_is_removed(const struct pool *pool) {
    return pool->generation != pool->pools->generation;
}

/* Finds or makes a server. `address` is NULL for a name without an answer. NULL: out of memory. */
struct server *pool_get_server(struct pool *pool, const char *label, const struct address *address);

/* The name's look-up, found or made. Returns NULL when out of memory. */
struct lookup *pool_get_lookup(struct pool *pool, const struct endpoint *host);

/* Frees the servers and look-ups that are off the roster and unused. */
void pool_collect(struct pool *pool);
