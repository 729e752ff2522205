#include "pool/server_set.h"

#include "pool/host_name.h"
#include "pool/rendezvous.h"

/* An address that two sources give is a member once, with the values of the first. */
int server_set_add(struct server_set *set, const struct address *address, struct member member) {
    char text[ADDRESS_TEXT_MAX];
    const char *label = address ? address_format(address, text) : member.host_name->label;
    member.server = server_get(set->pool, label, address);
    if (!member.server)
        return -ENOMEM;
    if (member.server->staged)
        return 0;
    if (set->count == set->capacity) {
        const size_t capacity = MAX(2 * set->capacity, set->config->server_count);
        struct member *members = reallocarray(set->members, capacity, sizeof *members);
        if (!members)
            return -ENOMEM;
        set->members = members;
        set->capacity = capacity;
    }
    set->members[set->count++] = member;
    member.server->staged = true;
    return 0;
}

static int add_sources(struct server_set *set) {
    hash_for_each (server, set->pool->servers)
        server->staged = false;
    int result = 0;
    for (size_t i = 0; i < set->config->server_count && result == 0; i++) {
        const struct server_config *entry = &set->config->servers[i];
        const struct member member = {.entry = i,
                                      .weight = entry->weight,
                                      .max_connections = entry->max_connections,
                                      .backup = entry->backup};
        result = entry->address.kind == ENDPOINT_HOST
                     ? host_name_add_members(set, &entry->address, member)
                     : server_set_add(set, &entry->address.address, member);
    }
    return result;
}

struct server_set *server_set_new(struct pool *pool, struct config_part *settings,
                                  struct ca_file *ca) {
    struct server_set *set = malloc(sizeof *set);
    if (!set)
        return NULL;
    *set = (struct server_set){.pool = pool,
                               .settings = config_part_get(settings),
                               .config = settings->pool,
                               .ca = ca_file_get(ca)};
    const bool hashes = set->config->balance == BALANCE_SOURCE_HASH;
    if (hashes)
        set->hash_winners = calloc(RENDEZVOUS_SLOTS, sizeof set->hash_winners[0]);
    if ((hashes && !set->hash_winners) || add_sources(set) < 0)
        server_set_free(take_pointer(set));
    return set;
}

void server_set_free(struct server_set *set) {
    if (!set)
        return;
    config_part_put(set->settings);
    ca_file_put(set->ca);
    free(set->hash_winners);
    free(set->members);
    free(set);
}
