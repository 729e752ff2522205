/*
 * One configuration, ready for connections to use. It never changes once published, and it lives
 * as long as a connection that began under it. Apart from its lease, the main loop owns it.
 */
#pragma once

#include "connection/listener.h"

struct service;

struct snapshot {
    struct lease lease;
    struct shared_config *owner;
    const struct config *config;
    struct listener *listeners; /* in the config's order */
    struct listener *by_name;
    struct pool **pools; /* in the config's order */
    SSL_CTX **tls;       /* for each pool's checks */
    struct buffer text;  /* the config in normal form, once an upgrade has needed it */
    struct service *service;
    uint64_t generation; /* counts from 1; 0 until it is published */
    uint32_t number;     /* in the upgrade state that is being written */
    TAILQ_ENTRY(snapshot) link;
};

/* Any thread. Takes over the reference, even if it fails. NULL, in or out, is out of memory. */
struct snapshot *snapshot_new(struct shared_config *owner);

/* Any thread; it reads CA files. Returns false after appending to `errors`. */
bool snapshot_load_tls(struct snapshot *snapshot, struct buffer *errors);

/* Joins the service, and stages its pools there. Returns 0 or -ENOMEM. */
int snapshot_stage(struct snapshot *snapshot, struct service *service);

/* Gives a listener `account`, or a new one if that is NULL. Returns 0 or -ENOMEM. */
int snapshot_set_account(struct snapshot *snapshot, size_t index, struct account *account);

/* Commits the pools. The caller now holds the lease, once, and no longer frees the snapshot. */
void snapshot_publish(struct snapshot *snapshot);

/* For a snapshot that was not published, or NULL. */
void snapshot_free(struct snapshot *snapshot);

const struct listener *snapshot_find_listener(const struct snapshot *snapshot, const char *name);
