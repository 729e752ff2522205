/* A listener's settings in the form that its connections use. Immutable once it is published. */
#pragma once

#include "connection/account.h"
#include "pool/pool.h"

/* Keeps a snapshot of the settings alive. When the last holder lets go, `ended` runs at home. */
struct lease {
    _Atomic size_t holders;
    struct loop *home;
    struct task ended;
};

struct listener {
    const struct listener_config *config;
    struct lease *lease;
    struct account *account;
    uint32_t stages;        /* a bit for each handler in its pipeline */
    struct cidr_set *allow; /* each is NULL if unset */
    struct cidr_set *deny;
    struct cidr_set *proxies;
    struct pool *to;
    struct route *routes; /* an array, and the head of a table by name */
    UT_hash_handle hh;    /* in its snapshot, by name */
};

struct route {
    struct pool *pool;
    UT_hash_handle hh;
};

static inline void lease_hold(struct lease *lease) {
    lease->holders++;
}

static inline void lease_release(struct lease *lease) {
    if (--lease->holders == 0)
        loop_post(lease->home, &lease->ended);
}

/* Builds the tables, which any thread may do. Returns 0 or -ENOMEM; clear it either way. */
int listener_init(struct listener *listener, const struct listener_config *config,
                  struct lease *lease);
void listener_clear(struct listener *listener);

/* Points the listener at its pools, which must exist. */
void listener_link(struct listener *listener, const struct pools *pools);

/* The exact name, then the longest wildcard, then "*". NULL if none matches. */
struct pool *listener_route(const struct listener *listener, const char *server_name);
