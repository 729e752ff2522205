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

/* With -log(draw) / weight as the score, the lowest is each server's in proportion to weight. */
static const struct member *find_best(const struct server_set *set, uint32_t slot,
                                      bool (*admits)(const struct server *,
                                                     const struct server_request *),
                                      const struct server_request *request) {
    const struct member *best = NULL;
    double best_score = INFINITY;
    for (size_t i = 0; i < set->count; i++) {
        const struct server *server = set->members[i].server;
        const double drawn = draw(server, slot);
        /* -log(x) >= 1 - x, which rules most servers out without the logarithm. */
        if (1 - drawn >= best_score * server->weight || server->backup ||
            (admits && !admits(server, request)))
            continue;
        const double score = -log(drawn) / server->weight;
        if (score < best_score) {
            best = &set->members[i];
            best_score = score;
        }
    }
    return best;
}

struct server *rendezvous_winner(struct server_set *set, const struct ip *client) {
    const uint32_t slot = slot_of(client);
    uint32_t *winner = &set->hash_winners[slot]; /* its position plus one */
    if (*winner == 0) {
        const struct member *best = find_best(set, slot, NULL, NULL);
        if (!best)
            return NULL;
        *winner = (uint32_t)(best - set->members) + 1;
    }
    return set->members[*winner - 1].server;
}

struct server *rendezvous_among(const struct server_set *set, const struct ip *client,
                                bool (*admits)(const struct server *,
                                               const struct server_request *),
                                const struct server_request *request) {
    const struct member *best = find_best(set, slot_of(client), admits, request);
    return best ? best->server : NULL;
}
