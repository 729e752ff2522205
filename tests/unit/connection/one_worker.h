/*
 * One worker on the simulated loop, with one listener. The test hands it connections and plays
 * both of their peers.
 */
#pragma once

#include "connection/worker.h"
#include "unit/fixtures.h"
#include "unit/simulation.h"

extern struct worker *worker;
extern struct listener *listener;

/*
 * `keys` are the listener's, in flow style: "mode: echo, timeouts: {idle: 1s}". With "to: server",
 * it dials the test; "to: single" does too, for one connection at a time.
 */
void start_listener(const char *keys);

/* Returns the second worker, which gets no clients. The test turns its loop. */
struct worker *start_listener_with_two_workers(const char *keys);

/*
 * Saves everything and goes on with a restored copy, on the same epoll set or a new one. A test may
 * do so once.
 */
void upgrade_worker(bool keeps_loop);

/* These return the client's end. A Unix socket's bytes move without any real delay. */
int open_tcp_client(const char *from);
int open_unix_client(void);

/* The next connection that the worker makes to the test. */
int accept_server(void);
int accept_next_server(void); /* without turning until the newest connection relays */

/* The connection opened last, if it is still open. */
struct connection *newest(void);

/* Whether that one has this state, as `connections` shows it. */
bool is_in_state(const char *name);

uint64_t count(enum counter_id id);

/* Lets time pass in steps, so that each timer fires when it is due. */
void let_pass(nanos duration);
