/*
 * One pool, "db", on the simulated loop. Nothing is dialled or resolved unless a test calls
 * pools_start(). A server goes by a letter: 'a' has port 1, 'b' port 2, and so on.
 */
#pragma once

#include "pool/availability.h"
#include "pool/balance.h"
#include "pool/host_name.h"
#include "unit/fixtures.h"
#include "unit/simulation.h"

extern struct pools pools;
extern struct pool *pool;
extern unsigned servers_lost;
extern size_t probe_limit;

/* A suite's .init. The pool lasts as long as the test's process. */
void one_pool_start(void);

/* `keys` are the pool's, in flow style: "servers: [1, 2], balance: source_hash". */
printf_like(1, 2) void stage(const char *keys, ...);
#define configure(...) (stage(__VA_ARGS__), pool_commit(pool))

/* Stands in for the resolver, for the pool's one name. `second` may be NULL. */
void answer_with(const char *first, const char *second);
void answer_with_targets(const struct target *targets, size_t count);

struct server *server_named(const char *label); /* or NULL */
struct server *server(char letter);
void set_health(const char *letters, enum health health);
void set_drained(char letter, bool drained);

struct client {
    struct server_request request;
    bool is_answered;
};

/* These return the letter of the server granted, '?' for a wait, or '-' for none. */
char arrive(struct client *client);
char fail_and_retry(struct client *client);
char outcome(const struct client *client); /* of a wait */

void leave(struct client *client);

/* Where that many clients go, if each leaves before the next comes. */
const char *visits(size_t count);
size_t count_of(char letter, const char *letters);
