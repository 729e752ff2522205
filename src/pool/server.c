#include "pool/server.h"

#include <stdio.h>
#include <strings.h>

#include "base/memory.h"
#include "pool/availability.h"
#include "pool/balance.h"
#include "pool/health.h"
#include "pool/host_name.h"
#include "pool/slow_start.h"

struct server *server_get(struct pool *pool, const char *label, const struct address *address) {
    const size_t length = strlen(label);
    struct server *server;
    HASH_FIND(hh, pool->servers, label, length, server);
    if (server || !(server = calloc(1, sizeof *server + length + 1)))
        return server;
    memcpy(server->label, label, length + 1);
    server->pool = pool;
    server->id = ++pool->pools->last_server_id;
    struct endpoint endpoint;
    server->port_count =
        endpoint_parse(label, &endpoint, NULL) == 0 ? endpoint_port_count(&endpoint) : 1;
    server->weight = server->share = 1;
    server->changed_at = loop_now(pool_loop(pool));
    if (address)
        server->address = *address;
    server->traffic = alloc_isolated(pool->pools->worker_count * sizeof *server->traffic);
    if (server->traffic)
        HASH_ADD_KEYPTR(hh, pool->servers, server->label, length, server);
    if (!hash_added(server)) {
        free(server->traffic);
        free(server);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&pool->unlisted, server, link);
    return server;
}

bool server_is_resized_to(const struct server *before, const struct server *after) {
    if (!after || before->member || before->port_count == 1 || after->port_count == 1)
        return false;
    const unsigned old = address_port(&before->address), new = address_port(&after->address);
    return address_same_host(&before->address, &after->address) &&
           old < new + after->port_count &&new < old + before->port_count;
}

void server_free(struct server *server) {
    struct pool *pool = server->pool;
    health_stop(server);
    slow_start_stop(server);
    pthread_mutex_lock(&pool->lock);
    availability_clear_suspicion(server);
    if (pool->active == server)
        pool->active = NULL;
    pthread_mutex_unlock(&pool->lock);
    server_set_host_name(server, NULL);
    TAILQ_REMOVE(&pool->unlisted, server, link);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a table with an item is not empty */
    HASH_DEL(pool->servers, server);
    free(server->traffic);
    free(server);
}

void server_set_host_name(struct server *server, struct host_name *name_or_null) {
    if (name_or_null)
        name_or_null->users++;
    if (server->host_name)
        host_name_put(server->host_name);
    server->host_name = name_or_null;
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
        endpoint.bare_port = false;
        endpoint_format(&endpoint, selector->host);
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
    return (server->name[0] && strcmp(server->name, selector->host) == 0) ||
           (server->host_name &&
            starts_with_part(server->host_name->label, selector->host, strncasecmp));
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
    const struct server_counts counts = {server->active, server->connections, server->failures,
                                         server->state_changes};
    pthread_mutex_unlock(&server->pool->lock);
    return counts;
}

bool server_is_in_use(struct server *server) {
    pthread_mutex_lock(&server->pool->lock);
    const bool in_use = server->active > 0 || server->tried_by > 0;
    pthread_mutex_unlock(&server->pool->lock);
    return in_use;
}

/* Needs the lock. */
static enum outcome outcome_for(const struct server *server) {
    const struct pool *pool = server->pool;
    const bool is_down = server->health == HEALTH_DOWN;
    if (pool_config(pool)->on_down == ON_DOWN_CLOSE &&
        (is_down || server->has_moved || availability_is_superseded(server)))
        return CONNECTIONS_END;
    if (!pool_fails_over(pool) || server == pool->active ||
        server_is_resized_to(server, pool->active))
        return CONNECTIONS_STAY;
    if (server->drain_ends != 0 && !is_down)
        return CONNECTIONS_DRAIN;
    /* Until another takes over there is no second writer, and a check may have been wrong. */
    return pool->active ? CONNECTIONS_END : CONNECTIONS_STAY;
}

