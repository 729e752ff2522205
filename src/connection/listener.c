#include "connection/listener.h"

#include <errno.h>

#include "connection/pipeline.h"

static bool build_set(const struct cidr_list *list, struct cidr_set **set) {
    *set = list->is_set ? cidr_set_new(list->items, list->count) : NULL;
    return *set || !list->is_set;
}

static bool build_routes(struct listener *listener) {
    const struct listener_config *config = listener->config;
    if (config->route_count == 0)
        return true;
    listener->routes = calloc(config->route_count, sizeof listener->routes[0]);
    if (!listener->routes)
        return false;
    struct route *table = NULL;
    for (size_t i = 0; i < config->route_count; i++) {
        struct route *route = &listener->routes[i];
        HASH_ADD_KEYPTR(hh, table, config->routes[i].name, strlen(config->routes[i].name), route);
        if (!hash_added(route))
            return false;
    }
    return true;
}

int listener_init(struct listener *listener, const struct listener_config *config,
                  struct lease *lease) {
    *listener = (struct listener){.config = config, .lease = lease};
    listener->stages = pipeline_stages(config);
    const bool ok = build_set(&config->allow, &listener->allow) &&
                    build_set(&config->deny, &listener->deny) &&
                    build_set(&config->accept_proxy, &listener->proxies) && build_routes(listener);
    return ok ? 0 : -ENOMEM;
}

void listener_clear(struct listener *listener) {
    struct route *table = listener->routes;
    if (table && hash_added(table))
        HASH_CLEAR(hh, table);
    free(listener->routes);
    free(listener->allow);
    free(listener->deny);
    free(listener->proxies);
}

void listener_link(struct listener *listener, const struct pools *pools) {
    const struct listener_config *config = listener->config;
    if (config->to)
        listener->to = pools_find(pools, config->to->name);
    for (size_t i = 0; i < config->route_count; i++)
        listener->routes[i].pool = pools_find(pools, config->routes[i].pool->name);
}

static struct pool *find_route(const struct listener *listener, const char *name) {
    const struct route *route;
    HASH_FIND_STR(listener->routes, name, route);
    return route ? route->pool : NULL;
}

struct pool *listener_route(const struct listener *listener, const char *server_name) {
    struct pool *pool = find_route(listener, server_name);
    char pattern[HOST_MAX + 2] = "*";
    const char *dot = server_name;
    while (!pool && *dot && (dot = strchr(dot + 1, '.'))) {
        memcpy(pattern + 1, dot, strlen(dot) + 1);
        pool = find_route(listener, pattern);
    }
    return pool ? pool : find_route(listener, "*");
}
