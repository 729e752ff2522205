/* Sources that an operator has shut out of every listener. The main loop owns the list. */
#pragma once

#include <pthread.h>

#include "base/cidr.h"
#include "loop/loop.h"

#define BLOCKLIST_MAX 10000

struct block {
    struct cidr source;
    nanos expires; /* or NEVER */
};

struct blocklist {
    struct loop *loop;
    struct timer expiry;
    struct block *blocks;
    size_t count;

    pthread_mutex_t lock;
    struct cidr_set *_Atomic set; /* NULL when empty; followed only under the lock */
};

void blocklist_init(struct blocklist *list, struct loop *loop);

/* These return 0, or -errno with nothing changed. */
int blocklist_add(struct blocklist *list, const struct block *block);    /* -E2BIG when full */
int blocklist_remove(struct blocklist *list, const struct cidr *source); /* -ENOENT */
int blocklist_replace(struct blocklist *list, const struct block *blocks, size_t count);

/* Any thread. */
bool blocklist_contains(struct blocklist *list, const struct ip *ip);
