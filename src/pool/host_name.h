/* A host name or an SRV name as a source of a pool's members, kept resolved. Main loop only. */
#pragma once

#include "pool/lookup.h"

struct target {
    struct address address;
    uint16_t priority; /* from SRV */
    uint16_t weight;   /* from SRV; 0 if none is given */
    const char *host;  /* the name that has this address; it lasts as long as the targets */
};

struct host_name {
    struct pool *pool;
    UT_hash_handle hh;
    struct endpoint host; /* ENDPOINT_HOST or ENDPOINT_SRV */
    char label[ENDPOINT_TEXT_MAX];

    /* pool_follow_name() is called when these change. */
    struct target *targets; /* both families, by priority and then address, without repeats */
    size_t target_count;
    struct buffer error; /* why there are none */
    bool has_result;     /* clients wait until then */

    bool drained;
    size_t users;
    struct member_source *source; /* NULL while the configuration in force does not have it */

    struct lookup lookup;
    struct srv_host *srv_hosts; /* see srv.h */
    bool has_new_records;
    nanos srv_wait_ends;
    struct timer update;
};

/* Finds it in the pool or adds it, and counts a user. Returns NULL when out of memory. */
struct host_name *host_name_get(struct pool *pool, const struct endpoint *host);
void host_name_put(struct host_name *name);

/*
 * At the start and at each reload. Looks it up at once if it has no answer or `resolve_interval` is
 * off, and otherwise makes sure of the next look-up.
 */
void host_name_start(struct host_name *name);
void host_name_stop(struct host_name *name);

/* Makes the targets anew from the look-ups: at once, or when this turn's answers are in. */
int host_name_update(struct host_name *name);
void host_name_update_soon(struct host_name *name);

/* In host_name_state.c. */
void host_name_save(const struct host_name *name, struct state_writer *writer);

/* The pools are restored already. Names that their settings do not give are left out. */
int host_names_restore(struct pools *pools, const struct state_reader *reader);
