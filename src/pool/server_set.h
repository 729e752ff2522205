/*
 * The members that a pool has under one configuration and one answer for each name. Each entry in
 * `servers` is a source of members: an address gives one, and a host name one for each address.
 */
#pragma once

#include "config/part.h"
#include "pool/ca_file.h"
#include "pool/server.h"

struct member {
    struct server *server;
    struct host_name *host_name; /* its source, unless the file gives its address */
    size_t entry;                /* its source's place in `servers` */
    unsigned weight;
    unsigned max_connections;
    bool backup;
    bool looping; /* it leads back to this pool */
};

struct server_set {
    struct pool *pool;
    struct config_part *settings;
    const struct pool_config *config; /* in `settings` */
    struct ca_file *ca;               /* for checks over TLS */
    uint32_t *hash_winners;           /* a cache for source_hash */
    struct member *members;
    size_t count;
    size_t capacity;
};

/* Asks every source for its members. Returns NULL when out of memory. */
struct server_set *server_set_new(struct pool *pool, struct config_part *settings,
                                  struct ca_file *ca);
void server_set_free(struct server_set *set);

/* For sources. `address` is NULL for a host name that has no answer. */
int server_set_add(struct server_set *set, const struct address *address, struct member member);
