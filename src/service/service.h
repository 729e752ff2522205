/*
 * The running proxy: its loops, its sockets and the configuration in force. It lasts as long as the
 * process, and the main loop owns it.
 */
#pragma once

#include "service/boss.h"
#include "service/plan.h"
#include "service/review.h"

/* A reload or an upgrade. They run one at a time, in the order that they were asked for. */
struct operation {
    void (*start)(struct operation *operation);
    TAILQ_ENTRY(operation) link;
};

/* Whoever serves the control socket and the metrics port. */
struct front_desk {
    void (*clients_waiting)(struct front_desk *desk, enum entrance_role role,
                            struct acceptor *acceptor);
};

TAILQ_HEAD(snapshot_list, snapshot);

struct service {
    struct workers workers;
    struct loop *loop;
    struct group *boss_group; /* empty with `boss: 0` */
    struct boss *bosses;      /* one for each loop that accepts */
    size_t boss_count;
    struct blocking *files;
    struct pools pools;
    struct bindings bindings;
    struct front_desk *desk;
    void (*locate_control)(struct address *address); /* the default, if any; may be NULL */
    void (*reloaded)(const struct service *service); /* or failed to; may be NULL */
    struct sink *access_sink;

    struct plan *plan;
    struct snapshot_list snapshots; /* the newest first */
    uint64_t last_account_mark;
    TAILQ_HEAD(, operation) operations;
    struct review review;
    bool is_stopping;

    /* What `stats` shows of the past. */
    nanos started;
    struct totals retired;
    uint64_t reloads;
    uint64_t upgrades;
    bool last_reload_failed;
    char *reload_error;
};

/* A service with no threads, which is enough to check a plan against. */
void service_init(struct service *service, struct loop *loop);

/* Returns 0 or -errno. */
int service_start_threads(struct service *service, const struct threads_config *threads);
void service_stop_threads(struct service *service);

/* Calls `operation->start` when its turn comes; it must then call service_end_operation(). */
void service_queue_operation(struct service *service, struct operation *operation);
void service_end_operation(struct service *service);

/* The bosses, or the workers if there are none. */
const struct group *service_accepting_group(const struct service *service);

const struct config *service_config(const struct service *service);

/*
 * Shows `visit` the present listeners, then removed ones that still have connections. Returns the
 * totals of all that there ever were.
 */
typedef void listener_visitor(const struct listener *listener, const struct totals *totals,
                              void *context);
struct totals service_each_listener(struct service *service, listener_visitor *visit,
                                    void *context);
