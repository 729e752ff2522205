/* A host name as a source of a pool's members, kept resolved off the loops. Main loop only. */
#pragma once

#include "net/resolve.h"
#include "pool/pool.h"

struct target {
    struct address address;
    uint16_t priority, weight; /* of an SRV record, or 0 */
    const char *host;          /* its target, or NULL */
};

struct host_name {
    struct pool *pool;
    UT_hash_handle hh;
    struct endpoint host;
    char label[ENDPOINT_TEXT_MAX];
    struct target *targets; /* the last good answer */
    size_t target_count;
    struct buffer error; /* of the last look-up; empty if it worked */
    bool has_result;     /* a look-up has ended */
    bool drained;
    size_t users;
    struct member_source *source; /* NULL unless the pool's settings give the name */
    struct timer timer;
    struct lookup *lookup; /* the one under way */
};

/* Finds it in the pool or adds it, and counts a user. Returns NULL when out of memory. */
struct host_name *host_name_get(struct pool *pool, const struct endpoint *host);
void host_name_put(struct host_name *name);

/* At the start and at each reload. Each change of its answer calls pool_follow_name(). */
void host_name_start(struct host_name *name);
void host_name_stop(struct host_name *name);

void host_name_save(const struct host_name *name, struct state_writer *writer);

/* The pools are restored already. Names that their settings do not give are left out. */
int host_names_restore(struct pools *pools, struct state_reader *reader);
