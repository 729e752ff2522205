/*
 * The handlers that a connection passes through, in order. One is active at a time and gets the
 * connection's events, until it calls pipeline_next() or closes it.
 *
 * A new handler is one file in src/handler, and one row in its table.c.
 */
#pragma once

#include "connection/connection.h"

/* A handler's upgrade record has the tags from here up to itself. */
#define HANDLER_FIRST_TAG 8

/* Any callback but `active` may be NULL. */
struct handler {
    const char *name; /* in the upgrade state, so it never changes */

    /* Its own state while it is active, zeroed at the start, and what an upgrade carries of it. */
    size_t context_size;
    const struct state_field *fields;

    /* A listener whose settings do not need the handler never calls it. NULL: all need it. */
    bool (*is_needed)(const struct listener_config *config);

    /* While it is active. One that passes the connection on at once needs only the first. */
    void (*active)(struct connection *connection);
    void (*ready)(struct connection *connection, enum side side); /* or in error */
    nanos (*deadline)(const struct connection *connection);
    void (*timeout)(struct connection *connection);                 /* may come early */
    const char *(*state_name)(const struct connection *connection); /* for `connections` */
    bool (*can_move)(const struct connection *connection);          /* to another worker */

    /* While it is active, before the sockets close. Returns whether they may do so in order. */
    bool (*closing)(struct connection *connection, bool orderly);

    /* While it is active, or holds something. `restore` must check all that it counts on. */
    void (*closed)(struct connection *connection);
    void (*save)(const struct connection *connection, struct state_writer *writer);
    int (*restore)(struct connection *connection, struct state_record record,
                   const struct state_reader *reader);

    /* After a reload or the loss of a server, for each connection that has come this far. */
    void (*reconcile)(struct connection *connection);
};

/* The last is the relay, which every listener needs. */
extern const struct handler *const handler_table[];
extern const size_t handler_count;

/* A bit for each handler that the settings need. */
uint32_t pipeline_handlers_for(const struct listener_config *config);

/* The room for contexts that a set-up needs, and a connection. */
size_t pipeline_setup_size(void);
size_t pipeline_relay_size(void);

/* For handlers. */
void pipeline_next(struct connection *connection); /* the caller's context is gone afterwards */
bool pipeline_is_active(const struct connection *connection, const struct handler *handler);

static inline void *pipeline_context(const struct connection *connection) {
    return connection->setup ? connection->setup->context : (void *)(uintptr_t)connection->context;
}

/* Says whether the handler has something to give back or to save after it has passed on. */
void pipeline_hold(struct connection *connection, const struct handler *handler, bool holds);
bool pipeline_is_held(const struct connection *connection, const struct handler *handler);

/* For the connection. */
void pipeline_start(struct connection *connection);
void pipeline_ready(struct connection *connection, enum side side);
nanos pipeline_deadline(const struct connection *connection);
void pipeline_timeout(struct connection *connection);
const char *pipeline_state_name(const struct connection *connection);
bool pipeline_can_move(const struct connection *connection);
void pipeline_reconcile(struct connection *connection);
bool pipeline_closing(struct connection *connection, bool orderly);
void pipeline_closed(struct connection *connection);
void pipeline_save(const struct connection *connection, struct state_writer *writer, uint8_t tag);
int pipeline_restore(struct connection *connection, struct state_record record, uint8_t tag,
                     const struct state_reader *reader);
