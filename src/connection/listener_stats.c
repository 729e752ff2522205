#include "connection/listener_stats.h"

#include <errno.h>

#include "base/hash.h"
#include "base/memory.h"

struct source_count {
    struct ip ip;
    unsigned connections;
    UT_hash_handle hh;
};

struct listener_stats *listener_stats_new(struct listener_stats_list *list) {
    struct listener_stats *stats =
        alloc_isolated(sizeof *stats + list->worker_count * sizeof stats->by_worker[0]);
    if (!stats)
        return NULL;
    stats->list = list;
    pthread_mutex_init(&stats->sources_lock, NULL);
    postgres_clients_init(&stats->postgres);
    TAILQ_INSERT_TAIL(&list->all, stats, link);
    return stats;
}

void listener_stats_put(struct listener_stats *stats) {
    if (!stats || --stats->users > 0)
        return;
    const struct totals totals = listener_stats_totals(stats);
    totals_add(&stats->list->retired, &totals);
    TAILQ_REMOVE(&stats->list->all, stats, link);
    pthread_mutex_destroy(&stats->sources_lock);
    postgres_clients_free(&stats->postgres);
    free(stats);
}

struct totals listener_stats_totals(const struct listener_stats *stats) {
    struct totals totals = {0};
    for (size_t i = 0; i < stats->list->worker_count; i++)
        totals_add_counters(&totals, &stats->by_worker[i]);
    return totals;
}

static struct source_count *find_source(const struct listener_stats *stats, const struct ip *ip) {
    struct source_count *source;
    HASH_FIND(hh, stats->sources, ip, sizeof *ip, source);
    return source;
}

static struct source_count *insert_source(struct listener_stats *stats, const struct ip *ip) {
    cleanup_free struct source_count *source = calloc(1, sizeof *source);
    if (!source)
        return NULL;
    source->ip = *ip;
    HASH_ADD(hh, stats->sources, ip, sizeof source->ip, source);
    return hash_added(source) ? take_pointer(source) : NULL;
}

int listener_stats_add_source(struct listener_stats *stats, const struct ip *ip, unsigned limit) {
    pthread_mutex_lock(&stats->sources_lock);
    struct source_count *source = find_source(stats, ip);
    if (!source)
        source = insert_source(stats, ip);
    const bool has_room = source && source->connections < limit;
    if (has_room)
        source->connections++;
    pthread_mutex_unlock(&stats->sources_lock);
    if (!source)
        return -ENOMEM;
    return has_room ? 0 : -EBUSY;
}

void listener_stats_remove_source(struct listener_stats *stats, const struct ip *ip) {
    pthread_mutex_lock(&stats->sources_lock);
    struct source_count *source = find_source(stats, ip);
    if (--source->connections == 0) {
        HASH_DEL(stats->sources, source);
        free(source);
    }
    pthread_mutex_unlock(&stats->sources_lock);
}
