/* The hosts that an SRV name's records point to, each with a look-up of its own. */
#pragma once

#include "pool/host_name.h"

struct srv_host {
    struct lookup lookup;
    struct host_name *parent;
    UT_hash_handle hh;
    nanos added_at;
    bool is_listed;
};

/* Adds and starts the hosts that are new in the records, and frees those that have left. */
int srv_follow_records(struct host_name *name);

/* Whether some host has no result yet. */
bool srv_awaits_hosts(const struct host_name *name);

/* While no host has an address: whether the records have moved to hosts that may yet get one. */
bool srv_keeps_old_targets(const struct host_name *name);

struct srv_host *srv_find_host(const struct host_name *name, const char *host_name);

/* Does not start it. Returns NULL when out of memory. */
struct srv_host *srv_add_host(struct host_name *name, const char *host_name);
void srv_free_hosts(struct host_name *name);
