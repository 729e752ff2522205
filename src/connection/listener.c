#include "connection/listener.h"

#include <stdio.h>

#include "connection/pipeline.h"

void listeners_init(struct listeners *listeners, struct loop *loop) {
    *listeners = (struct listeners){.loop = loop};
    TAILQ_INIT(&listeners->versions);
    TAILQ_INIT(&listeners->terms);
    TAILQ_INIT(&listeners->stats.all);
}

size_t listeners_count_generations(const struct listeners *listeners) {
    size_t count = 0;
    uint64_t generation = 0;
    const struct terms *terms;
    TAILQ_FOREACH (terms, &listeners->terms, link) {
        count += terms->generation > generation;
        generation = MAX(generation, terms->generation);
    }
    return count;
}

static void free_terms(struct task *task) {
    struct terms *terms = container_of(task, struct terms, reference.release);
    TAILQ_REMOVE(&terms->listeners->terms, terms, link);
    listener_stats_put(terms->stats);
    free(terms);
}

struct terms *terms_new(struct listeners *listeners, const struct terms *values,
                        struct listener_stats *stats) {
    cleanup_free struct terms *terms = calloc(1, sizeof *terms);
    if (!terms || !(terms->stats = stats ?: listener_stats_new(&listeners->stats)))
        return NULL;
    memcpy(terms, values, offsetof(struct terms, stats));
    terms->stats->users++;
    terms->reference = (struct reference){1, listeners->loop, {.run = free_terms}};
    terms->listeners = listeners;
    terms->generation = values->generation;
    TAILQ_INSERT_TAIL(&listeners->terms, terms, link);
    return take_pointer(terms);
}

void terms_put(struct terms *terms) {
    if (terms && --terms->reference.count == 0)
        free_terms(&terms->reference.release);
}

static void free_listener(struct task *task) {
    struct listener *listener = container_of(task, struct listener, reference.release);
    if (listener->listeners)
        TAILQ_REMOVE(&listener->listeners->versions, listener, link);
    terms_put(listener->terms);
    pool_put(listener->to);
    struct route *table = listener->routes;
    for (size_t i = 0; table && i < listener->route_count; i++)
        pool_put(table[i].pool);
    if (table && hash_added(table))
        HASH_CLEAR(hh, table);
    free(listener->routes);
    tls_context_put(listener->tls);
    free(listener->allow);
    free(listener->deny);
    free(listener->proxies);
    config_part_put(listener->settings);
    free(listener);
}

void listener_put(struct listener *listener) {
    if (listener && --listener->reference.count == 0)
        free_listener(&listener->reference.release);
}

static int build_set(const struct cidr_list *list, struct cidr_set **set) {
    return !list->is_set || (*set = cidr_set_new(list->items, list->count)) ? 0 : -ENOMEM;
}

static int build_routes(struct listener *listener) {
    const struct listener_config *config = listener->config;
    size_t count = 0;
    for (size_t i = 0; i < config->route_count; i++)
        count += config->routes[i].count;
    if (count == 0)
        return 0;
    listener->routes = calloc(count, sizeof listener->routes[0]);
    if (!listener->routes)
        return -ENOMEM;
    struct route *table = NULL;
    for (size_t i = 0; i < config->route_count; i++) {
        const struct name_routes *named = &config->routes[i];
        struct route *first = &listener->routes[listener->route_count];
        for (size_t j = 0; j < named->count; j++) {
            first[j] = (struct route){.config = &named->items[j], .is_last = j + 1 == named->count};
            listener->routes_by_alpn |= named->items[j].alpn_count > 0;
        }
        listener->route_count += named->count;
        HASH_ADD_KEYPTR(hh, table, named->name, strlen(named->name), first);
        if (!hash_added(first))
            return -ENOMEM;
    }
    return 0;
}

struct listener *listener_new(struct config_part *settings) {
    struct listener *listener = settings ? malloc(sizeof *listener) : NULL;
    if (!listener) {
        config_part_put(settings);
        return NULL;
    }
    const struct listener_config *config = settings->listener;
    *listener = (struct listener){.config = config,
                                  .handlers = pipeline_handlers_for(config),
                                  .reference = {.count = 1, .release.run = free_listener},
                                  .settings = settings};
    if (build_set(&config->allow, &listener->allow) < 0 ||
        build_set(&config->deny, &listener->deny) < 0 ||
        build_set(&config->accept_proxy, &listener->proxies) < 0 || build_routes(listener) < 0)
        listener_put(take_pointer(listener));
    return listener;
}

