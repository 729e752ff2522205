#include "service/proxy_loop.h"

#include "net/resolve.h"

struct search {
    const struct bindings *bindings;
    struct address_list local; /* fetched when it is first needed */
    const struct pool *target;
    uint64_t mark;
};

static bool is_local(struct search *search, const struct ip *ip) {
    if (ip_is_loopback(ip))
        return true;
    if (!search->local.items)
        resolve_local(&search->local);
    for (size_t i = 0; i < search->local.count; i++) {
        const struct peer own = address_peer(&search->local.items[i]);
        if (ip_equal(&own.ip, ip))
            return true;
    }
    return false;
}

/* The kernel takes a connect to the wildcard address as one to loopback. */
static struct address as_dialled(const struct address *address) {
    struct peer peer = address_peer(address);
    if (!peer.has_ip || !ip_is_wildcard(&peer.ip))
        return *address;
    ip_parse(ip_is_v4(&peer.ip) ? "127.0.0.1" : "::1", &peer.ip, NULL);
    return address_from_ip(&peer.ip, peer.port);
}

static const struct listener *listener_at(struct search *search, const struct address *dialled) {
    const struct binding *binding = bindings_find(search->bindings, dialled);
    if (!binding)
        return NULL;
    const struct peer peer = address_peer(dialled);
    const bool is_exact = address_equal(&binding->at.address, dialled);
    return is_exact || is_local(search, &peer.ip) ? binding->listener : NULL;
}

static bool leads_to_target(struct search *search, const struct server *server);

static bool pool_leads_to_target(struct search *search, struct pool *pool) {
    if (!pool || pool->search_mark == search->mark)
        return false;
    pool->search_mark = search->mark;
    if (pool == search->target)
        return true;
    for_each_source (source, pool_latest_set(pool))
        for_each_member (member, &source->members)
            if (leads_to_target(search, member->server))
                return true;
    return false;
}

static bool listener_leads_to_target(struct search *search, const struct listener *listener) {
    for (size_t i = 0; i < listener->route_count; i++)
        if (pool_leads_to_target(search, listener->routes[i].pool))
            return true;
    return pool_leads_to_target(search, listener->to);
}

/* Of another host's range, only the first port is tried: that finds a listener with `freebind`. */
static bool leads_to_target(struct search *search, const struct server *server) {
    const struct address first = as_dialled(&server->address);
    const struct peer peer = address_peer(&first);
    const unsigned count =
        server->port_count > 1 && is_local(search, &peer.ip) ? server->port_count : 1;
    const struct listener *previous = NULL;
    for (unsigned i = 0; i < count; i++) {
        const struct address address = address_with_port(&first, (uint16_t)(peer.port + i));
        const struct listener *listener = listener_at(search, &address);
        if (listener && listener != previous && listener_leads_to_target(search, listener))
            return true;
        previous = listener;
    }
    return false;
}

static void mark(struct search *search, struct pool *pool, struct member_list *members) {
    search->target = pool;
    for_each_member (member, members) {
        search->mark = ++pool->pools->last_search_mark;
        member->looping = leads_to_target(search, member->server);
    }
}

void proxy_loops_mark(const struct bindings *bindings, struct pool *const *pools, size_t count) {
    struct search search = {.bindings = bindings};
    for (size_t i = 0; i < count; i++)
        for_each_source (source, pool_latest_set(pools[i]))
            mark(&search, pools[i], &source->members);
    free(search.local.items);
}

void proxy_loops_mark_members(const struct bindings *bindings, struct pool *pool,
                              struct member_list *members) {
    struct search search = {.bindings = bindings};
    mark(&search, pool, members);
    free(search.local.items);
}
