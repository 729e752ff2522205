/*
 * The handlers that a connection passes through, in order. One has the connection at a time and
 * gets its events, until it calls pipeline_next() or closes it. A handler keeps no state of its
 * own: settings are in the listener, the rest in the connection.
 *
 * A new handler is one file, and one row in pipeline.c.
 */
#pragma once

#include "connection/connection.h"

/* Any callback but `active` may be NULL. */
struct handler {
    unsigned states; /* a bit for each state that a connection can be in while it has it */

    /* A listener whose settings do not need the handler never calls it. NULL: all need it. */
    bool (*is_needed)(const struct listener_config *config);

    /* While it has the connection. */
    void (*active)(struct connection *connection);
    void (*ready)(struct connection *connection, enum side side); /* or in error */
    nanos (*deadline)(const struct connection *connection);
    void (*timeout)(struct connection *connection); /* may come early */

    /* For every handler that the connection has reached. */
    int (*adopted)(struct connection *connection); /* after an upgrade; 0 or -errno */
    void (*closed)(struct connection *connection);
};

extern const struct handler peer_rules_handler;
extern const struct handler limits_handler;
extern const struct handler proxy_header_handler;
extern const struct handler client_rules_handler;
extern const struct handler route_handler;
extern const struct handler dial_handler;
extern const struct handler relay_handler;

/* A bit for each stage that the settings need. */
uint32_t pipeline_stages(const struct listener_config *config);

/* Gives the connection to the handler for its state. Returns false if its listener has none. */
bool pipeline_resume(struct connection *connection);

void pipeline_start(struct connection *connection);
void pipeline_next(struct connection *connection);

void pipeline_ready(struct connection *connection, enum side side);
nanos pipeline_deadline(const struct connection *connection);
void pipeline_timeout(struct connection *connection);
int pipeline_adopt(struct connection *connection);
void pipeline_closed(struct connection *connection);
