#include "pool/membership.h"

#include <stdio.h>

#include "pool/availability.h"
#include "pool/health.h"
#include "pool/host_name.h"
#include "pool/rendezvous.h"
#include "pool/slow_start.h"

/* Why members are listed. */
struct change {
    bool is_reload;
    bool is_start; /* so a first result decides: nobody that clients should prefer is there */
    size_t position, count; /* which spread the first turns of round robin */
};

/* A server's members are in file order, as the sources are in memory. */
static void link_member(struct member *member) {
    struct member **place = &member->server->member;
    while (*place && (*place)->source <= member->source)
        place = &(*place)->next;
    member->next = *place;
    *place = member;
}

static void unlink_member(const struct member *member) {
    struct member **place = &member->server->member;
    while (*place != member)
        place = &(*place)->next;
    *place = member->next;
}

static void unlist(struct server *server) {
    struct pool *pool = server->pool;
    server->is_listed = false;
    server->unlisted_at = loop_now(pool_loop(pool));
    server->tls_name = NULL;
    TAILQ_REMOVE(&pool->listed, server, link);
    TAILQ_INSERT_TAIL(&pool->unlisted, server, link);
    pool->listed_count--;
    availability_update(server);
}

/* The file's word counts at each reload; `drain` and `enable` count in between. */
static void take_drain_mark(struct server *server, const struct change *change) {
    const struct member_source *source = server->member->source;
    if (source->name && source->name != server->host_name)
        server->drained |= source->name->drained;
    if (source->entry->drain ? change->is_reload || !server->is_drained_by_file
                             : server->is_drained_by_file)
        server_mark_drained(server, source->entry->drain);
    server->is_drained_by_file = source->entry->drain;
}

/* Gives the server the values of its first member. */
static void list(struct server *server, struct change *change) {
    struct pool *pool = server->pool;
    const struct member *member = server->member;
    const struct server_config *entry = member->source->entry;
    const bool is_new = !server->is_listed;
    if (is_new) {
        TAILQ_REMOVE(&pool->unlisted, server, link);
        TAILQ_INSERT_HEAD(&pool->listed, server, link);
        pool->listed_count++;
        server->is_listed = true;
        server->has_moved = false;
    }
    if (member->looping && !server->looping)
        log_error("server %s/%s is down: it leads back to this proxy's own listener, in a loop",
                  pool->name, server->label);
    const bool is_preferred = !entry->backup && member->rank == 0 && !member->is_alias;
    const uint64_t seed = rendezvous_seed(server, entry->hash_port);
    const bool moves_clients =
        is_new || is_preferred != server->is_preferred || seed != server->seed;
    server->seed = seed;
    server->is_preferred = is_preferred;
    server->looping = member->looping;
    server->weight = member->weight;
    server->backup = entry->backup;
    server->max_connections = entry->max_connections;
    server->tls_name = member->host;
    snprintf(server->name, sizeof server->name, "%s", entry->name ?: "");
    take_drain_mark(server, change);
    server_set_host_name(server, member->source->name);
    health_configure(server, change->is_start);
    slow_start_resume(server);
    if (moves_clients)
        rendezvous_note_change(server);
    availability_stagger(server, change->position++, change->count);
    availability_update(server);
}

/* If a change takes away the last such server, those that it brings stand in its place. */
static bool has_primary(const struct pool *pool) {
    return pool_fails_over(pool) ? pool->active && pool->active->is_listed
                                 : pool->serving_count > 0;
}

static void stop_following(struct server_set *set) {
    for_each_source (source, set)
        if (source->name && source->name->source == source)
            source->name->source = NULL;
}

/* A name that the file gives twice counts once, as an address does. */
static void start_following(struct member_source *source) {
    if (source->name && source->name->source)
        member_list_free(&source->members);
    else if (source->name)
        source->name->source = source;
}

static void unlink_all(struct pool *pool) {
    struct server *server;
    TAILQ_FOREACH (server, &pool->listed, link)
        server->member = NULL;
}

static void unlist_leavers(struct server_set *old) {
    for_each_source (source, old)
        for_each_member (member, &source->members)
            if (member->server->is_listed && !member->server->member)
                unlist(member->server);
}

/* A server is known by its whole range, but an entry whose range was resized is the same machine.
 */
static void follow_resized_ranges(struct pool *pool, const struct server_set *old) {
    for (size_t i = 0; i < MIN(old->source_count, pool->set->source_count); i++) {
        if (old->sources[i].name || pool->set->sources[i].name)
            continue;
        const struct server *before = old->sources[i].members.items->server;
        struct server *after = pool->set->sources[i].members.items->server;
        if (after->is_listed || !server_is_resized_to(before, after))
            continue;
        after->drained = before->drained;
        after->is_drained_by_file = before->is_drained_by_file;
        after->checked = before->checked;
        after->health = before->health;
        if (pool->active == before)
            pool->active = after;
    }
}

void membership_replace_set(struct pool *pool, struct server_set *old) {
    struct change change = {.is_reload = !pool->is_restored,
                            .is_start =
                                !old || old->source_count == 0 ||
                                old->config->check.enabled != pool_config(pool)->check.enabled};
    pool->is_changing = true;
    unlink_all(pool);
    if (old)
        stop_following(old);
    for_each_source (source, pool->set) {
        start_following(source);
        for_each_member (member, &source->members)
            link_member(member);
        change.count += source->members.count;
    }
    const bool had_primary = has_primary(pool);
    if (old) {
        follow_resized_ranges(pool, old);
        unlist_leavers(old);
    }
    change.is_start |= had_primary && !has_primary(pool);
    for_each_server (server, pool->set)
        list(server, &change);
    pool->is_changing = false;
    for_each_source (source, pool->set)
        availability_choose_members(source);
}

void membership_replace_members(struct pool *pool, struct member_source *source,
                                const struct member_list *old) {
    const struct server *first = old->items[0].server;
    struct change change = {.is_start = !server_has_address(first) &&
                                        first->health == HEALTH_UNKNOWN && !first->is_newcomer,
                            .count = source->members.count};
    pool->is_changing = true;
    for_each_member (member, old)
        unlink_member(member);
    for_each_member (member, &source->members)
        link_member(member);
    const bool had_primary = has_primary(pool);
    bool any_left = false;
    for_each_member (member, old) {
        struct server *server = member->server;
        if (server->member && server->member->source != source) {
            list(server, &(struct change){.count = 1});
        } else if (!server->member && server->is_listed) {
            server->has_moved = any_left = true;
            unlist(server);
        }
    }
    change.is_start |= had_primary && !has_primary(pool);
    if (any_left)
        rendezvous_forget_unlisted(pool->set);
    for_each_member (member, &source->members)
        if (member->server->member == member)
            list(member->server, &change);
    pool->is_changing = false;
    availability_choose_members(source);
}

void membership_remove_all(struct pool *pool) {
    unlink_all(pool);
    stop_following(pool->set);
    unlist_leavers(pool->set);
    rendezvous_forget_unlisted(pool->set);
}
