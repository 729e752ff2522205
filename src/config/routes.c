#include "config/routes.h"

#include <string.h>

#include "config/keys.h"

bool node_is_route(const struct node *node) {
    for (const struct key *key = route_key.keys; key->name; key++)
        if (node_get(node, key->name))
            return true;
    return false;
}

const struct node *routes_expand(struct loader *loader, const struct node *node) {
    for (size_t i = 0; i < node_item_count(node); i++)
        if (node_is_route(node_item(node, i)))
            return node;
    return node_wrap(loader, "to", node);
}

bool routes_are_short(const struct name_routes *routes) {
    return routes->count == 1 && routes->items->alpn_count == 0 && !routes->items->passthrough;
}

void routes_format(const struct name_routes *routes, struct buffer *out) {
    for (size_t i = 0; i < routes->count; i++) {
        const struct route_config *route = &routes->items[i];
        buffer_printf(out, "%s%s", i > 0 ? ", " : "", route->to->name);
        for (size_t j = 0; j < route->alpn_count; j++)
            buffer_printf(out, " %s %s", j > 0 ? "or" : "for", route->alpn[j]);
        if (route->passthrough)
            buffer_puts(out, " (passthrough)");
    }
}

void rule_name_routes(struct loader *loader, const struct node *node, void *field) {
    const struct name_routes *routes = container_of(field, struct name_routes, items);
    if (routes->count > CONFIG_MAX_ROUTES) {
        loader_error(loader, &node->origin, "a name has at most %d routes", CONFIG_MAX_ROUTES);
        return;
    }
    NAMES(seen, &loader->out_of_memory);
    for (size_t i = 0; i < routes->count; i++) {
        const struct route_config *route = &routes->items[i];
        const struct node *item = node_item(node, i);
        if (i + 1 < routes->count && route->to && route->alpn_count == 0)
            loader_error(loader, &item->origin,
                         "a route without \"alpn\" takes every client, so it must be the last; to "
                         "balance over several servers, list them under one \"to\"");
        for (size_t j = 0; j < route->alpn_count; j++)
            if (route->alpn[j] && names_add(&seen, route->alpn[j], route))
                loader_error(loader, &item->origin,
                             "alpn \"%s\" is in this name's routes twice; only the first would fit",
                             route->alpn[j]);
    }
}

/* Whether the client's own TLS reaches the pool, so that the pool's would go around it. */
static bool is_passed_through(const struct listener_config *listener,
                              const struct route_config *route) {
    return route->passthrough ||
           (!listener->tls.enabled && listener->protocol == PROTOCOL_POSTGRES);
}

static void check_route(struct loader *loader, const struct listener_config *listener,
                        const struct route_config *route) {
    if (listener->protocol == PROTOCOL_HTTP && !listener->tls.enabled &&
        (route->passthrough || route->alpn_count > 0))
        loader_error(loader, &route->origin,
                     "\"%s\" is about TLS, which \"protocol: http\" reads only if the listener has "
                     "\"tls\"",
                     route->passthrough ? "passthrough" : "alpn");
    else if (route->to && route->to->tls.enabled && is_passed_through(listener, route))
        loader_error(loader, route->origin.line ? &route->origin : &route->to->tls.origin,
                     "listener \"%.80s\" passes its clients' TLS through to pool \"%.80s\", which "
                     "has \"tls\" of its own; end TLS on the listener, or give the pool "
                     "\"tls: false\"",
                     listener->name, route->to->name);
}

void routes_check(struct loader *loader, const struct listener_config *listener) {
    for_each_route (route, listener)
        check_route(loader, listener, route);
    if (listener->route_count > 0)
        check_route(loader, listener, &(struct route_config){.to = listener->to});
}
