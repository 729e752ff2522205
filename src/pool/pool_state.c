/* The upgrade records of pools and their servers. */
#include "pool/availability.h"
#include "pool/balance.h"
#include "pool/host_name.h"
#include "pool/slow_start.h"

enum {
    POOL_SETTINGS = 1,
    POOL_IS_REMOVED = 2,
    POOL_FORMER_NAME = 3
};

enum {
    TAG_POOL = 1,
    TAG_HOST_NAME = 2,
    TAG_ADDRESS = 3,
    TAG_DRAINED = 4,
    TAG_IS_ACTIVE = 22,
    TAG_TRAFFIC = 30,
    TAG_CHANGE = 31
};

#define OBJECT struct server
static const struct state_field server_fields[] = {
    STATE_FLAG(TAG_DRAINED, drained),
    STATE_ENUM(5, health, HEALTH_DOWN),
    STATE_FLAG(6, checked),
    STATE_NUMBER(7, contrary_results),
    STATE_TIME(8, changed_at),
    STATE_TEXT(9, last_check),
    STATE_NUMBER(10, connections),
    STATE_NUMBER(11, failures),
    STATE_FLAG(12, looping),
    STATE_FLAG(13, has_moved),
    STATE_FLAG(14, is_newcomer),
    STATE_FLAG(15, is_rising),
    STATE_TIME(16, slow_start_at),
    STATE_TIME(17, drain_starts),
    STATE_TIME(18, drain_ends),
    STATE_TEXT(19, name),
    STATE_ENUM(20, back_off, BACK_OFF_TIME_MAX),
    STATE_FLAG(21, was_also_passing),
    STATE_TIME(23, unlisted_at),
    STATE_NUMBER(24, check_failures),
    STATE_NUMBER(25, state_changes),
    {0},
};
#undef OBJECT

void pools_save_settings(const struct pools *pools, struct state_writer *writer) {
    hash_for_each (pool, pools->by_name) {
        const size_t record = state_begin(writer, STATE_POOL);
        config_part_save(PART_POOL, pool->set->config, writer, POOL_SETTINGS);
        state_put_number(writer, POOL_IS_REMOVED, pool->is_removed);
        const struct pool_name *name;
        SLIST_FOREACH (name, &pool->names, link)
            if (name->text != pool->name)
                state_put_text(writer, POOL_FORMER_NAME, name->text);
        state_end(writer, record);
    }
}

void pools_save_servers(const struct pools *pools, struct state_writer *writer) {
    hash_for_each (pool, pools->by_name)
        hash_for_each (name, pool->host_names)
            host_name_save(name, writer);
    uint32_t count = 0;
    hash_for_each (pool, pools->by_name) {
        hash_for_each (server, pool->servers) {
            const size_t record = state_begin(writer, STATE_SERVER);
            server->number = ++count;
            state_put_text(writer, TAG_POOL, pool->name);
            state_put_text(writer, TAG_HOST_NAME,
                           server->host_name ? server->host_name->label : NULL);
            state_put_text(writer, TAG_ADDRESS, server->label);
            state_put_number(writer, TAG_IS_ACTIVE, server == pool->active);
            server_save_traffic(server, writer, TAG_TRAFFIC);
            pthread_mutex_lock(&pool->lock);
            state_put_fields(writer, server_fields, server);
            history_save(&server->history, writer, TAG_CHANGE);
            pthread_mutex_unlock(&pool->lock);
            state_end(writer, record);
        }
    }
}

static int restore_pool(struct pools *pools, struct state_record record) {
    struct config_part *settings;
    int result = config_part_restore(PART_POOL, state_find(record, POOL_SETTINGS), &settings);
    if (result < 0)
        return result;
    struct pool *pool = pools_get(pools, settings->pool->name);
    result = !pool ? -ENOMEM : pool->set ? -EBADMSG : pool_stage(pool, settings);
    config_part_put(settings);
    if (result < 0)
        return result;
    pool->is_removed = state_number(state_find(record, POOL_IS_REMOVED));
    pool_commit(pool);
    pool->is_restored = true;
    state_for_each (name, record, POOL_FORMER_NAME)
        if (!pool_keep_name(pool, state_text(name) ?: ""))
            return -ENOMEM;
    return 0;
}

static struct pool *pool_of(const struct pools *pools, struct state_record record) {
    return pools_find(pools, state_text(state_find(record, TAG_POOL)) ?: "");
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
    server_restore_traffic(server, state_find(record, TAG_TRAFFIC));
    const char *host = state_text(state_find(record, TAG_HOST_NAME));
    if (!server->host_name && host && endpoint_parse(host, &endpoint, NULL) == 0 &&
        endpoint.kind != ENDPOINT_ADDRESS)
        server->host_name = host_name_get(pool, &endpoint);
    pthread_mutex_lock(&pool->lock);
    const int result = state_get_fields(record, server_fields, server)
                           ?: history_restore(&server->history, record, TAG_CHANGE);
    if (state_number(state_find(record, TAG_IS_ACTIVE)))
        pool->active = server;
    pool->switchover_ends = MAX(pool->switchover_ends, server->drain_ends);
    slow_start_resume(server);
    availability_update(server);
    pthread_mutex_unlock(&pool->lock);
    return result;
}

int pools_restore(struct pools *pools, struct state_reader *reader) {
    int result = 0;
    state_for_each_record (record, reader, STATE_POOL)
        result = result ?: restore_pool(pools, record);
    result = result ?: host_names_restore(pools, reader);
    hash_for_each (pool, pools->by_name)
        pool->active = NULL; /* until its record says so */
    state_for_each_record (record, reader, STATE_SERVER)
        result = result ?: restore_server(pools, record, reader);
    return result;
}
