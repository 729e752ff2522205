#include "pool/pool.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <xxhash.h>

#include "pool/balance.h"
#include "pool/health.h"
#include "pool/lookup.h"
#include "pool/rendezvous.h"

#define REFRESH_DELAY_PER_MEMBER (10 * MICROSECOND)

struct server *pool_get_server(struct pool *pool, const char *label,
                               const struct address *address) {
    const size_t length = strlen(label);
    struct server *server;
    HASH_FIND(hh, pool->servers, label, length, server);
    if (server)
        return server;
    server = calloc(1, sizeof *server + length + 1);
    if (!server)
        return NULL;
    memcpy(server->label, label, length + 1);
    server->pool = pool;
    server->id = ++pool->pools->last_server_id;
    server->seed = XXH3_64bits(label, length);
    server->weight = 1;
    server->changed_at = loop_now(pool->pools->loop);
    if (address)
        server->address = *address;
    HASH_ADD_KEYPTR(hh, pool->servers, server->label, length, server);
    if (!hash_added(server))
        free(take_pointer(server));
    return server;
}

struct lookup *pool_get_lookup(struct pool *pool, const struct endpoint *host) {
    char label[ENDPOINT_TEXT_MAX];
    endpoint_format(host, label);
    struct lookup *lookup;
    HASH_FIND_STR(pool->lookups, label, lookup);
    if (lookup)
        return lookup;
    lookup = lookup_new(pool, host);
    if (!lookup)
        return NULL;
    HASH_ADD_STR(pool->lookups, label, lookup);
    if (!hash_added(lookup))
        lookup_free(take_pointer(lookup));
    return lookup;
}

static void collect_servers(struct pool *pool) {
    struct server *server, *next;
    HASH_ITER (hh, pool->servers, server, next) {
        if (server->listed || server_counts(server).active > 0) {
            if (server->lookup)
                server->lookup->in_use = true;
            continue;
        }
        health_stop(server);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a table with an item is not empty */
        HASH_DEL(pool->servers, server);
        free(server);
    }
}

void pool_collect(struct pool *pool) {
    hash_for_each (lookup, pool->lookups)
        lookup->in_use = lookup->listed;
    collect_servers(pool);
    struct lookup *lookup, *next;
    HASH_ITER (hh, pool->lookups, lookup, next) {
        if (lookup->in_use)
            continue;
        HASH_DEL(pool->lookups, lookup);
        lookup_free(lookup);
    }
}

static void roster_free(struct roster *roster) {
    if (!roster)
        return;
    shared_config_unref(roster->settings.owner);
    SSL_CTX_free(roster->settings.tls);
    free(roster->hash_winners);
    free(roster);
}

/* Returns the most members that the settings can give, or -ENOMEM. */
static ssize_t count_members(struct pool *pool, const struct pool_config *config) {
    size_t count = 0;
    for (size_t i = 0; i < config->server_count; i++) {
        const struct endpoint *endpoint = &config->servers[i].address;
        const bool is_name = endpoint->kind == ENDPOINT_HOST;
        const struct lookup *lookup = is_name ? pool_get_lookup(pool, endpoint) : NULL;
        if (is_name && !lookup)
            return -ENOMEM;
        count += lookup ? MAX(lookup->answer.count, 1) : 1;
    }
    return (ssize_t)count;
}

/* An address that two entries lead to is a member once, on the terms of the first. */
static int add_member(struct pool *pool, struct member member, const struct address *address) {
    char text[ADDRESS_TEXT_MAX];
    const char *label = address ? address_format(address, text) : member.lookup->label;
    member.server = pool_get_server(pool, label, address);
    if (!member.server)
        return -ENOMEM;
    if (!member.server->staged)
        pool->staged->members[pool->staged->count++] = member;
    member.server->staged = true;
    return 0;
}

static int add_entry(struct pool *pool, const struct server_config *config) {
    struct member member = {.config = config};
    if (config->address.kind != ENDPOINT_HOST)
        return add_member(pool, member, &config->address.address);

    member.lookup = pool_get_lookup(pool, &config->address);
    const sa_family_t family = pool->staged->settings.config->source.any.sa_family;
    bool has_address = false;
    for (size_t i = 0; i < member.lookup->answer.count; i++) {
        const struct address *address = &member.lookup->answer.items[i];
        if (family != AF_UNSPEC && family != address->any.sa_family)
            continue;
        if (add_member(pool, member, address) < 0)
            return -ENOMEM;
        has_address = true;
    }
    return has_address ? 0 : add_member(pool, member, NULL);
}

static int fill_roster(struct pool *pool) {
    struct roster *roster = pool->staged;
    const struct pool_config *config = roster->settings.config;
    hash_for_each (server, pool->servers)
        server->staged = false;
    for (size_t i = 0; i < config->server_count; i++)
        if (add_entry(pool, &config->servers[i]) < 0)
            return -ENOMEM;
    if (config->balance != BALANCE_SOURCE_HASH)
        return 0;
    roster->hash_winners = calloc(RENDEZVOUS_SLOTS, sizeof roster->hash_winners[0]);
    return roster->hash_winners ? 0 : -ENOMEM;
}

