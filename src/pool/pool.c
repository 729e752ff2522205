#include "pool/pool.h"

#include "pool/balance.h"
#include "pool/health.h"
#include "pool/host_name.h"

#define REFRESH_DELAY_PER_MEMBER (10 * MICROSECOND)

/* Frees the servers and host names that are out of the set and unused. */
static void collect(struct pool *pool) {
    hash_for_each (name, pool->host_names)
        name->in_use = name->listed;
    struct server *server, *next_server;
    HASH_ITER (hh, pool->servers, server, next_server) {
        if (server->listed || server_is_in_use(server)) {
            if (server->host_name)
                server->host_name->in_use = true;
            continue;
        }
        health_stop(server);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a table with an item is not empty */
        HASH_DEL(pool->servers, server);
        free(server);
    }
    struct host_name *name, *next_name;
    HASH_ITER (hh, pool->host_names, name, next_name)
        if (!name->in_use)
            host_name_free(name);
}

int pool_stage(struct pool *pool, struct config_part *settings, struct ca_file *ca) {
    pool->staged = server_set_new(pool, settings, ca);
    if (!pool->staged)
        collect(pool);
    return pool->staged ? 0 : -ENOMEM;
}

void pool_discard(struct pool *pool) {
    server_set_free(take_pointer(pool->staged));
    collect(pool);
}

struct server_set *pool_latest_set(const struct pool *pool) {
    return pool->staged ? pool->staged : pool->set;
}

/* Needs the lock. */
static void unlist_all(struct pool *pool) {
    hash_for_each (name, pool->host_names)
        name->listed = false;
    hash_for_each (server, pool->servers)
        balance_unlist(server);
    if (pool->set && pool->set->config->check.enabled)
        pool->pools->checked_count -= pool->set->count;
}

/* Needs the lock. */
static void list_member(const struct server_set *set, size_t position) {
    const struct member *member = &set->members[position];
    struct server *server = member->server;
    if (member->looping && !server->looping)
        log_error("server %s/%s is down: it leads back to this proxy's own listener, in a loop",
                  server->pool->name, server->label);
    if (member->host_name) {
        member->host_name->listed = true;
        server->drained |= member->host_name != server->host_name && member->host_name->drained;
    }
    server->host_name = member->host_name;
    server->looping = member->looping;
    server->weight = member->weight;
    server->backup = member->backup;
    server->max_connections = member->max_connections;
    health_configure(server);
    balance_list(server, position, set->count);
}

static void start_checks_and_lookups(struct pool *pool) {
    hash_for_each (name, pool->host_names)
        host_name_schedule(name);
    size_t position = 0;
    hash_for_each (server, pool->servers)
        health_start(server, position++);
}

void pool_commit(struct pool *pool) {
    struct server_set *old = pool->set;
    pthread_mutex_lock(&pool->lock);
    unlist_all(pool);
    pool->set = take_pointer(pool->staged);
    for (size_t i = 0; i < pool->set->count; i++)
        list_member(pool->set, i);
    balance_serve(pool, loop_now(pool->pools->loop));
    pthread_mutex_unlock(&pool->lock);

    if (pool->set->config->check.enabled)
        pool->pools->checked_count += pool->set->count;
    server_set_free(old);
    collect(pool);
    if (pool->pools->running)
        start_checks_and_lookups(pool);
}

int pool_refresh(struct pool *pool) {
    struct pools *pools = pool->pools;
    if (pool_stage(pool, pool->set->settings, pool->set->ca) < 0)
        return -ENOMEM;
    pools->hooks->find_loops(pools, pool);
    pool_commit(pool);
    pools->hooks->resized(pools);
    return 0;
}

static void refresh_after(struct pool *pool, nanos delay) {
    loop_advance_timer(pool->pools->loop, &pool->refresh, loop_now(pool->pools->loop) + delay);
}

/* A rebuild takes time in proportion to the set, so a large one gathers answers for longer. */
void pool_refresh_soon(struct pool *pool) {
    refresh_after(pool, (nanos)pool->set->count * REFRESH_DELAY_PER_MEMBER);
}

static void on_refresh_due(struct timer *timer) {
    struct pool *pool = container_of(timer, struct pool, refresh);
    if (pool_refresh(pool) < 0)
        refresh_after(pool, SECOND);
}

static void free_if_unused(struct task *task) {
    struct pool *pool = container_of(task, struct pool, collect);
    collect(pool);
    if (pool->users > 0 || pool->servers)
        return;
    server_set_free(pool->set);
    loop_cancel(pool->pools->loop, &pool->collect);
    HASH_DEL(pool->pools->by_name, pool);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void pools_init(struct pools *pools, struct loop *loop, const struct pool_hooks *hooks) {
    *pools = (struct pools){.loop = loop, .hooks = hooks};
    TAILQ_INIT(&pools->checks_due);
}

struct pool *pools_find(const struct pools *pools, const char *name) {
    struct pool *pool;
    HASH_FIND_STR(pools->by_name, name, pool);
    return pool;
}

struct pool *pools_get(struct pools *pools, const char *name) {
    struct pool *pool = pools_find(pools, name);
    if (pool) {
        pool->users++;
        return pool;
    }
    const size_t length = strlen(name);
    pool = calloc(1, sizeof *pool + length + 1);
    if (!pool)
        return NULL;
    memcpy(pool->name, name, length + 1);
    pool->pools = pools;
    pool->users = 1;
    pool->collect.run = free_if_unused;
    pool->refresh.fire = on_refresh_due;
    pthread_mutex_init(&pool->lock, NULL);
    TAILQ_INIT(&pool->backing_off);
    TAILQ_INIT(&pool->waiting);
    HASH_ADD_KEYPTR(hh, pools->by_name, pool->name, length, pool);
    if (!hash_added(pool))
        free(take_pointer(pool));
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
    loop_set_timer(pool->pools->loop, &pool->refresh, NEVER);
    pthread_mutex_lock(&pool->lock);
    unlist_all(pool);
    if (pool->set) /* its other settings stay, for `on_down` and the checks that it goes by */
        pool->set->count = pool->set->settings->pool->server_count = 0;
    pthread_mutex_unlock(&pool->lock);
    free_if_unused(&pool->collect);
}
