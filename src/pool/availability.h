/*
 * Keeps each server in the heap or list that its state calls for, so that choosing one costs
 * little. All of this needs the pool's lock.
 */
#pragma once

#include "pool/pool.h"

/* An unchecked server is passed over after a failed connect, twice as long after each trial. */
#define BACK_OFF_TIME (2 * SECOND)
#define BACK_OFF_TIME_MAX (30 * SECOND)

static inline bool availability_is_full(const struct server *server) {
    return server->max_connections > 0 && server->active >= server->max_connections;
}

/* Whether it may have clients, or may once it has a first result. */
bool availability_is_eligible(const struct server *server);

/* Whether it is a standby, and a server that it stands in for is back. */
bool availability_is_superseded(const struct server *server);

/* Takes account of any change to the server. */
void availability_update(struct server *server);

/* Decides which of the source's members serve. */
void availability_choose_members(struct member_source *source);

/* Gives a server that has no turn in the schedule its first. */
void availability_stagger(struct server *server, size_t position, size_t count);

/* Counts a client that is granted the server. */
void availability_take_turn(struct server *server, nanos now);

void availability_note_failure(struct server *server, nanos now);
void availability_note_success(struct server *server);
void availability_clear_suspicion(struct server *server);

/* Ends one back-off that is over, and returns its server; or NULL. */
struct server *availability_end_back_off(struct pool *pool, nanos now);
