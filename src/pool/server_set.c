#include "pool/server_set.h"

#include "base/memory.h"
#include "pool/host_name.h"
#include "pool/rendezvous.h"
#include "pool/source_address.h"

static int add_member(struct member_list *list, struct pool *pool, const struct address *address,
                      struct member member) {
    char text[ENDPOINT_TEXT_MAX];
    const char *label =
        address ? endpoint_format(
                      &(struct endpoint){.kind = ENDPOINT_ADDRESS,
                                         .address = *address,
                                         .last_port = member.source->entry->address.last_port},
                      text)
                : member.source->name->label;
    member.server = server_get(pool, label, address);
    list->items[list->count++] = member;
    return member.server ? 0 : -ENOMEM;
}

static int compare_hosts(const struct target *a, const struct target *b) {
    return a->priority - b->priority ?: strcmp(a->host ?: "", b->host ?: "");
}

/* A host's IPv4 addresses come before its IPv6 ones. */
static int compare_targets(const void *left, const void *right) {
    const struct target *a = left, *b = right;
    return compare_hosts(a, b)
               ?: a->address.any.sa_family - b->address.any.sa_family
               ?: memcmp(&a->address.any, &b->address.any, address_length(&a->address));
}

static int add_targets(struct member_list *list, const struct server_set *set,
                       struct member_source *source) {
    const struct host_name *name = source->name;
    cleanup_free struct target *targets = alloc_array(name->target_count, sizeof *targets);
    if (!targets)
        return -ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < name->target_count; i++)
        if (source_reaches(&set->config->source, name->targets[i].address.any.sa_family))
            targets[count++] = name->targets[i];
    qsort(targets, count, sizeof *targets, compare_targets);

    struct member member = {.source = source};
    const struct target *first_of_host = targets;
    for (const struct target *target = targets; target < targets + count; target++) {
        member.rank += target->priority != first_of_host->priority;
        if (compare_hosts(target, first_of_host) != 0)
            first_of_host = target;
        member.is_alias = target->address.any.sa_family != first_of_host->address.any.sa_family;
        member.weight = MIN(source->entry->weight * MAX(target->weight, 1U), UINT16_MAX);
        member.host = target->host;
        if (add_member(list, set->pool, &target->address, member) < 0)
            return -ENOMEM;
    }
    return 0;
}

int member_list_build(struct member_list *list, const struct server_set *set,
                      struct member_source *source) {
    const size_t most = source->name ? MAX(source->name->target_count, 1U) : 1;
    *list = (struct member_list){.items = alloc_array(most, sizeof *list->items)};
    int result = !list->items ? -ENOMEM : source->name ? add_targets(list, set, source) : 0;
    if (result == 0 && list->count == 0)
        result = add_member(list, set->pool, source->name ? NULL : &source->entry->address.address,
                            (struct member){.source = source, .weight = source->entry->weight});
    if (result < 0)
        member_list_free(list);
    return result;
}

void member_list_free(struct member_list *list) {
    free(list->items);
    *list = (struct member_list){0};
}

static int add_sources(struct server_set *set) {
    struct member_source **last_standby = &set->standbys;
    for (size_t i = 0; i < set->config->server_count; i++) {
        const struct server_config *entry = &set->config->servers[i];
        struct member_source *source = &set->sources[set->source_count++];
        source->entry = entry;
        if (entry->address.kind != ENDPOINT_ADDRESS &&
            !(source->name = host_name_get(set->pool, &entry->address)))
            return -ENOMEM;
        if (member_list_build(&source->members, set, source) < 0)
            return -ENOMEM;
        if (entry->backup || entry->address.kind == ENDPOINT_SRV) {
            *last_standby = source;
            last_standby = &source->next_standby;
        }
    }
    return 0;
}

struct server_set *server_set_new(struct pool *pool, struct config_part *settings) {
    struct server_set *set =
        calloc(1, sizeof *set + settings->pool->server_count * sizeof set->sources[0]);
    if (!set)
        return NULL;
    set->pool = pool;
    set->settings = config_part_get(settings);
    set->config = settings->pool;
    const bool hashes = set->config->balance == BALANCE_SOURCE_HASH;
    if (hashes)
        set->hash_slots = calloc(RENDEZVOUS_SLOTS, sizeof set->hash_slots[0]);
    if ((hashes && !set->hash_slots) || add_sources(set) < 0)
        server_set_free(take_pointer(set));
    return set;
}

void server_set_empty(struct server_set *set) {
    for_each_source (source, set) {
        member_list_free(&source->members);
        host_name_put(source->name);
    }
    set->source_count = 0;
    set->standbys = NULL;
}

void server_set_free(struct server_set *set) {
    if (!set)
        return;
    server_set_empty(set);
    config_part_put(set->settings);
    tls_context_put(set->tls.traffic);
    tls_context_put(set->tls.checks);
    free(set->hash_slots);
    free(set);
}
