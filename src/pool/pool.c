#include "pool/pool.h"

#include "pool/balance.h"
#include "pool/health.h"
#include "pool/host_name.h"
#include "pool/membership.h"

/* How long an address that its name has stopped giving keeps a drain mark. */
#define DRAIN_MEMORY (600 * SECOND)

static bool keeps_drain_mark(const struct server *server) {
    const struct pool *pool = server->pool;
    return server->drained && server->has_moved && pool->users > 0 &&
           loop_now(pool_loop(pool)) < server->unlisted_at + DRAIN_MEMORY;
}

/* Frees the servers that are out of the set and unused. */
static void collect(struct pool *pool) {
    for (struct server *server = TAILQ_FIRST(&pool->unlisted), *next; server; server = next) {
        next = TAILQ_NEXT(server, link);
        if (!server_is_in_use(server) && !keeps_drain_mark(server) &&
            (server != pool->active || pool->users == 0))
            server_free(server);
    }
}

int pool_stage(struct pool *pool, struct config_part *settings) {
    pool->staged = server_set_new(pool, settings);
    if (!pool->staged)
        pool_discard(pool);
    return pool->staged ? 0 : -ENOMEM;
}

void pool_discard(struct pool *pool) {
    server_set_free(take_pointer(pool->staged));
    if (pool->set && strcmp(pool->name, pool_config(pool)->name) != 0)
        pool_rename(pool, pool_config(pool)->name);
    collect(pool);
}

struct server_set *pool_latest_set(const struct pool *pool) {
    return pool->staged ? pool->staged : pool->set;
}

static size_t checked_count(const struct pool *pool) {
    return pool->set && pool_config(pool)->check.enabled ? pool->listed_count : 0;
}

static void start_checks_and_lookups(struct pool *pool) {
    hash_for_each (name, pool->host_names)
        if (name->source)
            host_name_start(name);
    size_t position = 0;
    hash_for_each (server, pool->servers)
        health_start(server, position++);
}

static void stop_unlisted_lookups(struct pool *pool) {
    hash_for_each (name, pool->host_names)
        if (!name->source)
            host_name_stop(name);
}

void pool_commit(struct pool *pool) {
    struct server_set *old = pool->set;
    pool->pools->checked_count -= checked_count(pool);
    pthread_mutex_lock(&pool->lock);
    pool->set = take_pointer(pool->staged);
    membership_replace_set(pool, old);
    balance_settle(pool, loop_now(pool_loop(pool)));
    pthread_mutex_unlock(&pool->lock);
    pool->pools->checked_count += checked_count(pool);
    pool->is_restored = false;

    server_set_free(old);
    collect(pool);
    stop_unlisted_lookups(pool);
    if (pool->pools->running)
        start_checks_and_lookups(pool);
}

int pool_follow_name(struct host_name *name) {
    struct pool *pool = name->pool;
    struct pools *pools = pool->pools;
    struct member_source *source = name->source;
    struct member_list members;
    if (!source)
        return 0;
    if (member_list_build(&members, pool->set, source) < 0) {
        collect(pool);
        return -ENOMEM;
    }
    pools->hooks->find_loops(pool, &members);

    struct member_list old = source->members;
    pools->checked_count -= checked_count(pool);
    pthread_mutex_lock(&pool->lock);
    source->members = members;
    membership_replace_members(pool, source, &old);
    balance_settle(pool, loop_now(pools->loop));
    pthread_mutex_unlock(&pool->lock);
    pools->checked_count += checked_count(pool);

    for (size_t i = 0; i < members.count && pools->running; i++)
        health_start(members.items[i].server, i);
    for_each_member (member, &old)
        if (!member->server->is_listed)
            pool_review_connections(member->server);
    member_list_free(&old);
    collect(pool);
    pools->hooks->resized(pools);
    return 0;
}

void pool_review_connections(struct server *server) {
    struct pools *pools = server->pool->pools;
    if (server_counts(server).active > 0 && server_outcome(server) != CONNECTIONS_STAY)
        pools->hooks->server_lost(pools);
}

static void review_servers(struct task *task) {
    struct pool *pool = container_of(task, struct pool, review);
    if (pool_fails_over(pool))
        hash_for_each (server, pool->servers)
            pool_review_connections(server);
    for (const struct member_source *source = pool->set->standbys; source;
         source = source->next_standby)
        for_each_member (member, &source->members)
            if (!member->server->is_preferred)
                pool_review_connections(member->server);
    collect(pool);
}

