/* One address in one pool. A connection that was granted a server keeps it alive. */
#pragma once

#include "base/endpoint.h"
#include "base/hash.h"
#include "loop/loop.h"

#define CAUSE_MAX 160

/* The upgrade state stores these numbers. */
enum health {
    HEALTH_UNKNOWN, /* before the first check, or the first answer for its name */
    HEALTH_UP,
    HEALTH_DOWN,
};

/* What the balancer can do with a server. */
enum availability {
    SERVER_UNAVAILABLE,
    SERVER_READY,
    SERVER_BUSY,        /* full, or without a first result: worth waiting for */
    SERVER_BACKING_OFF, /* unchecked, and a connect failed a moment ago */
};

struct server {
    /* These never change. */
    struct pool *pool;
    uint32_t id;
    uint64_t seed;          /* the same on every instance */
    struct address address; /* AF_UNSPEC if it stands for a name without an answer */

    /* The main loop's alone. */
    UT_hash_handle hh;
    uint32_t number; /* in the upgrade state that is being written */
    bool staged;
    struct timer check_timer;
    struct probe *probe;
    bool is_check_due;
    TAILQ_ENTRY(server) due_link;
    bool checked;
    bool has_phase;            /* its checks have been spread out from the others' */
    unsigned contrary_results; /* in a row, against the present health */
    nanos changed_at;
    char last_check[CAUSE_MAX];

    /* Under the pool's lock. Only the main loop changes the first group, so it reads it freely. */
    struct host_name *host_name;
    bool listed;
    bool backup;
    bool drained;
    bool looping;
    enum health health;
    unsigned weight;
    unsigned max_connections;

    unsigned active;
    unsigned tried_by; /* requests that have failed to reach it, and still seek a server */
    struct server_request *queue_skip; /* every waiting request up to this one has tried it */
    uint64_t connections;
    uint64_t failures;
    enum availability availability;
    nanos back_off_until;
    int64_t next_turn;
    struct heap_node ready_node;
    TAILQ_ENTRY(server) back_off_link;

    char label[]; /* its address as text, or the name that it stands for */
};

struct server_counts {
    unsigned active;
    uint64_t connections;
    uint64_t failures;
};

/* What users write to pick servers: POOL/ADDRESS, or an address or a host in every pool. */
struct selector {
    char pool[2 * ENDPOINT_TEXT_MAX]; /* empty for every pool */
    char host[ENDPOINT_TEXT_MAX];
};

/* Finds it in the pool, or adds it. `address` is NULL for a name without an answer. */
struct server *server_get(struct pool *pool, const char *label, const struct address *address);

void selector_parse(const char *text, struct selector *selector);

/* Any thread may call these four. */
bool server_matches(struct server *server, const struct selector *selector);
struct server_counts server_counts(struct server *server);
bool server_is_in_use(struct server *server);
bool server_is_lost(struct server *server); /* down, in a pool with `on_down: close` */

/* Whether it has left the configuration; and whether it also has no connections any more. */
bool server_is_removed(const struct server *server);
bool server_is_forgotten(struct server *server);

/* up, down, checking, draining or drained */
const char *server_state_name(struct server *server);

/* Logs the change, if it is one. */
void server_set_health(struct server *server, enum health health, const char *cause);

/* If the selector gives the server's name, the name's later addresses get the mark too. */
void server_set_drained(struct server *server, const struct selector *selector, bool drained);
