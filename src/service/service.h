/*
 * The running proxy: its loops, its sockets and the configuration in force. It lasts as long as the
 * process, and the main loop owns it.
 */
#pragma once

#include "service/boss.h"
#include "service/plan.h"

/* A reload or an upgrade. They run one at a time, in the order that they were asked for. */
struct operation {
    void (*start)(struct operation *operation);
    TAILQ_ENTRY(operation) link;
};

/* A change that goes round the loops; `done` runs on the main loop when all have made it. */
struct change {
    void (*done)(struct change *change);

    struct tour tour;
    struct service *service;
    struct plan *plan;
    struct plan *old;
    bool paused;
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
    struct sweep review; /* after a reload, or the loss of a server */
    unsigned reviews_due;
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

/* Puts a prepared plan in force, and takes it over. */
void service_publish(struct service *service, struct plan *plan, struct change *change);

/* Once done, every client that was accepted is with its worker or in that worker's queue. */
void service_set_paused(struct service *service, bool paused, struct change *change);

/* Takes the clients that wait, then closes the listeners' sockets for good. */
void service_close_listeners(struct service *service, struct change *change);

/* Calls `operation->start` when its turn comes; it must then call service_end_operation(). */
void service_queue_operation(struct service *service, struct operation *operation);
void service_end_operation(struct service *service);

const struct config *service_config(const struct service *service);

/* Shows `visit` each account once, with the newest listener that has it, the present ones first. */
typedef void listener_visitor(const struct listener *listener, void *context);
void service_each_listener(struct service *service, listener_visitor *visit, void *context);