static void free_pool(struct pool *pool) {
    for (struct pool_name *name; (name = SLIST_FIRST(&pool->names)); free(name))
        SLIST_REMOVE_HEAD(&pool->names, link);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static void free_if_unused(struct task *task) {
    struct pool *pool = container_of(task, struct pool, collect);
    collect(pool);
    if (pool->users > 0 || pool->servers)
        return;
    server_set_free(pool->set);
    loop_cancel(pool_loop(pool), &pool->collect);
    loop_cancel(pool_loop(pool), &pool->review);
    loop_set_timer(pool_loop(pool), &pool->election, NEVER);
    loop_cancel(pool_loop(pool), &pool->recheck);
    HASH_DEL(pool->pools->by_name, pool);
    free_pool(pool);
}

void pools_init(struct pools *pools, struct loop *loop, const struct pool_hooks *hooks) {
    *pools = (struct pools){.loop = loop, .hooks = hooks, .worker_count = 1};
    TAILQ_INIT(&pools->checks_due);
}

struct pool *pools_find(const struct pools *pools, const char *name) {
    struct pool *pool;
    HASH_FIND_STR(pools->by_name, name, pool);
    return pool;
}

static const char *find_name(const struct pool *pool, const char *name) {
    const struct pool_name *kept;
    SLIST_FOREACH (kept, &pool->names, link)
        if (strcmp(kept->text, name) == 0)
            return kept->text;
    return NULL;
}

struct pool *pools_find_by_former_name(const struct pools *pools, const char *name) {
    hash_for_each (pool, pools->by_name)
        if (find_name(pool, name))
            return pool;
    return NULL;
}

const char *pool_keep_name(struct pool *pool, const char *name) {
    const char *text = find_name(pool, name);
    struct pool_name *kept = text ? NULL : malloc(sizeof *kept + strlen(name) + 1);
    if (!kept)
        return text;
    SLIST_INSERT_HEAD(&pool->names, kept, link);
    return strcpy(kept->text, name);
}

static int file_under(struct pool *pool, const char *kept_name) {
    pool->name = kept_name;
    HASH_ADD_KEYPTR(hh, pool->pools->by_name, kept_name, strlen(kept_name), pool);
    return hash_added(pool) ? 0 : -ENOMEM;
}

int pool_rename(struct pool *pool, const char *name) {
    const char *kept = pool_keep_name(pool, name);
    if (!kept)
        return -ENOMEM;
    HASH_DEL(pool->pools->by_name, pool);
    while (file_under(pool, kept) < 0) /* a pool that is in use cannot stay out of the table */
        sched_yield();
    return 0;
}

struct pool *pools_get(struct pools *pools, const char *name) {
    struct pool *pool = pools_find(pools, name);
    if (pool) {
        pool->users++;
        return pool;
    }
    pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pool->pools = pools;
    pool->users = 1;
    pool->collect.run = free_if_unused;
    pool->review.run = review_servers;
    pool->recheck.run = health_recheck_suspects;
    pthread_mutex_init(&pool->lock, NULL);
    TAILQ_INIT(&pool->unlisted);
    TAILQ_INIT(&pool->listed);
    TAILQ_INIT(&pool->backing_off);
    TAILQ_INIT(&pool->suspects);
    TAILQ_INIT(&pool->waiting);
    const char *kept = pool_keep_name(pool, name);
    if (!kept || file_under(pool, kept) < 0)
        free_pool(take_pointer(pool));
    return pool;
}

void pools_start(struct pools *pools) {
    pools->running = true;
    hash_for_each (pool, pools->by_name)
        start_checks_and_lookups(pool);
}

void pool_put(struct pool *pool) {
    if (!pool || --pool->users > 0)
        return;
    server_set_free(take_pointer(pool->staged));
    if (pool->set) { /* its other settings stay, for `on_down` and the checks that it goes by */
        pool->pools->checked_count -= checked_count(pool);
        pthread_mutex_lock(&pool->lock);
        membership_remove_all(pool);
        server_set_empty(pool->set);
        pool->set->settings->pool->server_count = 0;
        pthread_mutex_unlock(&pool->lock);
        stop_unlisted_lookups(pool);
    }
    free_if_unused(&pool->collect);
}
