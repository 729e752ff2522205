/* The part of a listener that outlives reloads: its counters, and how much of its limits is used.
 */
#pragma once

#include <pthread.h>

#include "base/address.h"
#include "connection/counters.h"

struct account {
    /* The main loop's. */
    size_t users;  /* listeners, in any snapshot */
    uint64_t mark; /* for walks that must meet each account once */

    /* Any thread. */
    _Atomic unsigned admitted;
    _Atomic nanos accepts_paid_until;
    _Atomic bool counts_sources; /* the newest settings have `per_source` */
    pthread_mutex_t sources_lock;
    struct source *sources; /* one entry per address with connections, so bounded by those */

    size_t tally_count;
    struct tally tallies[]; /* one per worker */
};

/* Returns NULL when out of memory. */
struct account *account_new(size_t worker_count);
void account_free(struct account *account);

struct totals account_totals(const struct account *account);

/* Counts a connection from `ip`. Returns 0, -EBUSY if it has `limit` already, or -ENOMEM. */
int account_add_source(struct account *account, const struct ip *ip, unsigned limit);
void account_remove_source(struct account *account, const struct ip *ip);
