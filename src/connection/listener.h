/*
 * One version of a listener, in the form that its connections use. It never changes once it is
 * published. A connection holds it only while it is set up, and after that just its terms.
 */
#pragma once

#include "connection/listener_stats.h"
#include "loop/reference.h"
#include "pool/pool.h"
#include "wire/hello.h"

/* All the settings that still matter once a connection relays. */
struct terms {
    char name[LISTENER_NAME_SIZE];
    bool is_echo;
    bool logs_idle; /* instead of closing */
    bool offloads;
    uint64_t bandwidth;
    nanos idle;
    nanos read_idle;
    nanos write_idle;
    nanos half_closed;
    nanos keepalive;

    /* Not settings. Versions of a listener that agree up to here share their terms. */
    struct listener_stats *stats;
    struct reference reference;
    struct listeners *listeners;
    uint64_t generation; /* of the newest configuration that has them */
    uint32_t number;     /* in the upgrade state that is being written */
    TAILQ_ENTRY(terms) link;
};

struct route {
    const struct route_config *config;
    struct pool *pool;
    bool is_last;      /* of its name's, which follow one another */
    UT_hash_handle hh; /* in the first of them */
};

struct listener {
    const struct listener_config *config; /* in `settings` */
    struct terms *terms;
    uint32_t handlers;      /* a bit for each in its pipeline */
    struct cidr_set *allow; /* each is NULL if unset */
    struct cidr_set *deny;
    struct cidr_set *proxies;
    struct tls_context *tls;
    struct pool *to;
    struct route *routes; /* an array, and the head of a table by name */
    size_t route_count;
    bool routes_by_alpn;

    struct reference reference;
    struct config_part *settings;
    struct listeners *listeners; /* NULL until listener_set_terms() */
    uint32_t number;             /* in the upgrade state that is being written */
    TAILQ_ENTRY(listener) link;
};

/* All that exist, in force or kept by connections. The main loop owns them. */
struct listeners {
    struct loop *loop;
    TAILQ_HEAD(, listener) versions;
    TAILQ_HEAD(, terms) terms; /* in the order of their generations */
    struct listener_stats_list stats;
    uint64_t generation; /* of the configuration in force */
};

void listeners_init(struct listeners *listeners, struct loop *loop);

/* How many configurations are in use: the one in force, and older ones whose terms are. */
size_t listeners_count_generations(const struct listeners *listeners);

/* Any thread. Takes over `settings`, which may be NULL. Returns NULL when out of memory. */
struct listener *listener_new(struct config_part *settings);

/* The rest is for the main loop. This drops a reference; `listener` may be NULL. */
void listener_put(struct listener *listener);

/* Makes it a user of its pools. Returns 0, or -ENOENT if one is missing. */
int listener_link_pools(struct listener *listener, const struct pools *pools);

/* Gives it terms that count into `stats`, or into new ones if that is NULL. */
int listener_set_stats(struct listener *listener, struct listeners *listeners,
                       struct listener_stats *stats);
void listener_set_terms(struct listener *listener, struct terms *terms);

/* Makes it the version in force, in the present generation. */
void listener_publish(struct listener *listener);

/*
 * Any thread. The first route that fits, of the exact name, then of the longest wildcard, then of
 * "*"; or NULL. `offered` is NULL once it is too late to pass TLS through or to choose a protocol.
 */
const struct route *listener_route(const struct listener *listener, const char *server_name,
                                   const struct hello_alpn *offered);

/* Any thread. The first of the route's protocols that the client offers, or NULL. */
const char *route_protocol(const struct route *route, const struct hello_alpn *offered);

/*
 * Any thread. Where a client of `port` goes in a server's range of `port_count` ports, counting
 * from 0; or -ERANGE if a reload has taken that port away.
 */
int listener_port_offset(const struct listener *listener, uint16_t port, unsigned port_count);

/* A copy of `values` with one reference. Returns NULL when out of memory. */
struct terms *terms_new(struct listeners *listeners, const struct terms *values,
                        struct listener_stats *stats);
void terms_put(struct terms *terms);

/* In listener_state.c. Settings do not change during an upgrade, so they are saved before its
 * pause. */
void listeners_save_settings(struct listeners *listeners, struct state_writer *writer);
void listeners_save_counters(const struct listeners *listeners, struct state_writer *writer);

/* The caller gets a reference to each listener and all terms, and the pools must be there. */
int listeners_restore(struct listeners *listeners, const struct pools *pools,
                      struct state_reader *reader);
