/*
 * Pools of servers. A pool is known by its name and a server by its address, and both outlive
 * reloads, so health, counts and drain marks carry on. A reload replaces the pool's server set, in
 * two steps: pool_stage() may fail, pool_commit() cannot. A new answer for a name replaces only the
 * members that the name gives.
 *
 * The main loop owns all of this. Workers use only balance.h and server.h, under the pool's lock.
 */
#pragma once

#include <pthread.h>

#include "pool/server_set.h"

struct pools;

TAILQ_HEAD(request_list, server_request);
TAILQ_HEAD(server_list, server);

/* What pools need from their owner. */
struct pool_hooks {
    /* Sets `looping` on the members that a new answer gives. */
    void (*find_loops)(struct pool *pool, struct member_list *members);
    /* There is a server whose connections may not stay: see server_outcome(). */
    void (*server_lost)(struct pools *pools);
    /* How many descriptors health checks may have open now. */
    size_t (*probe_limit)(struct pools *pools);
    /* `checked_count` has changed with a new answer. */
    void (*resized)(struct pools *pools);
};

struct pools {
    struct loop *loop;
    struct blocking *resolver;
    struct name_sources *name_sources; /* see lookup.c */
    const struct pool_hooks *hooks;
    struct pool *by_name;
    size_t worker_count; /* set before there is any server */
    uint32_t last_server_id;
    uint64_t last_search_mark;
    bool running; /* checks and look-ups happen only once this is set */

    size_t checked_count; /* of members, in all pools with health checks */
    size_t probe_count;
    struct server_list checks_due;
    struct task start_checks;
};

struct pool_name {
    SLIST_ENTRY(pool_name) link;
    char text[];
};

struct pool {
    struct pools *pools;
    UT_hash_handle hh;
    size_t users;     /* snapshots and listeners */
    bool is_removed;  /* from the configuration; it lasts for its connections */
    bool is_restored; /* by an upgrade, and the new file is yet to come */
    struct server_set *staged;
    struct server *servers; /* by address, with removed ones that still have connections */
    struct host_name *host_names;
    struct server_list unlisted; /* those that are out of the set */
    size_t listed_count;
    struct timer election; /* ends the wait for a name that may give the active server */
    struct task collect;
    struct task review;   /* a server may have taken over from others */
    struct task recheck;  /* there are new suspects */
    uint64_t search_mark; /* the last search for proxy loops that passed here */

    /* The main loop changes the rest only under the lock. */
    pthread_mutex_t lock;
    struct server_set *set;
    struct server_list listed; /* the one whose share changed last comes first */
    uint64_t share_serial;
    struct server *active; /* in a failover pool; NULL while none is up */
    nanos switchover_ends;
    struct heap ready;    /* servers other than backups that can take a client, best first */
    size_t busy_count;    /* those that are full, or wait for their first result */
    size_t serving_count; /* those that are known to work, full or not */
    size_t up_count;      /* all that are up and not drained */
    size_t connection_count;
    size_t resized_count;  /* of those, the ones to the active server under an earlier port range */
    bool is_changing;      /* members are being replaced */
    bool has_new_choices;  /* for the queue, which a change to one server has opened */
    struct heap back_offs; /* by their ends */
    struct server_list backing_off; /* the one that was tried longest ago comes first */
    struct server_list suspects;    /* whose checks have not been brought forward yet */
    struct request_list waiting;
    size_t waiting_count;
    size_t retries_waiting; /* requests in that queue that have tried a server */
    int64_t schedule_time;  /* see balance.c */
    uint32_t grants;

    _Atomic(const char *) name; /* any thread may read it, so each one lasts as long as the pool */
    SLIST_HEAD(, pool_name) names;
};

void pools_init(struct pools *pools, struct loop *loop, const struct pool_hooks *hooks);

/* Finds or makes the pool, and counts the caller as a user. Returns NULL when out of memory. */
struct pool *pools_get(struct pools *pools, const char *name);
struct pool *pools_find(const struct pools *pools, const char *name);

/* A listener from before a reload knows a renamed pool by such a name. */
struct pool *pools_find_by_former_name(const struct pools *pools, const char *name);

/* No pool may have that name. pool_discard() undoes it. */
int pool_rename(struct pool *pool, const char *name);

/* Returns the pool's own copy of a name that it has or had, or NULL when out of memory. */
const char *pool_keep_name(struct pool *pool, const char *name);

/* Starts checks and look-ups, now and for whatever is committed later. */
void pools_start(struct pools *pools);

/* After its last user, the pool keeps only servers with connections, and is freed with the last. */
void pool_put(struct pool *pool);

/*
 * Prepares a server set, which only pool_latest_set() shows. It takes its own reference.
 * Commit or discard it before going back to the loop.
 */
int pool_stage(struct pool *pool, struct config_part *settings);
void pool_commit(struct pool *pool);
void pool_discard(struct pool *pool);

/* The staged set if there is one, else the present one. */
struct server_set *pool_latest_set(const struct pool *pool);

/* Takes the name's latest answer. Returns 0, or -ENOMEM with nothing changed. */
int pool_follow_name(struct host_name *name);

/* Has the server's connections looked at, if they may not stay. */
void pool_review_connections(struct server *server);

static inline struct loop *pool_loop(const struct pool *pool) {
    return pool->pools->loop;
}

/* These two need the lock, except on the main loop. */
static inline const struct pool_config *pool_config(const struct pool *pool) {
    return pool->set->config;
}

static inline bool pool_fails_over(const struct pool *pool) {
    return pool_config(pool)->balance == BALANCE_FAILOVER;
}

/* In pool_state.c. Settings do not change while an upgrade runs, so they are saved before its
 * pause. */
void pools_save_settings(const struct pools *pools, struct state_writer *writer);
void pools_save_servers(const struct pools *pools, struct state_writer *writer);

/* The caller becomes a user of each. */
int pools_restore(struct pools *pools, struct state_reader *reader);