int pool_stage(struct pool *pool, const struct pool_settings *settings) {
    const ssize_t count = count_members(pool, settings->config);
    if (count >= 0)
        pool->staged = calloc(1, sizeof(struct roster) + (size_t)count * sizeof(struct member));
    if (pool->staged) {
        pool->staged->settings = *settings;
        shared_config_ref(settings->owner);
        if (settings->tls)
            SSL_CTX_up_ref(settings->tls);
        if (fill_roster(pool) == 0)
            return 0;
    }
    pool_discard(pool);
    return -ENOMEM;
}

void pool_discard(struct pool *pool) {
    roster_free(take_pointer(pool->staged));
    pool_collect(pool);
}

struct roster *pool_roster(const struct pool *pool) {
    return pool->staged ? pool->staged : pool->roster;
}

/* Needs the lock. */
static void enlist(const struct roster *roster, size_t position) {
    const struct member *member = &roster->members[position];
    struct server *server = member->server;
    if (member->looping && !server->looping)
        log_error("server %s/%s is down: it leads back to this proxy's own listener, in a loop",
                  server->pool->name, server->label);
    if (member->lookup) {
        member->lookup->listed = true;
        server->drained |= member->lookup != server->lookup && member->lookup->drained;
    }
    server->lookup = member->lookup;
    server->looping = member->looping;
    server->weight = member->config->weight;
    server->backup = member->config->backup;
    server->max_connections = member->config->max_connections;
    health_configure(server);
    balance_list(server, position, roster->count);
}

static void start_watching(struct pool *pool) {
    hash_for_each (lookup, pool->lookups)
        lookup_schedule(lookup);
    size_t position = 0;
    hash_for_each (server, pool->servers)
        health_start(server, position++);
}

void pool_commit(struct pool *pool) {
    struct roster *old = pool->roster;
    hash_for_each (lookup, pool->lookups)
        lookup->listed = false;

    pthread_mutex_lock(&pool->lock);
    hash_for_each (server, pool->servers)
        balance_unlist(server);
    pool->roster = take_pointer(pool->staged);
    for (size_t i = 0; i < pool->roster->count; i++)
        enlist(pool->roster, i);
    balance_serve(pool, loop_now(pool->pools->loop));
    pthread_mutex_unlock(&pool->lock);

    roster_free(old);
    pool_collect(pool);
    if (pool->pools->running)
        start_watching(pool);
}

int pool_refresh(struct pool *pool) {
    if (pool_stage(pool, &pool->roster->settings) < 0)
        return -ENOMEM;
    pool->pools->find_loops(pool->pools, pool);
    pool_commit(pool);
    return 0;
}

static void refresh_after(struct pool *pool, nanos delay) {
    loop_advance_timer(pool->pools->loop, &pool->refresh, loop_now(pool->pools->loop) + delay);
}

/* A rebuild takes time in proportion to the roster, so a long one gathers answers for longer. */
void pool_refresh_soon(struct pool *pool) {
    refresh_after(pool, (nanos)pool->roster->count * REFRESH_DELAY_PER_MEMBER);
}

static void on_refresh_due(struct timer *timer) {
    struct pool *pool = container_of(timer, struct pool, refresh);
    if (pool_refresh(pool) < 0)
        refresh_after(pool, SECOND);
}

static void on_collect(struct task *task) {
    pool_collect(container_of(task, struct pool, collect));
}

struct pool *pools_find(const struct pools *pools, const char *name) {
    struct pool *pool;
    HASH_FIND_STR(pools->by_name, name, pool);
    return pool;
}

static struct pool *pool_new(struct pools *pools, const char *name) {
    const size_t length = strlen(name);
    struct pool *pool = calloc(1, sizeof *pool + length + 1);
    if (!pool)
        return NULL;
    memcpy(pool->name, name, length + 1);
    pool->pools = pools;
    pool->collect.run = on_collect;
    pool->refresh.fire = on_refresh_due;
    pthread_mutex_init(&pool->lock, NULL);
    TAILQ_INIT(&pool->resting);
    TAILQ_INIT(&pool->waiting);
    HASH_ADD_KEYPTR(hh, pools->by_name, pool->name, length, pool);
    if (!hash_added(pool))
        free(take_pointer(pool));
    return pool;
}

struct pool *pools_get(struct pools *pools, const char *name) {
    struct pool *pool = pools_find(pools, name);
    if (!pool)
        pool = pool_new(pools, name);
    if (pool)
        pool->users++;
    return pool;
}

void pools_start(struct pools *pools) {
    pools->running = true;
    hash_for_each (pool, pools->by_name)
        start_watching(pool);
}

void pool_put(struct pool *pool) {
    if (!pool || --pool->users > 0)
        return;
    hash_for_each (server, pool->servers)
        server->listed = false;
    hash_for_each (lookup, pool->lookups)
        lookup->listed = false;
    pool_discard(pool);
    roster_free(pool->roster);
    loop_cancel(pool->pools->loop, &pool->collect);
    loop_set_timer(pool->pools->loop, &pool->refresh, NEVER);
    HASH_DEL(pool->pools->by_name, pool);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
