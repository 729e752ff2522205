/* Source ranges that `block` has denied on every listener. The main loop owns the list. */
#pragma once

#include <pthread.h>

#include "base/cidr.h"
#include "base/hash.h"
#include "loop/loop.h"

#define BLOCKLIST_MAX 10000

struct block {
    struct cidr source;
    nanos expires; /* or NEVER */
};

struct blocklist_entry {
    struct block block;
    struct blocklist *list;
    struct timer expiry;
    UT_hash_handle hh;
};

struct blocklist {
    struct loop *loop;
    _Atomic size_t count;
    pthread_mutex_t lock;            /* held to change the rest, or to read it off the main loop */
    struct blocklist_entry *entries; /* by source; hash_for_each() goes from oldest to newest */
    uint16_t prefix_counts[2][129];  /* entries by ip_is_v4() and prefix length */
};

void blocklist_init(struct blocklist *list, struct loop *loop);

/* Blocking a source again only changes its expiry. Returns 0, -E2BIG when full, or -ENOMEM. */
int blocklist_add(struct blocklist *list, const struct block *block);

/* Returns 0 or -ENOENT. */
int blocklist_remove(struct blocklist *list, const struct cidr *source);

/* Any thread. It costs one hash look-up for each prefix length in use. */
bool blocklist_contains(struct blocklist *list, const struct ip *ip);
