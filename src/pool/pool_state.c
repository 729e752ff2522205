/* The upgrade records of pools, their host names and their servers. */
#include "base/memory.h"
#include "pool/balance.h"
#include "pool/host_name.h"

enum {
    POOL_SETTINGS = 1,
    POOL_IS_REMOVED = 2
};

/* A host name's and a server's records share these. */
enum {
    TAG_POOL = 1,
    TAG_HOST_NAME = 2,
    TAG_ADDRESS = 3,
    TAG_DRAINED = 4
};

#define OBJECT struct server
static const struct state_field server_fields[] = {
    STATE_FLAG(TAG_DRAINED, drained), STATE_ENUM(5, health, HEALTH_DOWN),
    STATE_FLAG(6, checked),           STATE_NUMBER(7, contrary_results),
    STATE_TIME(8, changed_at),        STATE_TEXT(9, last_check),
    STATE_NUMBER(10, connections),    STATE_NUMBER(11, failures),
    STATE_FLAG(12, looping),          {0},
};
#undef OBJECT

void pools_save_settings(const struct pools *pools, struct state_writer *writer) {
    hash_for_each (pool, pools->by_name) {
        const size_t record = state_begin(writer, STATE_POOL);
        config_part_save(PART_POOL, pool->set->config, writer, POOL_SETTINGS);
        state_put_number(writer, POOL_IS_REMOVED, pool->is_removed);
        state_end(writer, record);
    }

    /* Each path once. A removed pool may have older contents, so the others go first. */
    struct ca_file *saved = NULL;
    for (int removed = false; removed <= true; removed++) {
        hash_for_each (pool, pools->by_name) {
            const size_t before = HASH_COUNT(saved);
            if (!pool->set->ca || pool->is_removed != removed)
                continue;
            writer->out.failed |= !ca_files_add(&saved, pool->set->ca->path);
            if (HASH_COUNT(saved) > before)
                ca_file_save(pool->set->ca, writer);
        }
    }
    ca_files_clear(&saved);
}

static void save_host_name(const struct host_name *name, struct state_writer *writer) {
    const size_t record = state_begin(writer, STATE_HOST_NAME);
    char text[ADDRESS_TEXT_MAX];
    state_put_text(writer, TAG_POOL, name->pool->name);
    state_put_text(writer, TAG_HOST_NAME, name->label);
    state_put_number(writer, TAG_DRAINED, name->drained);
    for (size_t i = 0; i < name->answer.count; i++)
        state_put_text(writer, TAG_ADDRESS, address_format(&name->answer.items[i], text));
    state_end(writer, record);
}

void pools_save_servers(const struct pools *pools, struct state_writer *writer) {
    hash_for_each (pool, pools->by_name)
        hash_for_each (name, pool->host_names)
            save_host_name(name, writer);
    uint32_t count = 0;
    hash_for_each (pool, pools->by_name) {
        hash_for_each (server, pool->servers) {
            const size_t record = state_begin(writer, STATE_SERVER);
            server->number = ++count;
            state_put_text(writer, TAG_POOL, pool->name);
            state_put_text(writer, TAG_HOST_NAME,
                           server->host_name ? server->host_name->label : NULL);
            state_put_text(writer, TAG_ADDRESS, server->label);
            pthread_mutex_lock(&pool->lock);
            state_put_fields(writer, server_fields, server);
            pthread_mutex_unlock(&pool->lock);
            state_end(writer, record);
        }
    }
}

static int restore_pool(struct pools *pools, struct state_record record,
                        struct ca_file **ca_files) {
    struct config_part *settings;
    int result = config_part_restore(PART_POOL, state_find(record, POOL_SETTINGS), &settings);
    if (result < 0)
        return result;
    const struct check_config *check = &settings->pool->check;
    struct ca_file *ca = check->tls ? ca_files_add(ca_files, check->ca) : NULL;
    struct pool *pool = pools_get(pools, settings->pool->name);
    result = !pool || (check->tls && !ca) ? -ENOMEM
             : pool->set                  ? -EBADMSG
                                          : pool_stage(pool, settings, ca);
    config_part_put(settings);
    if (result == 0) {
        pool->is_removed = state_number(state_find(record, POOL_IS_REMOVED));
        pool_commit(pool);
    }
    return result;
}

static struct pool *pool_of(const struct pools *pools, struct state_record record) {
    return pools_find(pools, state_text(state_find(record, TAG_POOL)) ?: "");
}

static bool parses_as(struct state_record text, enum endpoint_kind kind,
                      struct endpoint *endpoint) {
    return endpoint_parse(state_text(text) ?: "", endpoint, NULL) == 0 && endpoint->kind == kind;
}

static int restore_host_name(struct pools *pools, struct state_record record) {
    struct pool *pool = pool_of(pools, record);
    struct endpoint endpoint;
    if (!pool || !parses_as(state_find(record, TAG_HOST_NAME), ENDPOINT_HOST, &endpoint))
        return -EBADMSG;
    struct host_name *name = host_name_get(pool, &endpoint);
    size_t count = 0;
    state_for_each (address, record, TAG_ADDRESS)
        count++;
    if (!name || name->answer.items ||
        !(name->answer.items = alloc_array(count, sizeof(struct address))))
        return -ENOMEM;
    name->drained = state_number(state_find(record, TAG_DRAINED));
    state_for_each (address, record, TAG_ADDRESS) {
        if (!parses_as(address, ENDPOINT_ADDRESS, &endpoint))
            return -EBADMSG;
        name->answer.items[name->answer.count++] = endpoint.address;
    }
    return 0;
}

/* One that is out of the set is made anew, for the connections that it still has. */
static int restore_server(struct pools *pools, struct state_record record,
                          struct state_reader *reader) {
    struct pool *pool = pool_of(pools, record);
    const char *label = state_text(state_find(record, TAG_ADDRESS));
    struct endpoint endpoint;
    if (!pool || !label || endpoint_parse(label, &endpoint, NULL) < 0)
        return -EBADMSG;
    struct server *server =
        server_get(pool, label, endpoint.kind == ENDPOINT_ADDRESS ? &endpoint.address : NULL);
    if (state_add_object(reader, STATE_SERVER, server) < 0)
        return -ENOMEM;
    if (!server->listed && parses_as(state_find(record, TAG_HOST_NAME), ENDPOINT_HOST, &endpoint))
        server->host_name = host_name_get(pool, &endpoint);
    pthread_mutex_lock(&pool->lock);
    const int result = state_get_fields(record, server_fields, server);
    balance_update(server, loop_now(pools->loop));
    pthread_mutex_unlock(&pool->lock);
    return result;
}

int pools_restore(struct pools *pools, struct state_reader *reader) {
    cleanup(ca_files_clear) struct ca_file *ca_files = NULL;
    int result = ca_files_restore(&ca_files, reader);
    state_for_each_record (record, reader, STATE_POOL)
        result = result ?: restore_pool(pools, record, &ca_files);
    state_for_each_record (record, reader, STATE_HOST_NAME)
        result = result ?: restore_host_name(pools, record);
    hash_for_each (pool, pools->by_name)
        if (result == 0 && pool->host_names)
            result = pool_refresh(pool);
    state_for_each_record (record, reader, STATE_SERVER)
        result = result ?: restore_server(pools, record, reader);
    return result;
}
