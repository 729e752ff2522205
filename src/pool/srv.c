#include "pool/srv.h"

#include <string.h>

/*
 * New hosts join the pool together, or clients would go to whichever resolved first, whatever its
 * priority. A silent one holds up the others for this long.
 */
#define NEW_HOSTS_WAIT SECOND

static void on_host_changed(struct lookup *lookup) {
    host_name_update_soon(container_of(lookup, struct srv_host, lookup)->parent);
}

struct srv_host *srv_find_host(const struct host_name *name, const char *host_name) {
    struct srv_host *host;
    HASH_FIND_STR(name->srv_hosts, host_name, host);
    return host;
}

struct srv_host *srv_add_host(struct host_name *name, const char *host_name) {
    struct srv_host *host = calloc(1, sizeof *host);
    if (!host)
        return NULL;
    host->parent = name;
    host->added_at = loop_now(pool_loop(name->pool));
    lookup_init(&host->lookup, name->pool, LOOKUP_SRV_TARGET, host_name, on_host_changed);
    HASH_ADD_STR(name->srv_hosts, lookup.name, host);
    if (!hash_added(host))
        free(take_pointer(host));
    return host;
}

static void free_unlisted_hosts(struct host_name *name) {
    struct srv_host *host, *next;
    HASH_ITER (hh, name->srv_hosts, host, next) {
        if (host->is_listed)
            continue;
        /* NOLINTNEXTLINE(clang-analyzer-*): a table with an item is not empty */
        HASH_DEL(name->srv_hosts, host);
        lookup_free(&host->lookup);
        free(host);
    }
}

void srv_free_hosts(struct host_name *name) {
    hash_for_each (host, name->srv_hosts)
        host->is_listed = false;
    free_unlisted_hosts(name);
}

/* Takes the host's records off the front of `rest`. Glue and SRV records are both sorted by name.
 */
static struct buffer next_glue(struct buffer *rest, const char *host_name) {
    struct buffer found = {0};
    while (rest->length > 0) {
        const int order = strcmp(((const struct dns_record *)rest->data)->name, host_name);
        if (order > 0)
            break;
        if (order == 0) {
            found.data = found.data ?: rest->data;
            found.length += sizeof(struct dns_record);
        }
        rest->data += sizeof(struct dns_record);
        rest->length -= sizeof(struct dns_record);
    }
    return found;
}

int srv_follow_records(struct host_name *name) {
    const nanos now = loop_now(pool_loop(name->pool));
    hash_for_each (host, name->srv_hosts)
        host->is_listed = false;
    struct buffer glue = name->lookup.glue;
    dns_records_for_each (record, &name->lookup.sets[SET_SRV].records) {
        struct srv_host *host = srv_find_host(name, record->name);
        if (record->name[0] == '\0' || (host && host->is_listed))
            continue;
        if (!host) {
            if (!(host = srv_add_host(name, record->name)))
                return -ENOMEM;
            lookup_start(&host->lookup);
            name->srv_wait_ends = now + NEW_HOSTS_WAIT;
        }
        host->is_listed = true;
        const struct buffer addresses = next_glue(&glue, record->name);
        lookup_offer_glue(&host->lookup, &addresses);
    }
    free_unlisted_hosts(name);
    return 0;
}

bool srv_awaits_hosts(const struct host_name *name) {
    hash_for_each (host, name->srv_hosts)
        if (!host->lookup.has_result)
            return true;
    return false;
}

bool srv_keeps_old_targets(const struct host_name *name) {
    if (name->target_count == 0)
        return srv_awaits_hosts(name);
    for (size_t i = 0; i < name->target_count && name->srv_hosts; i++)
        if (srv_find_host(name, name->targets[i].host))
            return false; /* it is still in the records, so it lost its address to NXDOMAIN */
    hash_for_each (host, name->srv_hosts)
        if (!host->lookup.is_denied ||
            loop_now(pool_loop(name->pool)) < host->added_at + NXDOMAIN_HOLD)
            return true;
    return false;
}
