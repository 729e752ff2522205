#include "service/pool_identity.h"

#include "pool/host_name.h"

/* Of two that share a server, the one that fails over matters. */
static void file_pool(struct names *leaving, const char *label, const struct pool *pool) {
    if (pool_fails_over(pool) || !names_find(leaving, label))
        names_set(leaving, label, pool);
}

void pool_identity_index(struct names *leaving, const struct snapshot *old_or_null,
                         const struct snapshot *snapshot) {
    if (!old_or_null)
        return;
    NAMES(staying, leaving->failed);
    for (size_t i = 0; i < snapshot->pool_count; i++)
        names_add(&staying, snapshot->pool_settings[i]->pool->name, snapshot);
    for (size_t i = 0; i < old_or_null->pool_count; i++) {
        const struct pool *pool = old_or_null->pools[i];
        if (names_find(&staying, pool->name))
            continue;
        hash_for_each (server, pool->servers)
            file_pool(leaving, server->label, pool);
        hash_for_each (name, pool->host_names)
            file_pool(leaving, name->label, pool);
    }
}

int pool_identity_rename(const struct names *leaving, const struct pools *pools,
                         const struct pool_config *config) {
    if (pools_find(pools, config->name))
        return 0;
    for (size_t i = 0; i < config->server_count; i++) {
        const struct endpoint *server = &config->servers[i].address;
        char label[ENDPOINT_TEXT_MAX];
        struct pool *pool = names_find(leaving, server->kind == ENDPOINT_ADDRESS
                                                    ? address_format(&server->address, label)
                                                    : endpoint_format(server, label));
        if (pool && !pool->staged && (pool_fails_over(pool) || config->balance == BALANCE_FAILOVER))
            return pool_rename(pool, config->name);
    }
    return 0;
}
