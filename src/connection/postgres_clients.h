/*
 * What a PostgreSQL listener remembers of each client address. Two kinds of connection carry no
 * server name, so only the address ties them to an earlier one: a request to cancel a query, and a
 * second try without TLS. Any thread may call these.
 */
#pragma once

#include <pthread.h>

#include "base/state.h"
#include "pool/source_address.h"

struct server;

struct postgres_clients {
    pthread_mutex_t lock;
    struct postgres_client *with_sessions; /* by address, so bounded by the connections */
    struct postgres_retry *retries;        /* by address, in the order in which they expire */
    uint64_t last_serial;
};

/* How to reach a server. It is plain data, so it outlasts the session that it came from. */
struct cancel_target {
    uint64_t serial; /* 0 before the first */
    struct address address;
    struct source_choice source;
    enum send_proxy send_proxy;
};

void postgres_clients_init(struct postgres_clients *clients);
void postgres_clients_free(struct postgres_clients *clients); /* it has no sessions left */

/* The caller keeps the server alive until it removes the session. Returns 0 or -ENOMEM. */
int postgres_clients_add_session(struct postgres_clients *clients, const struct ip *ip,
                                 struct server *server);
void postgres_clients_remove_session(struct postgres_clients *clients, const struct ip *ip,
                                     const struct server *server);

/* Moves `target` on to the next server that the address has a session with, if there is one. */
bool postgres_clients_next_target(struct postgres_clients *clients, const struct ip *ip,
                                  const struct peer *peer, struct cancel_target *target);

/* For the next few seconds, plain text from the address may be a retry. Returns 0 or -ENOMEM. */
int postgres_clients_expect_retry(struct postgres_clients *clients, const struct ip *ip, nanos now);
bool postgres_clients_may_retry(struct postgres_clients *clients, const struct ip *ip,
                                nanos accepted);

/* Only the retries: sessions are added again with their connections. */
void postgres_clients_save(struct postgres_clients *clients, struct state_writer *writer,
                           uint8_t tag);
int postgres_clients_restore(struct postgres_clients *clients, struct state_record record,
                             uint8_t tag);