static int link_pool(const struct pools *pools, const struct pool_config *config,
                     struct pool **pool) {
    *pool = pools_find(pools, config->name) ?: pools_find_by_former_name(pools, config->name);
    if (!*pool)
        return -ENOENT;
    (*pool)->users++;
    return 0;
}

int listener_link_pools(struct listener *listener, const struct pools *pools) {
    const struct listener_config *config = listener->config;
    int result = config->to ? link_pool(pools, config->to, &listener->to) : 0;
    for (size_t i = 0; i < listener->route_count && result == 0; i++)
        result = link_pool(pools, listener->routes[i].config->to, &listener->routes[i].pool);
    return result;
}

void listener_set_terms(struct listener *listener, struct terms *terms) {
    reference_get(&terms->reference);
    listener->terms = terms;
    listener->listeners = terms->listeners;
    listener->reference.owner = terms->listeners->loop;
    TAILQ_INSERT_TAIL(&terms->listeners->versions, listener, link);
}

int listener_set_stats(struct listener *listener, struct listeners *listeners,
                       struct listener_stats *stats) {
    const struct listener_config *config = listener->config;
    struct terms values;
    memset(&values, 0, sizeof values); /* the padding is compared too */
    snprintf(values.name, sizeof values.name, "%s", config->name);
    values.is_echo = config->mode == MODE_ECHO;
    values.logs_idle = config->on_idle == ON_IDLE_LOG;
    values.offloads = config->offload && config->mode != MODE_ECHO;
    values.bandwidth = config->limits.bandwidth;
    values.idle = config->timeouts.idle;
    values.read_idle = config->timeouts.read_idle;
    values.write_idle = config->timeouts.write_idle;
    values.half_closed = config->timeouts.half_closed;
    values.keepalive = config->keepalive;

    struct terms *terms = stats && stats->listener ? stats->listener->terms : NULL;
    if (terms && memcmp(terms, &values, offsetof(struct terms, stats)) == 0) {
        listener_set_terms(listener, terms);
        return 0;
    }
    terms = terms_new(listeners, &values, stats);
    if (!terms)
        return -ENOMEM;
    listener_set_terms(listener, terms);
    terms_put(terms);
    return 0;
}

void listener_publish(struct listener *listener) {
    struct terms *terms = listener->terms;
    terms->generation = listener->listeners->generation;
    TAILQ_REMOVE(&listener->listeners->terms, terms, link);
    TAILQ_INSERT_TAIL(&listener->listeners->terms, terms, link);
    terms->stats->listener = listener;
    terms->stats->is_echo = terms->is_echo;
    terms->stats->counts_sources = listener->config->limits.per_source > 0;
    if (listener->config->listen_count > 0)
        terms->stats->first_port = listener->config->listen[0].address.port;
    strcpy(terms->stats->name, terms->name);
}

int listener_port_offset(const struct listener *listener, uint16_t port, unsigned port_count) {
    const struct listener_config *config = listener->config;
    for (size_t i = 0; i < config->listen_count; i++) {
        const struct endpoint *range = &config->listen[i].address;
        if (port < range->port || port > MAX(range->port, range->last_port))
            continue;
        int offset = port - range->port;
        /* A reload has resized both ranges since the client came, perhaps at their lower ends. */
        if (endpoint_port_count(range) != port_count)
            offset += config->listen[0].address.port - listener->terms->stats->first_port;
        return offset >= 0 && offset < (int)port_count ? offset : -ERANGE;
    }
    return -ERANGE;
}

const char *route_protocol(const struct route *route, const struct hello_alpn *offered) {
    for (size_t i = 0; i < route->config->alpn_count; i++)
        if (hello_offers(offered, route->config->alpn[i]))
            return route->config->alpn[i];
    return NULL;
}

static bool route_fits(const struct route *route, const struct hello_alpn *offered) {
    if (route->config->alpn_count == 0)
        return offered || !route->config->passthrough;
    return offered && route_protocol(route, offered);
}

static const struct route *find_route(const struct listener *listener, const char *name,
                                      const struct hello_alpn *offered) {
    const struct route *route;
    HASH_FIND_STR(listener->routes, name, route);
    while (route && !route_fits(route, offered))
        route = route->is_last ? NULL : route + 1;
    return route;
}

const struct route *listener_route(const struct listener *listener, const char *server_name,
                                   const struct hello_alpn *offered) {
    const struct route *route = find_route(listener, server_name, offered);
    char pattern[HOST_MAX + 2] = "*";
    const char *dot = server_name;
    while (!route && *dot && (dot = strchr(dot + 1, '.'))) {
        memcpy(pattern + 1, dot, strlen(dot) + 1);
        route = find_route(listener, pattern, offered);
    }
    return route ?: find_route(listener, "*", offered);
}
