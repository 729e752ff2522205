/* What port ranges ask of listeners and pools together, once those are linked. */
#include "config/build.h"

#include <stdio.h>

/* Returns whether they are within the limit. */
static bool check_total(struct loader *loader) {
    const struct config *config = loader->config;
    size_t total = 0;
    for (size_t i = 0; i < config->listener_count; i++) {
        for (size_t j = 0; j < config->listeners[i].listen_count; j++) {
            const struct listen_config *listen = &config->listeners[i].listen[j];
            total += listen->address.last_port ? endpoint_port_count(&listen->address) : 0;
            if (total > CONFIG_MAX_RANGE_PORTS) {
                loader_error(loader, &listen->origin,
                             "the port ranges of all listeners together have more than %d ports",
                             CONFIG_MAX_RANGE_PORTS);
                return false;
            }
        }
    }
    return true;
}

/* Returns the first of its servers that has a range, or NULL. */
static const struct server_config *check_pool(struct loader *loader,
                                              const struct pool_config *pool) {
    const struct server_config *first = NULL;
    for (size_t i = 0; i < pool->server_count; i++) {
        const struct server_config *server = &pool->servers[i];
        if (!server->address.last_port)
            continue;
        first = first ?: server;
        const unsigned count = endpoint_port_count(&server->address);
        if (count != endpoint_port_count(&first->address))
            loader_error(loader, &server->origin,
                         "this range has %u ports, but the pool's first has %u; give all of its "
                         "ranges the same length",
                         count, endpoint_port_count(&first->address));
    }
    return first;
}

/* A client's place in its range is worked out from its port alone, so that must be unambiguous. */
static void check_alignment(struct loader *loader, const struct listener_config *listener) {
    NAMES(by_port, &loader->out_of_memory);
    for (size_t i = 0; i < listener->listen_count; i++) {
        const struct endpoint *range = &listener->listen[i].address;
        for (unsigned port = range->port; port <= range->last_port; port++) {
            char key[sizeof "4294967295"], text[ENDPOINT_TEXT_MAX];
            snprintf(key, sizeof key, "%u", port);
            const struct endpoint *other = names_add(&by_port, key, range);
            if (other && other->port != range->port) {
                loader_error(loader, &listener->listen[i].origin,
                             "port %u has another place in the range %s; give each of the two a "
                             "listener of its own",
                             port, endpoint_format(other, text));
                return;
            }
        }
    }
}

/* Whether each of the listener's addresses maps to the server's range, after reporting if not. */
static bool check_lengths(struct loader *loader, const struct listener_config *listener,
                          const struct server_config *server) {
    const unsigned wanted = endpoint_port_count(&server->address);
    for (size_t i = 0; i < listener->listen_count; i++) {
        const struct listen_config *listen = &listener->listen[i];
        const unsigned count = endpoint_port_count(&listen->address);
        if (count == wanted)
            continue;
        char own[ENDPOINT_TEXT_MAX], other[ENDPOINT_TEXT_MAX];
        loader_error(loader, &listen->origin,
                     "%s has %u port%s, but its server %s has %u; port ranges map port to port, so "
                     "they need the same length",
                     endpoint_format(&listen->address, own), count, count == 1 ? "" : "s",
                     endpoint_format(&server->address, other), wanted);
        return false;
    }
    return true;
}

/* `ranges` has what check_pool() returned for each pool. */
static void check_listener(struct loader *loader, const struct listener_config *listener,
                           const struct server_config *const *ranges) {
    const struct pool_config *pools = loader->config->pools;
    const struct server_config *first = listener->to ? ranges[listener->to - pools] : NULL;
    const struct server_config *unlike = NULL;
    for_each_route (route, listener) {
        const struct server_config *server = route->to ? ranges[route->to - pools] : NULL;
        first = first ?: server;
        if (server && endpoint_port_count(&server->address) != endpoint_port_count(&first->address))
            unlike = server;
    }
    if (!first || !check_lengths(loader, listener, first) ||
        (unlike && !check_lengths(loader, listener, unlike)))
        return;
    if (listener->protocol == PROTOCOL_POSTGRES)
        loader_error(loader, &first->origin,
                     "a server behind \"protocol: postgres\" cannot have a port range, since "
                     "cancel requests go to one port");
    check_alignment(loader, listener);
}

static const char *host_of(const struct server_config *server,
                           char text[static ENDPOINT_TEXT_MAX]) {
    const struct endpoint host = endpoint_with_port(&server->address, 0);
    return endpoint_format(&host, text);
}

/* Two ranges on one host would hash alike, so those are left as they are. */
static void fill_hash_ports(struct loader *loader, const struct pool_config *pool,
                            const struct names *plain_by_host) {
    char host[ENDPOINT_TEXT_MAX];
    NAMES(seen, &loader->out_of_memory);
    NAMES(repeated, &loader->out_of_memory);
    for (size_t i = 0; i < pool->server_count; i++)
        if (names_add(&seen, host_of(&pool->servers[i], host), pool))
            names_add(&repeated, host, pool);
    for (size_t i = 0; i < pool->server_count; i++) {
        struct server_config *server = &pool->servers[i];
        const struct server_config *plain = names_find(plain_by_host, host_of(server, host));
        if (plain && server->address.last_port && !server->hash_port &&
            !names_find(&repeated, host))
            server->hash_port = plain->hash_port ?: plain->address.port;
    }
}

/* A range hashes like its host's plain port, so that FTP's data follow its control connection. */
static void pair_ranges(struct loader *loader, const struct server_config *const *ranges) {
    const struct config *config = loader->config;
    char host[ENDPOINT_TEXT_MAX];
    NAMES(plain_by_host, &loader->out_of_memory);
    for (size_t i = 0; i < config->pool_count; i++) {
        const struct pool_config *pool = &config->pools[i];
        if (pool->balance == BALANCE_SOURCE_HASH && !ranges[i])
            for (size_t j = 0; j < pool->server_count; j++)
                names_add(&plain_by_host, host_of(&pool->servers[j], host), &pool->servers[j]);
    }
    for (size_t i = 0; i < config->pool_count; i++)
        if (config->pools[i].balance == BALANCE_SOURCE_HASH && ranges[i])
            fill_hash_ports(loader, &config->pools[i], &plain_by_host);
}

bool port_ranges_link(struct loader *loader) {
    const struct config *config = loader->config;
    const struct server_config **ranges =
        arena_new(&loader->scratch, config->pool_count, sizeof(struct server_config *));
    if (!ranges || loader->store->failed || loader->scratch.failed || !check_total(loader))
        return false;
    for (size_t i = 0; i < config->pool_count; i++)
        ranges[i] = check_pool(loader, &config->pools[i]);
    for (size_t i = 0; i < config->listener_count; i++)
        check_listener(loader, &config->listeners[i], ranges);
    pair_ranges(loader, ranges);
    return true;
}
