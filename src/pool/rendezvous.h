/*
 * Consistent hashing of clients to servers. Each server draws a score for the client and the best
 * one wins, so a server that comes or goes moves only its own clients, and every instance with the
 * same servers agrees, in whatever order they are listed. Backups take no part.
 */
#pragma once

#include "pool/pool.h"

/* Clients hash into this many slots, and a set remembers each slot's winner. */
#define RENDEZVOUS_SLOTS 65536

struct server_request;

/* The winner among all servers, whatever their state. Needs the pool's lock. */
struct server *rendezvous_winner(struct server_set *set, const struct ip *client);

/* The winner among those that `admits`, or NULL. Needs the pool's lock. */
struct server *rendezvous_among(const struct server_set *set, const struct ip *client,
                                bool (*admits)(const struct server *,
                                               const struct server_request *),
                                const struct server_request *request);
