/* Joins listeners to their pools, once all of both have been read. */
#include "config/build.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "config/read.h"
#include "config/routes.h"
#include "config/syntax.h"

/* Each suggestion looks at every pool, so a file with thousands of bad names gets only a few. */
#define SUGGESTIONS_MAX 20

struct linker {
    struct loader *loader;
    struct names by_name;
    const char **names; /* of the pools that are not written in place */
    size_t name_count;
    unsigned suggestions;
};

static const struct pool_config *find_named(struct linker *linker, const struct target *target) {
    const char *name = target->pool.name;
    const struct pool_config *pool = names_find(&linker->by_name, name);
    if (pool)
        return pool;
    if (target->written) {
        loader_error(linker->loader, &target->origin,
                     "\"%.80s\" is neither a pool's name nor an address with a port",
                     target->written->text);
        return NULL;
    }
    const char *nearest = linker->suggestions++ < SUGGESTIONS_MAX
                              ? text_nearest(name, linker->names, linker->name_count)
                              : NULL;

    char text[REASON_MAX];
    struct buffer hint = BUFFER_OVER(text);
    if (syntax_diagnose(name, &hint) == 0) {
        if (nearest) {
            buffer_printf(&hint, "did you mean \"%.80s\"?", nearest);
        } else if (endpoint_parse(name, &(struct endpoint){0}, &hint) == -EDESTADDRREQ) {
            buffer_clear(&hint);
            buffer_printf(&hint, "an address needs a port, as in %.80s:80", name);
        }
    }
    loader_error(linker->loader, &target->origin, "unknown pool \"%.80s\"; %s", name,
                 buffer_text(&hint));
    return NULL;
}

/* Returns the config's pool for what a listener's `to`, or one of its routes, was read as. */
static const struct pool_config *link_target(struct linker *linker,
                                             const struct pool_config *unlinked,
                                             const char *listener, const char *route) {
    const struct target *target = (const struct target *)unlinked;
    if (!target || !target->pool.in_place)
        return target ? find_named(linker, target) : NULL;
    const struct pool_config *named =
        target->pool.name ? names_find(&linker->by_name, target->pool.name) : NULL;
    if (named) /* its name reads as a port range too */
        return named;
    struct loader *loader = linker->loader;
    char name[512];
    snprintf(name, sizeof name, "%s%s%s", listener, route ? ":" : "", route ?: "");
    if (names_find(&linker->by_name, name))
        loader_error(loader, &target->origin,
                     "a pool written in place takes its listener's name, and there is already a "
                     "pool \"%.80s\"; rename one of them",
                     name);
    struct pool_config *pool = &loader->config->pools[loader->config->pool_count++];
    *pool = target->pool;
    pool->name = arena_copy(loader->store, name, strlen(name));
    return pool;
}

/* The route for any protocol has no number, so its pool keeps its name when others are added. */
static void link_routes(struct linker *linker, const char *listener,
                        const struct name_routes *routes) {
    for (size_t i = 0; i < routes->count; i++) {
        struct route_config *route = &routes->items[i];
        char name[HOST_MAX + sizeof ":18446744073709551615"];
        snprintf(name, sizeof name, "%.*s:%zu", HOST_MAX, routes->name, i + 1);
        route->to =
            link_target(linker, route->to, listener, route->alpn_count > 0 ? name : routes->name);
    }
}

void link_pools(struct loader *loader) {
    struct config *config = loader->config;
    size_t count = config->pool_count;
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct listener_config *listener = &config->listeners[i];
        count += listener->to && listener->to->in_place;
        for_each_route (route, listener)
            count += route->to && route->to->in_place;
    }
    struct pool_config *pools = arena_new(loader->store, count, sizeof *pools);
    struct linker linker = {
        .loader = loader,
        .by_name.failed = &loader->out_of_memory,
        .names = arena_new(&loader->scratch, config->pool_count, sizeof *linker.names),
        .name_count = config->pool_count,
    };
    if (!pools || !linker.names)
        return;
    for (size_t i = 0; i < config->pool_count; i++) {
        pools[i] = config->pools[i];
        linker.names[i] = pools[i].name;
        names_add(&linker.by_name, pools[i].name, &pools[i]);
    }
    config->pools = pools;

    for (size_t i = 0; i < config->listener_count; i++) {
        struct listener_config *listener = &config->listeners[i];
        listener->to = link_target(&linker, listener->to, listener->name, NULL);
        for (size_t j = 0; j < listener->route_count; j++)
            link_routes(&linker, listener->name, &listener->routes[j]);
        routes_check(loader, listener);
    }
    names_free(&linker.by_name);
}
