/*
 * One configuration, on its way into service and then in it. Every step that can fail comes before
 * service_publish(), and freeing the snapshot undoes them all. The next one replaces it whole:
 * connections hold only their own listener's part.
 */
#pragma once

#include "listen/boss.h"
#include "listen/known_hosts.h"
#include "service/descriptor_limit.h"

struct service;

enum snapshot_purpose {
    FOR_CHECK,   /* binds and resolves nothing */
    FOR_DRY_RUN, /* binds, but does not listen or open the access log */
    FOR_SERVICE,
};

/* A control or metrics socket, as the main loop accepts from it. */
struct admin_acceptor {
    struct acceptor acceptor;
    enum listen_role role;
    struct admin_server *admin;
};

struct snapshot {
    enum snapshot_purpose purpose;
    struct service *service;
    struct config_part *settings; /* the top-level ones */
    struct listener **listeners;
    size_t listener_count;
    struct pool **pools;
    size_t pool_count;
    struct certificate_source *certificates; /* a table */
    struct bindings bindings;
    struct boss_acceptor *boss_acceptors; /* for each accepting loop, one per binding */
    struct admin_acceptor *admin_acceptors;
    size_t admin_count;

    /* Only until it is published. One that an upgrade has restored has none of these. */
    struct config *source;
    struct config_part **pool_settings;
    int access_log_fd;
};

/* What an upgrade has resolved, read and opened before its pause, so that it is not done twice. */
struct prepared {
    struct known_host *hosts;
    bool has_sockets; /* all of them, so none is made anew */
    struct certificate_source *certificates;
    const char *access_log; /* a destination that is open, or NULL */
    int access_log_fd;      /* its descriptor; -1 if the service has it */
};

#define cleanup_snapshot cleanup(snapshot_free)

/* Starts with only the access log of `settings`, which are in force. */
void prepared_init(struct prepared *prepared, const struct config *settings);
void prepared_free(struct prepared *prepared);

/* An empty one with room for that many. Returns NULL when out of memory. */
struct snapshot *snapshot_new(size_t listener_count, size_t pool_count);

/*
 * The part that may block, on any thread: names, certificates, the access log. It takes over
 * `config`, and what it needs of `prepared`. That and `running`, which is in force, may be NULL.
 */
int snapshot_load(struct config *config, enum snapshot_purpose purpose,
                  const struct snapshot *running, struct prepared *prepared, struct snapshot **made,
                  struct buffer *errors);

/* The rest, on the main loop: pools, sockets, counters. -EDEADLK is a proxy loop. */
int snapshot_prepare(struct snapshot *snapshot, struct service *service, struct buffer *errors);
int snapshot_add_acceptors(struct snapshot *snapshot);

/* Appends one line per difference from `before`, which is in force, to `after`, which is loaded. */
int snapshot_diff(const struct snapshot *before, const struct snapshot *after, struct buffer *out);

void snapshot_drop_source(struct snapshot *snapshot);
void snapshot_free(struct snapshot **snapshot);
