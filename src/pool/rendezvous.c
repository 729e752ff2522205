#include "pool/rendezvous.h"

#include <endian.h>
#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint32_t slot_of(const struct ip *client) {
    return XXH3_64bits(client, sizeof *client) % RENDEZVOUS_SLOTS;
}

/* Uniform in (0, 1]. */
static double draw(const struct server *server, uint32_t slot) {
    const uint64_t key[2] = {htole64(server->seed), htole64(slot)};
    return (double)((XXH3_64bits(key, sizeof key) >> 11) + 1) * 0x1p-53;
}

struct contest {
    uint32_t slot;
    struct server *best;
    double best_score;
};

/* With -log(draw) / share as the score, the lowest is each server's in proportion to its share. */
static void enter(struct contest *contest, struct server *server) {
    const double drawn = draw(server, contest->slot);
    /* -log(x) >= 1 - x, which rules most servers out without the logarithm. */
    if (1 - drawn >= contest->best_score * server->share)
        return;
    const double score = -log(drawn) / server->share;
    if (score < contest->best_score) {
        contest->best = server;
        contest->best_score = score;
    }
}

struct server *rendezvous_winner(struct server_set *set, const struct ip *client) {
    struct contest contest = {.slot = slot_of(client), .best_score = INFINITY};
    struct hash_slot *slot = &set->hash_slots[contest.slot];
    if (slot->winner && slot->share_serial == set->pool->share_serial)
        return slot->winner;
    const bool stands = slot->winner && slot->winner->share_serial <= slot->share_serial;
    if (stands)
        enter(&contest, slot->winner);
    struct server *server;
    TAILQ_FOREACH (server, &set->pool->listed, link) {
        if (stands && server->share_serial <= slot->share_serial)
            break;
        if (server->is_preferred)
            enter(&contest, server);
    }
    *slot = (struct hash_slot){contest.best, set->pool->share_serial};
    return contest.best;
}

struct server *rendezvous_among(const struct server_set *set, const struct ip *client,
                                bool (*admits)(const struct server *,
                                               const struct server_request *),
                                const struct server_request *request) {
    struct contest contest = {.slot = slot_of(client), .best_score = INFINITY};
    struct server *server;
    TAILQ_FOREACH (server, &set->pool->listed, link)
        if (!server->backup && admits(server, request))
            enter(&contest, server);
    return contest.best;
}

/* A range counts by its first port alone, so that a longer or shorter one keeps its clients. */
uint64_t rendezvous_seed(const struct server *server, unsigned hash_port) {
    char text[ADDRESS_TEXT_MAX];
    const struct address address =
        address_with_port(&server->address, (uint16_t)hash_port ?: address_port(&server->address));
    const char *key = server_has_address(server) ? address_format(&address, text) : server->label;
    return XXH3_64bits(key, strlen(key));
}

void rendezvous_note_change(struct server *server) {
    struct pool *pool = server->pool;
    server->share_serial = ++pool->share_serial;
    TAILQ_REMOVE(&pool->listed, server, link);
    TAILQ_INSERT_HEAD(&pool->listed, server, link);
}

void rendezvous_forget_unlisted(struct server_set *set) {
    for (size_t i = 0; set->hash_slots && i < RENDEZVOUS_SLOTS; i++)
        if (set->hash_slots[i].winner && !set->hash_slots[i].winner->is_listed)
            set->hash_slots[i].winner = NULL;
}
