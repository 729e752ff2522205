/* A host name as a source of a pool's members, kept resolved off the loops. Main loop only. */
#pragma once

#include "net/resolve.h"
#include "pool/pool.h"

struct host_name {
    struct pool *pool;
    UT_hash_handle hh;
    struct endpoint host;
    char label[ENDPOINT_TEXT_MAX];
    struct address_list answer; /* the last good one */
    struct buffer error;        /* of the last look-up; empty if it worked */
    bool has_result;            /* a look-up has ended */
    bool drained;
    bool listed;
    bool in_use; /* for pool.c to collect the others */
    struct timer timer;
    struct lookup *lookup; /* the one under way */
};

/* Finds it in the pool, or adds it. Returns NULL when out of memory. */
struct host_name *host_name_get(struct pool *pool, const struct endpoint *host);
void host_name_free(struct host_name *name);

/* Adds a member like `member` for each address, or one without an address while it has none. */
int host_name_add_members(struct server_set *set, const struct endpoint *host,
                          struct member member);

/* Makes sure that the next look-up comes no later than the pool's settings ask. */
void host_name_schedule(struct host_name *name);
