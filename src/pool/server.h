/* One address in one pool. A connection that was granted a server keeps it alive. */
#pragma once

#include "base/endpoint.h"
#include "base/hash.h"
#include "loop/loop.h"
#include "pool/history.h"
#include "pool/traffic.h"

#define CAUSE_MAX 160
#define SERVER_NAME_MAX 64

/* The upgrade state stores these numbers. */
enum health {
    HEALTH_UNKNOWN, /* before the first check, or the first answer for its name */
    HEALTH_UP,
    HEALTH_DOWN,
};

/* What the balancer can do with a server. */
enum availability {
    SERVER_UNAVAILABLE,
    SERVER_IN_RESERVE, /* its name has a better address that works */
    SERVER_READY,
    SERVER_BUSY,        /* full, or without a first result: worth waiting for */
    SERVER_BACKING_OFF, /* unchecked, and a connect has failed */
};

/* How it compares with the other addresses of its name, worst first. */
enum standing {
    STANDING_BROKEN,
    STANDING_DRAINED,
    STANDING_VIABLE,
};

struct server {
    /* These never change. */
    struct pool *pool;
    struct worker_traffic *traffic; /* one for each worker */
    uint32_t id;
    unsigned port_count;    /* more than 1 for a range, which starts at `address` */
    struct address address; /* AF_UNSPEC if it stands for a name without an answer */

    /* The main loop's alone. */
    UT_hash_handle hh;
    uint32_t number; /* in the upgrade state that is being written */
    bool is_drained_by_file;
    bool was_also_passing; /* and the log has said so */
    struct timer check_timer;
    struct probe *probe;
    bool is_check_due;
    TAILQ_ENTRY(server) due_link;
    bool checked;
    bool is_newcomer;          /* it came after the pool's start, and has not been up or down yet */
    bool has_phase;            /* its checks have been spread out from the others' */
    unsigned contrary_results; /* in a row, against the present health */
    nanos checked_at;
    nanos unlisted_at;
    nanos changed_at;
    char last_check[CAUSE_MAX];
    uint64_t check_failures;
    nanos slow_start_at; /* 0 once it has its whole weight */
    struct timer slow_start_timer;

    /* Under the pool's lock. Only the main loop changes the first group, so it reads it freely. */
    struct member *member; /* the first that gives its address; NULL once none does */
    bool is_listed;
    TAILQ_ENTRY(server) link;
    struct host_name *host_name;
    const char *tls_name; /* the name or SRV target that has its address, or NULL */
    char name[SERVER_NAME_MAX + 1];
    bool backup;
    bool is_preferred; /* neither a backup, nor behind other addresses of its name */
    bool drained;
    bool looping;
    bool has_moved; /* its name has other addresses now */
    bool is_rising; /* a newcomer that has passed a check, but not `rise` of them */
    enum health health;
    uint64_t seed; /* for source_hash; the same on every instance */
    unsigned weight;
    unsigned share; /* the weight in force, in the steps of a slow start */
    uint64_t share_serial;
    unsigned max_connections;
    nanos drain_starts, drain_ends; /* of a paced drain, or 0 */

    unsigned active;
    unsigned tried_by; /* requests that have failed to reach it, and still seek a server */
    struct server_request *queue_skip; /* every waiting request up to this one has tried it */
    uint64_t connections;
    uint64_t failures;
    uint64_t state_changes; /* between up and either down or failing */
    struct history history;
    enum availability availability;
    enum standing standing;
    bool is_serving;                    /* known to work, full or not */
    bool was_busy, was_serving, was_up; /* as the pool has counted it */
    bool is_suspect;                    /* a connect has failed since it last passed a check */
    bool needs_recheck;                 /* it is among the pool's suspects */
    TAILQ_ENTRY(server) suspect_link;
    nanos back_off; /* 0 unless it is failing */
    int64_t next_turn;
    struct heap_node ready_node;
    struct heap_node back_off_node;
    TAILQ_ENTRY(server) back_off_link;

    char label[]; /* its address as text, or the name that it stands for */
};

struct server_counts {
    unsigned active;
    uint64_t connections;
    uint64_t failures;
    uint64_t state_changes;
};

/* What users write to pick servers: a name, an address or a host, with or without POOL/. */
struct selector {
    char pool[2 * ENDPOINT_TEXT_MAX]; /* empty for every pool */
    char host[ENDPOINT_TEXT_MAX];
};

/* What becomes of the connections that a server has. */
enum outcome {
    CONNECTIONS_STAY,
    CONNECTIONS_DRAIN, /* in a planned switchover */
    CONNECTIONS_END,
};

static inline bool server_has_address(const struct server *server) {
    return server->address.any.sa_family != AF_UNSPEC;
}

/*
 * Whether `before` has left the set for `after`, which may be NULL: a port range on its host that
 * overlaps its own. Needs the lock.
 */
bool server_is_resized_to(const struct server *before, const struct server *after);

/* Finds it in the pool, or adds it. `address` is NULL for a name without an answer. */
struct server *server_get(struct pool *pool, const char *label, const struct address *address);

/* For one that is out of the set and unused. */
void server_free(struct server *server);

void server_set_host_name(struct server *server, struct host_name *name_or_null);

void selector_parse(const char *text, struct selector *selector);

/* Any thread may call these five. */
bool server_matches(struct server *server, const struct selector *selector);
struct server_counts server_counts(struct server *server);
bool server_is_in_use(struct server *server);
enum outcome server_outcome(struct server *server);

/* When a paced drain cuts a connection whose turn was at `turn`; NEVER if it was called off. */
nanos server_drain_deadline(struct server *server, nanos turn);

/* Whether it has left the configuration; and whether it also has no connections any more. */
bool server_is_removed(const struct server *server);
bool server_is_forgotten(struct server *server);

/* Needs the lock. */
enum server_state server_state(const struct server *server);

/* Whether it is down or failing, and not drained. */
bool server_is_down(struct server *server);

/* up, failing, down, checking, draining or drained */
const char *server_state_name(struct server *server);

/* Logs the change, if it is one. */
void server_set_health(struct server *server, enum health health, const char *cause);

/*
 * If the selector gives the server's name, the name's later addresses get the mark too. `over` is
 * the time for a paced drain, or 0.
 */
void server_set_drained(struct server *server, const struct selector *selector, bool drained,
                        nanos over);

/* Sets the mark and logs it. Needs the lock, and balance_update() afterwards. */
void server_mark_drained(struct server *server, bool drained);

/* Connections get their turns in this part of a paced drain. The rest is for those still busy. */
#define DRAIN_TURNS_SHARE 0.75
