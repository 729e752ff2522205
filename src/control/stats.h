/*
 * The daemon's statistics, copied into plain values that outlast a reload. A member's name is its
 * key in the JSON; stats_fields.c gives the order and the metrics.
 */
#pragma once

#include "base/buffer.h"
#include "config/arena.h"
#include "connection/counters.h"

/* How far back the history of servers and of traffic goes. */
#define STATS_HISTORY_SPAN (10 * MINUTE)

struct selector;
struct service;

/* An object in the JSON, and one metric with the label `reason`. A NULL name is left out. */
struct reason_counts {
    const char *const *names;
    uint64_t *counts;
    size_t count;
};

/* Thousands of connections would overflow a sum in nanoseconds within weeks. */
struct time_sum {
    uint64_t microseconds;
};

struct listener_row {
    const char *name;
    const char *mode;
    const char **addresses; /* ends with NULL */
    uint64_t active;
    struct totals counters;
};

struct event_loop_row {
    const char *name, *role;
    uint64_t active, turns, empty_turns, tasks_refused;
    nanos busy_seconds, lag_seconds;
};

struct pool_row {
    const char *name;
    bool failover;
    uint64_t servers, servers_up, queued;
};

struct change_row {
    const char *state;
    nanos age_seconds;
};

struct server_row {
    const char *pool, *address, *state;
    const char *name, *host, *role, *last_check; /* may be NULL */
    bool in_service, down, drained, also_passing, backup, removed;
    uint64_t weight, active, max_connections, connections, failures, check_failures, state_changes;
    uint64_t bytes_in, bytes_out, connects, replies;
    struct time_sum connect_seconds, reply_seconds;
    nanos state_seconds;
    struct change_row *history; /* the latest first; ends with a NULL state */
};

struct certificate_row {
    const char *file, *key_type;
    const char **names; /* ends with NULL */
    uint64_t expires_at;
    nanos expires_in_seconds;
};

struct stats {
    const char *version;
    bool stopping;
    uint64_t pid, max_connections, snapshots, reloads, upgrades, moved_connections;
    nanos uptime_seconds;
    struct listener_row totals; /* has only the numbers */
    struct buffer listeners;    /* an array of struct listener_row */
    struct buffer loops;        /* of struct event_loop_row */
    struct buffer pools;        /* of struct pool_row */
    struct buffer servers;      /* of struct server_row, each pool's in file order */
    struct buffer certificates; /* of struct certificate_row */
    bool certificate_renewal_ok;
    struct buffer_stats {
        uint64_t bytes_held, pipes_held;
    } buffers;
    struct io_stats {
        bool io_uring, splice;
        uint64_t batched_calls, plain_calls, copied_bytes, spliced_bytes;
    } io;
    struct offload_stats {
        bool available;
        const char *problem; /* may be NULL */
        uint64_t loader_pid, connections, handed_over;
        struct reason_counts kept;
    } offload;
    struct log_stats {
        uint64_t dropped, access_dropped;
    } log;
    struct reload_stats {
        bool ok;
        const char *error; /* may be NULL */
    } last_reload;
    bool config_stale;

    struct arena arena; /* holds the copied text */
};

/* Main loop. Each fills a zeroed `stats`, to be freed either way, and returns 0 or -ENOMEM. */
int stats_gather(struct stats *stats, struct service *service);

/* Only `pools`, and the `servers` that match, or all if `selector` is NULL. */
int stats_gather_servers(struct stats *stats, const struct service *service,
                         const struct selector *selector);

/* Only the counters of `totals`. */
struct totals stats_gather_totals(const struct service *service);

void stats_free(struct stats *stats);
