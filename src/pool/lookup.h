/* Keeps one server name resolved, off the loops. It belongs to a pool and the main loop. */
#pragma once

#include "net/resolve.h"
#include "pool/pool.h"

struct lookup {
    struct pool *pool;
    UT_hash_handle hh;
    struct endpoint host;
    char label[ENDPOINT_TEXT_MAX];
    struct address_list answer; /* the last good one */
    const char *error;          /* of the last attempt */
    bool asked;                 /* an attempt has ended */
    bool drained;
    bool listed;
    bool in_use; /* for pool_collect() */
    struct timer timer;
    struct question *question;
};

/* Returns NULL when out of memory. */
struct lookup *lookup_new(struct pool *pool, const struct endpoint *host);
void lookup_free(struct lookup *lookup);

/* Makes sure that the next attempt comes no later than the pool's settings ask. */
void lookup_schedule(struct lookup *lookup);