enum outcome server_outcome(struct server *server) {
    pthread_mutex_lock(&server->pool->lock);
    const enum outcome outcome = outcome_for(server);
    pthread_mutex_unlock(&server->pool->lock);
    return outcome;
}

/* Some protocols always seem to wait for a reply, so these deadlines are spread out too. */
nanos server_drain_deadline(struct server *server, nanos turn) {
    pthread_mutex_lock(&server->pool->lock);
    const double turns = (double)(server->drain_ends - server->drain_starts) * DRAIN_TURNS_SHARE;
    const double ahead = MAX(turns - (double)(turn - server->drain_starts), 0);
    nanos deadline = server->drain_ends;
    if (outcome_for(server) == CONNECTIONS_STAY)
        deadline =
            server->drained ? deadline - (nanos)(ahead * (1 / DRAIN_TURNS_SHARE - 1)) : NEVER;
    pthread_mutex_unlock(&server->pool->lock);
    return deadline;
}

bool server_is_removed(const struct server *server) {
    return !server->member || server->pool->is_removed;
}

bool server_is_forgotten(struct server *server) {
    return server_is_removed(server) && server_counts(server).active == 0;
}

enum server_state server_state(const struct server *server) {
    if (server->drained)
        return SERVER_DRAINED;
    if (server->looping || server->health == HEALTH_DOWN)
        return SERVER_DOWN;
    if (server->back_off != 0)
        return SERVER_FAILING;
    return server->health == HEALTH_UP ? SERVER_UP : SERVER_CHECKING;
}

bool server_is_down(struct server *server) {
    pthread_mutex_lock(&server->pool->lock);
    const enum server_state state = server_state(server);
    pthread_mutex_unlock(&server->pool->lock);
    return state == SERVER_DOWN || state == SERVER_FAILING;
}

const char *server_state_name(struct server *server) {
    pthread_mutex_lock(&server->pool->lock);
    const enum server_state state = server_state(server);
    const bool has_connections = server->active > 0;
    pthread_mutex_unlock(&server->pool->lock);
    return state == SERVER_DRAINED && has_connections ? "draining" : server_state_names[state];
}

void server_set_health(struct server *server, enum health health, const char *cause) {
    struct pool *pool = server->pool;
    if (server->health == health)
        return;
    log_write(health == HEALTH_UP ? LEVEL_INFO : LEVEL_WARNING, "server %s/%s is %s: %s",
              pool->name, server->label, health == HEALTH_UP ? "up" : "down", cause);
    server->changed_at = loop_now(pool_loop(pool));
    pthread_mutex_lock(&pool->lock);
    if (health == HEALTH_UP && (server->health == HEALTH_DOWN || server->is_newcomer))
        slow_start_begin(server);
    server->state_changes += server->health != HEALTH_UNKNOWN;
    server->health = health;
    server->is_newcomer = server->is_rising = false;
    balance_update(server, server->changed_at);
    pthread_mutex_unlock(&pool->lock);
    pool_review_connections(server);
}

void server_mark_drained(struct server *server, bool drained) {
    if (server->drained == drained)
        return;
    server->drained = drained;
    server->changed_at = loop_now(pool_loop(server->pool));
    log_info("server %s/%s is %s", server->pool->name, server->label,
             drained ? "taken out of service" : "back in service");
    if (drained)
        return;
    slow_start_begin(server);
    /* The connections of a failover pool's last server must still end. */
    if (!pool_fails_over(server->pool))
        server->drain_starts = server->drain_ends = 0;
}

void server_set_drained(struct server *server, const struct selector *selector, bool drained,
                        nanos over) {
    struct pool *pool = server->pool;
    const nanos now = loop_now(pool_loop(pool));
    if (server->host_name && matches_name(server, selector))
        server->host_name->drained = drained;
    pthread_mutex_lock(&pool->lock);
    if (over > 0) {
        server->drain_starts = now;
        server->drain_ends = now + over;
    }
    server_mark_drained(server, drained);
    balance_update(server, now);
    pthread_mutex_unlock(&pool->lock);
}
