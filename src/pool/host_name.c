#include "pool/host_name.h"

#include <string.h>

#include "base/log.h"
#include "pool/srv.h"

/* Each SRV record counts once for each address of its target, which a short reply can make huge. */
#define TARGETS_MAX 10000

static int compare_addresses(const struct target *a, const struct target *b) {
    const struct peer left = address_peer(&a->address), right = address_peer(&b->address);
    return ip_is_v4(&right.ip) - ip_is_v4(&left.ip)
               ?: memcmp(left.ip.bytes, right.ip.bytes, sizeof left.ip) ?: left.port - right.port;
}

static int by_address(const void *left, const void *right) {
    const struct target *a = left, *b = right;
    return compare_addresses(a, b)
               ?: a->priority - b->priority ?: b->weight - a->weight ?: strcmp(a->host, b->host);
}

static int by_priority(const void *left, const void *right) {
    const struct target *a = left, *b = right;
    return a->priority - b->priority ?: compare_addresses(a, b);
}

/* An address that several records lead to keeps the best of them. Returns how many are left. */
static size_t sort_targets(struct target *targets, size_t count) {
    qsort(targets, count, sizeof targets[0], by_address);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (compare_addresses(&targets[kept - 1], &targets[i]) != 0)
            targets[kept++] = targets[i];
    qsort(targets, kept, sizeof targets[0], by_priority);
    return kept;
}

static void append_targets(struct buffer *targets, const struct lookup *host,
                           const struct dns_record *service) {
    for (size_t set = 0; set < DNS_SETS; set++) {
        dns_records_for_each (record, &host->sets[set].records) {
            const struct target target = {address_from_ip(&record->ip, service->port),
                                          service->priority, service->weight, host->name};
            buffer_append(targets, &target, sizeof target);
        }
    }
}

/* Returns the reason to give if there are none. */
static const char *list_targets(const struct host_name *name, struct buffer *targets) {
    if (name->host.kind == ENDPOINT_HOST) {
        append_targets(targets, &name->lookup, &(struct dns_record){.port = name->host.port});
        return name->lookup.error ?: "it has no address";
    }
    if (!lookup_has_records(&name->lookup))
        return name->lookup.error ?: "no such SRV record";
    dns_records_for_each (record, &name->lookup.sets[SET_SRV].records) {
        const struct srv_host *host = srv_find_host(name, record->name);
        if (targets->length / sizeof(struct target) >= TARGETS_MAX) {
            log_warning_limited("pool %s: %s gives more than %d servers; the rest are left out",
                                name->pool->name, name->host.name, TARGETS_MAX);
            break;
        }
        if (host)
            append_targets(targets, &host->lookup, record);
    }
    return name->srv_hosts ? "no target of its SRV records has an address"
                           : "its SRV record says that there is no such service";
}

static bool has_targets(const struct host_name *name, const struct target *targets, size_t count) {
    if (count != name->target_count)
        return false;
    for (size_t i = 0; i < count; i++)
        if (by_address(&targets[i], &name->targets[i]) != 0)
            return false;
    return true;
}

/* One block, with the host names behind the targets, since an SRV host may be freed before them. */
static struct target *copy_targets(const struct target *targets, size_t count) {
    size_t size = count * sizeof targets[0];
    for (size_t i = 0; i < count; i++)
        size += strlen(targets[i].host) + 1;
    struct target *copy = malloc(MAX(size, 1));
    if (!copy)
        return NULL;
    char *text = (char *)(copy + count);
    for (size_t i = 0; i < count; i++) {
        copy[i] = targets[i];
        copy[i].host = text;
        text = stpcpy(text, targets[i].host) + 1;
    }
    return copy;
}

/* If the pool cannot follow, all stays as it was. */
static int replace_targets(struct host_name *name, const struct target *targets, size_t count,
                           const char *reason) {
    const struct host_name before = *name;
    name->targets = copy_targets(targets, count);
    name->target_count = count;
    name->has_result = true;
    name->error = (struct buffer){0};
    if (count == 0)
        buffer_puts(&name->error, reason);
    if (name->targets && !name->error.failed && pool_follow_name(name) == 0) {
        free(before.targets);
        free(before.error.data);
        return 0;
    }
    free(name->targets);
    buffer_free(&name->error);
    name->targets = before.targets;
    name->target_count = before.target_count;
    name->has_result = before.has_result;
    name->error = before.error;
    return -ENOMEM;
}

