/*
 * The running proxy: its loops, its sockets and the configuration in force. It lasts as long as the
 * process, and the main loop owns it.
 */
#pragma once

#include "offload/offload.h"
#include "service/reconcile.h"
#include "service/renewal.h"
#include "service/snapshot.h"

/* A reload or an upgrade. They run one at a time, in the order that they were asked for. */
struct operation {
    void (*start)(struct operation *operation);
    TAILQ_ENTRY(operation) link;
};

/* Whoever serves the control socket and the metrics port. */
struct admin_server {
    void (*accept)(struct admin_server *admin, enum listen_role role, struct acceptor *acceptor);
    void (*start_metrics)(struct admin_server *admin); /* each configuration that has the address */
    void (*locate_control)(struct address *address);   /* the default, if there is one */
};

struct thread_counts {
    size_t workers;
    size_t bosses;
};

struct service {
    struct workers workers;
    struct loop *loop;
    struct group *boss_group; /* empty with `boss: 0` */
    struct boss *bosses;      /* one for each loop that accepts */
    size_t boss_count;
    struct blocking *files;
    struct pools pools;
    struct offload offload;
    struct listeners listeners;
    struct listen_sockets sockets;
    struct admin_server *admin;                      /* may be NULL for a check */
    void (*reloaded)(const struct service *service); /* or failed to; may be NULL */
    struct sink *access_sink;
    struct descriptor_budget budget;

    struct snapshot *snapshot; /* in force */
    uint64_t config_digest;    /* of the files that it came from; 0 if that is not known */
    bool is_config_stale;      /* those on disk differ */
    TAILQ_HEAD(, operation) operations;
    struct reconcile reconcile;
    struct renewal renewal;
    bool is_stopping;
    bool keeps_worker_loops; /* from before an upgrade */

    /* What `stats` shows of the past. */
    nanos started;
    uint64_t reloads;
    uint64_t upgrades;
    bool last_reload_failed;
    char *reload_error;
};

/* A service with no threads, which is enough to check a configuration against. */
void service_init(struct service *service, struct loop *loop);

/*
 * Starts the threads, parked. With the state of an upgrade, a group of the same size as before goes
 * on with its saved loops; the descriptors of the others are appended to `unused`. Both may be
 * NULL.
 */
int service_start_threads(struct service *service, struct thread_counts counts,
                          const struct state_reader *reader, struct buffer *unused);
void service_unpark(struct service *service);

/* Stops the threads and closes the listening sockets. */
void service_close(struct service *service);

/* Calls `operation->start` when its turn comes; it must then call service_end_operation(). */
void service_queue_operation(struct service *service, struct operation *operation);
void service_end_operation(struct service *service);

/* Notes how a reload ended, or the file of an upgrade: `errors` is NULL if it is in force. */
void service_note_reload(struct service *service, const char *errors);

/* Fits the connection limit to the configuration in force and its health checks. */
void service_update_limit(struct service *service);

/* The bosses, or the workers if there are none. */
const struct group *service_accepting_group(const struct service *service);

/* The top-level settings in force. */
const struct config *service_config(const struct service *service);

size_t service_open_connections(const struct service *service);
void service_for_each_connection(struct service *service, struct connection_visit *visit);

/* Waits a moment for the logs to be written; a reader that is stuck must not hold us up. */
void service_flush_logs(const struct service *service);
