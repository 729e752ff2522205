/* The upgrade records of host names and their look-ups. */
#include "pool/srv.h"

enum {
    TAG_POOL = 1,
    TAG_LABEL = 2,
    TAG_ADDRESS = 3, /* read only if there is no look-up, as in a state of version 1 */
    TAG_DRAINED = 4,
    TAG_LOOKUP = 5,
    TAG_SRV_HOST = 6, /* a look-up too */
};

enum {
    LOOKUP_TAG_NAME = 1,
    LOOKUP_TAG_RECORD = 2,
    LOOKUP_TAG_GLUE = 3,
};

#define OBJECT struct lookup
static const struct state_field lookup_fields[] = {
    STATE_ENUM(4, origin, ORIGIN_HOSTS_OR_DNS),
    STATE_TEXT(5, search.owner),
    STATE_DEADLINE(6, expires),
    STATE_DEADLINE(7, sets[SET_A].denied_since),
    STATE_DEADLINE(8, sets[SET_AAAA].denied_since),
    {0},
};
#undef OBJECT

#define OBJECT struct dns_record
static const struct state_field record_fields[] = {
    STATE_TEXT(1, name),       STATE_BYTES(2, ip),      STATE_NUMBER(3, port),
    STATE_NUMBER(4, priority), STATE_NUMBER(5, weight), {0},
};
#undef OBJECT

static void save_records(const struct buffer *records, uint8_t tag, struct state_writer *writer) {
    dns_records_for_each (record, records) {
        const size_t begun = state_begin(writer, tag);
        state_put_fields(writer, record_fields, record);
        state_end(writer, begun);
    }
}

static void save_lookup(const struct lookup *lookup, uint8_t tag, struct state_writer *writer) {
    const size_t begun = state_begin(writer, tag);
    state_put_text(writer, LOOKUP_TAG_NAME, lookup->name);
    state_put_fields(writer, lookup_fields, lookup);
    for (size_t set = 0; set < DNS_SETS; set++)
        save_records(&lookup->sets[set].records, LOOKUP_TAG_RECORD, writer);
    save_records(&lookup->glue, LOOKUP_TAG_GLUE, writer);
    state_end(writer, begun);
}

void host_name_save(const struct host_name *name, struct state_writer *writer) {
    const size_t begun = state_begin(writer, STATE_HOST_NAME);
    state_put_text(writer, TAG_POOL, name->pool->name);
    state_put_text(writer, TAG_LABEL, name->label);
    state_put_number(writer, TAG_DRAINED, name->drained);
    char text[ADDRESS_TEXT_MAX];
    for (size_t i = 0; i < name->target_count && name->host.kind == ENDPOINT_HOST; i++)
        state_put_text(writer, TAG_ADDRESS, address_format(&name->targets[i].address, text));
    if (name->lookup.has_result)
        save_lookup(&name->lookup, TAG_LOOKUP, writer);
    hash_for_each (host, name->srv_hosts)
        save_lookup(&host->lookup, TAG_SRV_HOST, writer);
    state_end(writer, begun);
}

static int restore_lookup(struct lookup *lookup, struct state_record saved) {
    int result = state_get_fields(saved, lookup_fields, lookup);
    state_for_each (field, saved, LOOKUP_TAG_RECORD) {
        struct dns_record record = {0};
        result = result ?: state_get_fields(field, record_fields, &record);
        result = result ?: lookup_add_record(lookup, &record);
    }
    state_for_each (field, saved, LOOKUP_TAG_GLUE) {
        struct dns_record record = {0};
        result = result ?: state_get_fields(field, record_fields, &record);
        buffer_append(&lookup->glue, &record, sizeof record);
    }
    return lookup->glue.failed ? -ENOMEM : result;
}

static int restore_addresses(struct lookup *lookup, struct state_record saved) {
    state_for_each (field, saved, TAG_ADDRESS) {
        struct endpoint parsed;
        if (endpoint_parse(state_text(field) ?: "", &parsed, NULL) < 0 ||
            parsed.kind != ENDPOINT_ADDRESS || lookup->kind != LOOKUP_HOST)
            return -EBADMSG;
        const struct dns_record record = {.ip = address_peer(&parsed.address).ip};
        if (lookup_add_record(lookup, &record) < 0)
            return -ENOMEM;
        lookup->origin = ORIGIN_GETADDRINFO;
    }
    return 0;
}

static int restore_srv_host(struct host_name *name, struct state_record saved) {
    const char *text = state_text(state_find(saved, LOOKUP_TAG_NAME)) ?: "";
    if (text[0] == '\0' || name->host.kind != ENDPOINT_SRV || srv_find_host(name, text))
        return -EBADMSG;
    struct srv_host *host = srv_add_host(name, text);
    return host ? restore_lookup(&host->lookup, saved) : -ENOMEM;
}

static int restore_host_name(struct pools *pools, struct state_record saved) {
    struct pool *pool = pools_find(pools, state_text(state_find(saved, TAG_POOL)) ?: "");
    const char *label = state_text(state_find(saved, TAG_LABEL));
    if (!pool || !label)
        return -EBADMSG;
    struct host_name *name;
    HASH_FIND_STR(pool->host_names, label, name);
    if (!name)
        return 0;
    name->drained = state_number(state_find(saved, TAG_DRAINED));
    const struct state_record lookup = state_find(saved, TAG_LOOKUP);
    int result = lookup.data ? restore_lookup(&name->lookup, lookup)
                             : restore_addresses(&name->lookup, saved);
    state_for_each (field, saved, TAG_SRV_HOST)
        result = result ?: restore_srv_host(name, field);
    return result == 0 && name->lookup.has_result ? host_name_update(name) : result;
}

int host_names_restore(struct pools *pools, const struct state_reader *reader) {
    int result = 0;
    state_for_each_record (saved, reader, STATE_HOST_NAME)
        result = result ?: restore_host_name(pools, saved);
    return result;
}
