#include "service/pool_identity.h"

#include "pool/host_name.h"
#include "service/service.h"

/* The running pools that the next snapshot has no name for. */
struct search {
    struct pool_identities *identities;
    const struct pools *pools;
    struct names by_name; /* those that are not matched yet */
    struct names by_server;
    struct names by_listener;
};

static void search_free(struct search *search) {
    names_free(&search->by_name);
    names_free(&search->by_server);
    names_free(&search->by_listener);
}

/* Of two that share a server, the one that fails over matters. */
static void file_by_server(struct search *search, const char *label, const struct pool *pool) {
    if (pool_fails_over(pool) || !names_find(&search->by_server, label))
        names_set(&search->by_server, label, pool);
}

static void index_pools(struct search *search, const struct snapshot *running,
                        const struct snapshot *next) {
    NAMES(staying, search->by_name.failed);
    for (size_t i = 0; i < next->pool_count; i++)
        names_add(&staying, next->pool_settings[i]->pool->name, next);
    for (size_t i = 0; i < running->pool_count; i++) {
        const struct pool *pool = running->pools[i];
        if (pool->active)
            names_add(&search->identities->active, pool->active->label, pool);
        if (names_find(&staying, pool->name))
            continue;
        names_add(&search->by_name, pool->name, pool);
        hash_for_each (server, pool->servers)
            file_by_server(search, server->label, pool);
        hash_for_each (name, pool->host_names)
            file_by_server(search, name->label, pool);
    }
    for (size_t i = 0; i < running->listener_count; i++) {
        const struct listener *listener = running->listeners[i];
        if (listener->to && pool_fails_over(listener->to))
            names_add(&search->by_listener, listener->config->name, listener->to);
    }
}

static void match(struct search *search, const struct pool *pool_or_null,
                  const struct pool_config *config) {
    struct names *renamed = &search->identities->renamed;
    if (!pool_or_null || !names_find(&search->by_name, pool_or_null->name) ||
        pools_find(search->pools, config->name) || names_find(renamed, config->name) ||
        (!pool_fails_over(pool_or_null) && config->balance != BALANCE_FAILOVER))
        return;
    names_set(&search->by_name, pool_or_null->name, NULL);
    names_add(renamed, config->name, pool_or_null);
}

static void match_by_servers(struct search *search, const struct snapshot *next, bool fail_over) {
    for (size_t i = 0; i < next->pool_count; i++) {
        const struct pool_config *config = next->pool_settings[i]->pool;
        if ((config->balance == BALANCE_FAILOVER) != fail_over)
            continue;
        for (size_t j = 0; j < config->server_count; j++) {
            char text[ENDPOINT_TEXT_MAX];
            const char *label = endpoint_format(&config->servers[j].address, text);
            match(search, names_find(&search->by_server, label), config);
        }
    }
}

static void match_by_listeners(struct search *search, const struct snapshot *next) {
    for (size_t i = 0; i < next->source->listener_count; i++) {
        const struct listener_config *listener = &next->source->listeners[i];
        if (listener->to && listener->to->balance == BALANCE_FAILOVER)
            match(search, names_find(&search->by_listener, listener->name), listener->to);
    }
}

int pool_identities_find(struct pool_identities *identities, const struct snapshot *running,
                         const struct snapshot *next) {
    if (!running)
        return 0;
    bool out_of_memory = false;
    const struct names empty = {.failed = &out_of_memory};
    *identities = (struct pool_identities){empty, empty};
    cleanup(search_free) struct search search = {identities, &next->service->pools, empty, empty,
                                                 empty};
    index_pools(&search, running, next);
    match_by_servers(&search, next, true);
    match_by_listeners(&search, next);
    match_by_servers(&search, next, false);
    identities->renamed.failed = identities->active.failed = NULL;
    return out_of_memory ? -ENOMEM : 0;
}

void pool_identities_free(struct pool_identities *identities) {
    names_free(&identities->renamed);
    names_free(&identities->active);
}

void pool_identities_choose_active(const struct pool_identities *identities, struct pool *pool) {
    if (pool->set || pool->staged->config->balance != BALANCE_FAILOVER)
        return;
    hash_for_each (server, pool->servers)
        if (!pool->active && names_find(&identities->active, server->label))
            pool->active = server;
}
