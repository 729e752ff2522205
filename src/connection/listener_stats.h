/* The part of a listener that outlives reloads: its counters, and how much of its limits is used.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/address.h"
#include "connection/counters.h"
#include "connection/postgres_clients.h"

#define LISTENER_NAME_SIZE 65

struct listener_stats_list {
    TAILQ_HEAD(, listener_stats) all;
    size_t worker_count;
    struct totals retired; /* of those that were freed, so that the totals never run backwards */
};

struct listener_stats {
    /* The main loop's. */
    struct listener_stats_list *list;
    TAILQ_ENTRY(listener_stats) link;
    size_t users;                  /* terms */
    struct listener *listener;     /* the one in force; NULL once it was removed */
    char name[LISTENER_NAME_SIZE]; /* its latest, which no other has */
    bool is_echo;
    bool is_inherited; /* by the configuration that is being prepared */
    uint32_t number;   /* in the upgrade state that is being written */

    /* Any thread. */
    _Atomic unsigned admitted;
    _Atomic nanos accepts_paid_until;
    _Atomic uint16_t first_port; /* of the newest settings' first address */
    _Atomic bool counts_sources; /* the newest settings have `per_source` */
    pthread_mutex_t sources_lock;
    struct source_count *sources; /* one entry per address with connections, so bounded by those */
    struct postgres_clients postgres;

    struct worker_counters by_worker[];
};

/* It has no user yet. Returns NULL when out of memory. */
struct listener_stats *listener_stats_new(struct listener_stats_list *list);
void listener_stats_put(struct listener_stats *stats); /* it may be NULL */

struct totals listener_stats_totals(const struct listener_stats *stats);

/* Counts a connection from `ip`. Returns 0, -EBUSY if it has `limit` already, or -ENOMEM. */
int listener_stats_add_source(struct listener_stats *stats, const struct ip *ip, unsigned limit);
void listener_stats_remove_source(struct listener_stats *stats, const struct ip *ip);
