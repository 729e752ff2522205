/* A service with one boss and one worker on threads, and the simulated loop as its main loop. */
#pragma once

#include "service/publish.h"
#include "support/scratch.h"
#include "unit/fixtures.h"
#include "unit/simulation.h"

extern struct service service;
extern struct snapshot *candidate;
extern struct buffer candidate_errors;

/* A suite's .init and .fini. */
void one_service_start(void);
void one_service_stop(void);

/* Loads and prepares `candidate`, freeing the one before it. */
printf_like(2, 3) int prepare(enum snapshot_purpose purpose, const char *yaml, ...);

/* Puts the configuration in force. */
printf_like(1, 2) void apply(const char *yaml, ...);

/* These go by position in the configuration in force. */
struct listener *listener_at(size_t position);
struct listen_socket *socket_at(size_t position);

/* A client of an echo listener, which has had one reply. */
int open_echo_client(size_t socket_position);

/* A port of 127.0.0.1 that was free a moment ago. */
unsigned free_port(void);

/* Restores a state as a rehearsal does. The threads of `copy` stay parked. */
struct snapshot *restore_copy(struct service *copy, struct state_reader *reader);