int host_name_update(struct host_name *name) {
    cleanup_buffer struct buffer listed = {0};
    const char *reason = list_targets(name, &listed);
    if (listed.failed)
        return -ENOMEM;
    struct target *targets = (struct target *)listed.data;
    const size_t count = targets ? sort_targets(targets, listed.length / sizeof targets[0]) : 0;
    if (count == 0 && srv_keeps_old_targets(name)) { /* which may end with no new answer */
        struct loop *loop = pool_loop(name->pool);
        loop_advance_timer(loop, &name->update, loop_now(loop) + SECOND);
        return 0;
    }
    if (name->has_result && has_targets(name, targets, count) &&
        (count > 0 || strcmp(buffer_text(&name->error), reason) == 0))
        return 0;
    char first[ADDRESS_TEXT_MAX];
    if (count > 0 && name->pool->pools->running)
        log_info("pool %s: %s is now %s%s", name->pool->name, name->host.name,
                 address_format(&targets[0].address, first), count > 1 ? " and more" : "");
    return replace_targets(name, targets, count, reason);
}

static void on_update_due(struct timer *timer) {
    struct host_name *name = container_of(timer, struct host_name, update);
    struct loop *loop = pool_loop(name->pool);
    const int result = name->has_new_records ? srv_follow_records(name) : 0;
    name->has_new_records = result < 0;
    if (result == 0 && loop_now(loop) < name->srv_wait_ends && srv_awaits_hosts(name))
        loop_advance_timer(loop, timer, name->srv_wait_ends);
    else if (result < 0 || host_name_update(name) < 0)
        loop_advance_timer(loop, timer, loop_now(loop) + SECOND);
}

void host_name_update_soon(struct host_name *name) {
    struct loop *loop = pool_loop(name->pool);
    loop_advance_timer(loop, &name->update, loop_now(loop));
}

static void on_lookup_changed(struct lookup *lookup) {
    struct host_name *name = container_of(lookup, struct host_name, lookup);
    name->has_new_records = lookup->kind == LOOKUP_SRV;
    host_name_update_soon(name);
}

void host_name_start(struct host_name *name) {
    if (!name->source)
        return;
    lookup_start(&name->lookup);
    hash_for_each (host, name->srv_hosts)
        lookup_start(&host->lookup);
    /* A stop or an upgrade may have come between an answer and its update. */
    if (name->lookup.has_result)
        on_lookup_changed(&name->lookup);
}

void host_name_stop(struct host_name *name) {
    lookup_stop(&name->lookup);
    hash_for_each (host, name->srv_hosts)
        lookup_stop(&host->lookup);
    loop_set_timer(pool_loop(name->pool), &name->update, NEVER);
}

struct host_name *host_name_get(struct pool *pool, const struct endpoint *host) {
    char label[ENDPOINT_TEXT_MAX];
    endpoint_format(host, label);
    struct host_name *name;
    HASH_FIND_STR(pool->host_names, label, name);
    if (name) {
        name->users++;
        return name;
    }
    if (!(name = calloc(1, sizeof *name)))
        return NULL;
    name->pool = pool;
    name->host = *host;
    name->users = 1;
    name->update.fire = on_update_due;
    strcpy(name->label, label);
    lookup_init(&name->lookup, pool, host->kind == ENDPOINT_SRV ? LOOKUP_SRV : LOOKUP_HOST,
                host->name, on_lookup_changed);
    HASH_ADD_STR(pool->host_names, label, name);
    if (!hash_added(name))
        free(take_pointer(name));
    return name;
}

void host_name_put(struct host_name *name) {
    if (!name || --name->users > 0)
        return;
    host_name_stop(name);
    HASH_DEL(name->pool->host_names, name);
    srv_free_hosts(name);
    lookup_free(&name->lookup);
    free(name->targets);
    buffer_free(&name->error);
    free(name);
}
