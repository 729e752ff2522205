/*
 * Consistent hashing of clients to servers. Each server draws a score for the client and the best
 * one wins, so a server that comes or goes moves only its own clients, and every instance with the
 * same servers agrees, in whatever order they are listed. Backups take no part. All of this needs
 * the pool's lock.
 */
#pragma once

#include "pool/pool.h"

/* Clients hash into this many slots, and a set remembers each slot's winner. */
#define RENDEZVOUS_SLOTS 65536

struct hash_slot {
    struct server *winner;
    uint64_t share_serial; /* the pool's, when it won */
};

struct server_request;

/* The winner among the preferred servers, whatever their state. */
struct server *rendezvous_winner(struct server_set *set, const struct ip *client);

/* The winner among those that `admits`, or NULL. */
struct server *rendezvous_among(const struct server_set *set, const struct ip *client,
                                bool (*admits)(const struct server *,
                                               const struct server_request *),
                                const struct server_request *request);

/* A listed server is new, or has another share. A slot's winner need then face only those. */
void rendezvous_note_change(struct server *server);

/* Must run before a server that has left the set is freed. */
void rendezvous_forget_unlisted(struct server_set *set);

/* What a server is hashed by: its address, with `hash_port` unless that is 0. */
uint64_t rendezvous_seed(const struct server *server, unsigned hash_port);
