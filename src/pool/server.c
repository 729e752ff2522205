#include "pool/server.h"

#include <stdio.h>
#include <strings.h>
#include <xxhash.h>

#include "pool/balance.h"
#include "pool/host_name.h"

struct server *server_get(struct pool *pool, const char *label, const struct address *address) {
    const size_t length = strlen(label);
    struct server *server;
    HASH_FIND(hh, pool->servers, label, length, server);
    if (server || !(server = calloc(1, sizeof *server + length + 1)))
        return server;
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

void selector_parse(const char *text, struct selector *selector) {
    const char *slash = strncmp(text, "unix:/", 6) == 0 ? NULL : strchr(text, '/');
    const char *host = slash ? slash + 1 : text;
    snprintf(selector->pool, sizeof selector->pool, "%.*s", slash ? (int)(slash - text) : 0, text);

    /* Labels are in the normal spelling. */
    struct endpoint endpoint;
    struct ip ip;
    char normal[ADDRESS_TEXT_MAX];
    if (ip_parse(host, &ip, NULL) == 0) {
        snprintf(selector->host, sizeof selector->host, ip_is_v4(&ip) ? "%s" : "[%s]",
                 ip_format(&ip, normal));
    } else if (endpoint_parse(host, &endpoint, NULL) == 0 && endpoint.kind == ENDPOINT_ADDRESS) {
        address_format(&endpoint.address, selector->host);
    } else {
        snprintf(selector->host, sizeof selector->host, "%s", host);
    }
}

/* Whether `text` is `wanted`, alone or followed by a colon and more: a port, or a route. */
static bool starts_with_part(const char *text, const char *wanted,
                             int (*compare)(const char *, const char *, size_t)) {
    const size_t length = strlen(wanted);
    return compare(text, wanted, length) == 0 && (text[length] == '\0' || text[length] == ':');
}

static bool matches_name(const struct server *server, const struct selector *selector) {
    return server->host_name &&
           starts_with_part(server->host_name->label, selector->host, strncasecmp);
}

bool server_matches(struct server *server, const struct selector *selector) {
    if (selector->pool[0] && !starts_with_part(server->pool->name, selector->pool, strncmp))
        return false;
    if (starts_with_part(server->label, selector->host, strncmp))
        return true;
    pthread_mutex_lock(&server->pool->lock);
    const bool matches = matches_name(server, selector);
    pthread_mutex_unlock(&server->pool->lock);
    return matches;
}

struct server_counts server_counts(struct server *server) {
    pthread_mutex_lock(&server->pool->lock);
    const struct server_counts counts = {server->active, server->connections, server->failures};
    pthread_mutex_unlock(&server->pool->lock);
    return counts;
}

bool server_is_in_use(struct server *server) {
    pthread_mutex_lock(&server->pool->lock);
    const bool in_use = server->active > 0 || server->tried_by > 0;
    pthread_mutex_unlock(&server->pool->lock);
    return in_use;
}

bool server_is_lost(struct server *server) {
    struct pool *pool = server->pool;
    pthread_mutex_lock(&pool->lock);
    const bool lost = server->health == HEALTH_DOWN && pool->set->config->on_down == ON_DOWN_CLOSE;
    pthread_mutex_unlock(&pool->lock);
    return lost;
}

bool server_is_removed(const struct server *server) {
    return !server->listed || server->pool->is_removed;
}

bool server_is_forgotten(struct server *server) {
    return server_is_removed(server) && server_counts(server).active == 0;
}

const char *server_state_name(struct server *server) {
    if (server->drained)
        return server_counts(server).active > 0 ? "draining" : "drained";
    if (server->looping || server->health == HEALTH_DOWN)
        return "down";
    return server->health == HEALTH_UP ? "up" : "checking";
}

void server_set_health(struct server *server, enum health health, const char *cause) {
    struct pool *pool = server->pool;
    if (server->health == health)
        return;
    server->changed_at = loop_now(pool->pools->loop);
    pthread_mutex_lock(&pool->lock);
    server->health = health;
    balance_update(server, server->changed_at);
    pthread_mutex_unlock(&pool->lock);

    log_write(health == HEALTH_UP ? LEVEL_INFO : LEVEL_WARNING, "server %s/%s is %s: %s",
              pool->name, server->label, health == HEALTH_UP ? "up" : "down", cause);
    if (server_is_lost(server))
        pool->pools->hooks->server_lost(pool->pools);
}

void server_set_drained(struct server *server, const struct selector *selector, bool drained) {
    struct pool *pool = server->pool;
    if (matches_name(server, selector))
        server->host_name->drained = drained;
    if (server->drained == drained)
        return;
    server->changed_at = loop_now(pool->pools->loop);
    pthread_mutex_lock(&pool->lock);
    server->drained = drained;
    balance_update(server, server->changed_at);
    pthread_mutex_unlock(&pool->lock);
    log_info("server %s/%s is %s", pool->name, server->label,
             drained ? "taken out of service" : "back in service");
}
