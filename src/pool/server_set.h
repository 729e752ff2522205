/*
 * A pool's members under one configuration. Each entry in `servers` is a source of members: an
 * address gives one, and a name one for each address in its latest answer.
 */
#pragma once

#include "config/part.h"
#include "pool/server.h"
#include "tls/context.h"

/* One address that one source gives. */
struct member {
    struct server *server;
    struct member_source *source;
    struct member *next; /* the same address from a later source, which counts only after this */
    const char *host;    /* in its name's targets, which outlast the members built from them */
    unsigned weight;
    unsigned rank; /* of its SRV priority, from 0 */
    bool is_alias; /* an IPv6 address of a host that has an IPv4 one too */
    bool looping;  /* it leads back to this pool */
};

struct member_list {
    struct member *items; /* by rank */
    size_t count;
};

struct member_source {
    const struct server_config *entry;
    struct host_name *name; /* NULL if the file gives an address */
    struct member_list members;
    struct member_source *next_standby;

    /* Which of its members serve, under the pool's lock. The others are in reserve. */
    unsigned serving_rank;
    bool serves_aliases;
};

/* Each is NULL for plain TCP. */
struct pool_tls {
    struct tls_context *traffic;
    struct tls_context *checks;
};

struct server_set {
    struct pool *pool;
    struct config_part *settings;
    const struct pool_config *config; /* in `settings` */
    struct pool_tls tls;              /* filled in before the set is committed */
    struct hash_slot *hash_slots;     /* a cache for source_hash */
    struct member_source *standbys;   /* backups and SRV names, in file order */
    size_t source_count;
    struct member_source sources[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments name new variables */
#define for_each_source(source, set)                                                               \
    for (struct member_source *source = (set)->sources;                                            \
         source < (set)->sources + (set)->source_count; source++)

#define for_each_member(each, list)                                                                \
    for (struct member *each = (list)->items;                                                      \
         (list)->count > 0 && each < (list)->items + (list)->count; each++)

/* Each listed server once, in file order. */
#define for_each_server(server_, set)                                                              \
    for_each_source (source_, set)                                                                 \
        for_each_member (member_, &source_->members)                                               \
            for (struct server *server_ = member_->server; server_ && server_->member == member_;  \
                 server_ = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Asks every source for its members. Returns NULL when out of memory. */
struct server_set *server_set_new(struct pool *pool, struct config_part *settings);
void server_set_free(struct server_set *set);

/* Drops the sources, and keeps the other settings. */
void server_set_empty(struct server_set *set);

/* What the source gives now. A name without a usable address gives one member that has none. */
int member_list_build(struct member_list *list, const struct server_set *set,
                      struct member_source *source);
void member_list_free(struct member_list *list);
