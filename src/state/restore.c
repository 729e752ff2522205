#include <stdio.h>

#include "base/memory.h"
#include "base/sink.h"
#include "pool/balance.h"
#include "pool/lookup.h"
#include "state/codec.h"
#include "state/format.h"
#include "state/records.h"

/* Each part returns false if it is damaged or memory runs out. Unknown keys are passed over. */
struct restorer {
    const struct saved_state *state;
    struct service *service;
    struct restored *restored;
    struct account **accounts;
    struct directory directory;
    struct buffer *errors;
};

bool state_open(const struct buffer *bytes, struct saved_state *state, struct buffer *errors) {
    *state = (struct saved_state){0};
    if (strncmp(buffer_text(bytes), STATE_MAGIC, STATE_MAGIC_LENGTH) != 0) {
        buffer_puts(errors, "cannot read the state: it is not culvert's\n");
        return false;
    }
    struct codec codec = {.in = bytes->data + STATE_MAGIC_LENGTH,
                          .left = bytes->length - STATE_MAGIC_LENGTH};
    const uint64_t version = codec_number(&codec, 0, 4);
    if (version < 1 || version > STATE_VERSION) {
        buffer_printf(errors,
                      "cannot read the state: it has format %ju, and culvert %s knows "
                      "those up to %d\n",
                      (uintmax_t)version, PACKAGE_VERSION, STATE_VERSION);
        return false;
    }
    size_t length = 0;
    const char *text = codec_bytes(&codec, NULL, &length);
    *state = (struct saved_state){.header = json_loadb(text, length, 0, NULL),
                                  .records = codec.in,
                                  .records_length = codec.left};
    if (!state->header)
        buffer_puts(errors, "cannot read the state: its header is damaged\n");
    return state->header != NULL;
}

const char *state_config_text(const struct saved_state *state) {
    const json_t *snapshots = json_object_get(state->header, "snapshots");
    const json_t *newest = json_array_get(snapshots, json_array_size(snapshots) - 1);
    return json_string_value(json_object_get(newest, "config"));
}

static bool restore_each(struct restorer *restorer, const char *key,
                         bool (*restore)(struct restorer *, json_t *)) {
    const json_t *array = json_object_get(restorer->state->header, key);
    bool ok = json_is_array(array);
    for (size_t i = 0; ok && i < json_array_size(array); i++)
        ok = restore(restorer, json_array_get(array, i));
    return ok;
}

static uint64_t count_at(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static nanos time_from(json_int_t value) {
    return MIN(MAX(value, 0), NEVER / 4);
}

static struct totals restore_totals(const json_t *object) {
    struct totals totals = {0};
    for (size_t i = 0; i < NAMED_COUNTERS; i++)
        totals.values[i] = count_at(object, counter_table[i].name);
    for (size_t i = 0; i < HISTOGRAM_COUNT; i++) {
        const json_t *values = json_object_get(object, histogram_table[i].name);
        for (size_t j = 0; j < HISTOGRAM_BUCKETS + 2; j++)
            totals.values[histogram_table[i].first + j] =
                (uint64_t)json_integer_value(json_array_get(values, j));
    }
    return totals;
}

/* The first worker's tally takes the old sums, so the number of workers may change. */
static bool link_account(struct restorer *restorer, struct snapshot *snapshot, size_t index,
                         const json_t *place) {
    const size_t number = (size_t)json_integer_value(place);
    const json_t *saved =
        json_array_get(json_object_get(restorer->state->header, "accounts"), number);
    if (!saved || !place || snapshot_set_account(snapshot, index, restorer->accounts[number]) < 0)
        return false;
    struct account *account = restorer->accounts[number] = snapshot->listeners[index].account;
    const struct totals totals = restore_totals(json_object_get(saved, "counters"));
    for (size_t i = 0; i < ALL_COUNTERS; i++)
        counter_set(&account->tallies[0].values[i], totals.values[i]);
    account->accepts_paid_until = time_from((json_int_t)count_at(saved, "accepts_paid_until"));
    return true;
}

static struct shared_config *restore_config(struct restorer *restorer, const char *text) {
    const struct saved_state *state = restorer->state;
    if (text && state->parsed && strcmp(text, state->parsed_text) == 0)
        return shared_config_ref(state->parsed);
    struct config *config =
        text ? config_parse("the running configuration", text, strlen(text), restorer->errors)
             : NULL;
    return config ? shared_config_new(config) : NULL;
}

static struct snapshot *build_snapshot(struct restorer *restorer, const json_t *saved) {
    const char *text = json_string_value(json_object_get(saved, "config"));
    struct snapshot *snapshot = snapshot_new(restore_config(restorer, text));
    if (!snapshot)
        return NULL;
    /* A CA file that has gone since fails only that pool's checks. */
    cleanup_buffer struct buffer ignored = {0};
    snapshot_load_tls(snapshot, &ignored);
    bool ok = snapshot_stage(snapshot, restorer->service) == 0;
    for (size_t i = 0; ok && i < snapshot->config->listener_count; i++)
        ok = link_account(restorer, snapshot, i,
                          json_array_get(json_object_get(saved, "accounts"), i));
    if (ok)
        snapshot_publish(snapshot);
    else
        snapshot_free(take_pointer(snapshot));
    return snapshot;
}

static bool restore_snapshot(struct restorer *restorer, json_t *saved) {
    struct restored *restored = restorer->restored;
    struct snapshot *snapshot = build_snapshot(restorer, saved);
    if (snapshot)
        restored->snapshots[restored->snapshot_count++] = snapshot;
    return snapshot != NULL;
}

static bool parse_as(const char *text, enum endpoint_kind kind, struct endpoint *endpoint) {
    return text && endpoint_parse(text, endpoint, NULL) == 0 && endpoint->kind == kind;
}

static bool restore_name(struct restorer *restorer, json_t *saved) {
    const char *pool_name, *name;
    json_t *addresses;
    int drained;
    struct endpoint endpoint;
    if (json_unpack(saved, "{ss ss so sb}", "pool", &pool_name, "name", &name, "addresses",
                    &addresses, "drained", &drained) < 0 ||
        !parse_as(name, ENDPOINT_HOST, &endpoint))
        return false;
    struct pool *pool = pools_find(&restorer->service->pools, pool_name);
    struct lookup *lookup = pool ? pool_get_lookup(pool, &endpoint) : NULL;
    if (!lookup || lookup->answer.items)
        return false;
    struct address_list *answer = &lookup->answer;
    lookup->drained = drained;
    answer->items = alloc_array(json_array_size(addresses), sizeof answer->items[0]);
    while (answer->items && answer->count < json_array_size(addresses)) {
        if (!parse_as(json_string_value(json_array_get(addresses, answer->count)), ENDPOINT_ADDRESS,
                      &endpoint))
            return false;
        answer->items[answer->count++] = endpoint.address;
    }
    return answer->items != NULL;
}

static bool refresh_pools(struct restorer *restorer) {
    hash_for_each (pool, restorer->service->pools.by_name)
        if (pool->lookups && pool_refresh(pool) < 0)
            return false;
    return true;
}

/* One that is off the roster is made anew, for the connections that it still has. */
static struct server *find_server(struct restorer *restorer, const char *pool_name,
                                  const char *label, const char *name) {
    struct pool *pool = pools_find(&restorer->service->pools, pool_name);
    struct endpoint endpoint;
    if (!pool || !label || endpoint_parse(label, &endpoint, NULL) < 0)
        return NULL;
    struct server *server =
        pool_get_server(pool, label, endpoint.kind == ENDPOINT_ADDRESS ? &endpoint.address : NULL);
    if (server && !server->listed && parse_as(name, ENDPOINT_HOST, &endpoint))
        server->lookup = pool_get_lookup(pool, &endpoint);
    return server;
}

static bool restore_server(struct restorer *restorer, json_t *saved) {
    const char *pool_name, *name, *last_check;
    json_t *exact_label;
    int health, checked, drained, contrary;
    json_int_t changed_at, connections, failures;
    if (json_unpack(saved, "[s o s i b b i I s I I]", &pool_name, &exact_label, &name, &health,
                    &checked, &drained, &contrary, &changed_at, &last_check, &connections,
                    &failures) < 0 ||
        health < HEALTH_UNKNOWN || health > HEALTH_DOWN)
        return false;
    cleanup_free char *label = json_exact_value(exact_label);
    struct server *server = find_server(restorer, pool_name, label, name);
    if (!server)
        return false;
    server->health = (enum health)health;
    server->checked = checked;
    server->drained = drained;
    server->contrary_results = (unsigned)contrary;
    server->changed_at = time_from(changed_at);
    snprintf(server->last_check, sizeof server->last_check, "%s", last_check);
    server->connections = (uint64_t)connections;
    server->failures = (uint64_t)failures;
    balance_review(server, loop_now(restorer->service->loop));
    restorer->directory.servers[restorer->directory.server_count++] = server;
    return true;
}

static bool restore_blocks(struct restorer *restorer) {
    const json_t *saved = json_object_get(restorer->state->header, "blocks");
    for (size_t i = 0; i < json_array_size(saved); i++) {
        const char *source;
        json_int_t expires;
        struct block block;
        if (json_unpack(json_array_get(saved, i), "[s I]", &source, &expires) < 0 ||
            cidr_parse(source, &block.source, NULL) < 0)
            return false;
        block.expires = MAX(expires, 0);
        if (blocklist_add(&restorer->service->workers.blocklist, &block) < 0)
            return false;
    }
    return true;
}

static bool restore_history(struct restorer *restorer) {
    struct service *service = restorer->service;
    const json_t *history = json_object_get(restorer->state->header, "history");
    const char *reload_error = json_string_value(json_object_get(history, "reload_error"));
    service->started = time_from((json_int_t)count_at(history, "started"));
    service->retired = restore_totals(json_object_get(history, "retired"));
    service->workers.last_id = count_at(history, "last_id");
    service->reloads = count_at(history, "reloads");
    service->upgrades = count_at(history, "upgrades");
    service->last_reload_failed = reload_error != NULL;
    free(service->reload_error);
    service->reload_error = reload_error ? strdup(reload_error) : NULL;
    for (enum pump_counter id = 0; id < PUMP_COUNTERS; id++)
        counter_set(&service->workers.each[0].pump.counts[id],
                    count_at(json_object_get(history, "io"), pump_counter_names[id]));
    return json_is_object(history);
}

static size_t size_of(const json_t *header, const char *key) {
    return json_array_size(json_object_get(header, key));
}

bool state_restore(const struct saved_state *state, struct service *service,
                   struct restored *restored, struct buffer *errors) {
    json_t *header = state->header;
    cleanup_free struct account **accounts =
        alloc_array(size_of(header, "accounts"), sizeof(struct account *));
    cleanup_free struct server **servers =
        alloc_array(size_of(header, "servers"), sizeof(struct server *));
    *restored = (struct restored){
        .snapshots = alloc_array(size_of(header, "snapshots"), sizeof(struct snapshot *))};
    struct restorer restorer = {
        .state = state,
        .service = service,
        .restored = restored,
        .accounts = accounts,
        .directory = {service, restored->snapshots, size_of(header, "snapshots"), servers, 0},
        .errors = errors,
    };
    const bool ok =
        accounts && servers && restored->snapshots && state_config_text(state) &&
        restore_history(&restorer) && restore_blocks(&restorer) &&
        restore_each(&restorer, "snapshots", restore_snapshot) &&
        restore_each(&restorer, "names", restore_name) && refresh_pools(&restorer) &&
        restore_each(&restorer, "servers", restore_server) &&
        records_restore(state->records, state->records_length, &restorer.directory, restored);
    if (!ok)
        buffer_puts(errors, "cannot read the state: it is damaged, or memory ran out\n");
    return ok;
}

static void free_connection(struct connection *connection) {
    for (enum side side = CLIENT; side <= SERVER; side++) {
        struct unsent **unsent = &connection->channels[side].unsent;
        if (*unsent && unsent_is_pipe(*unsent))
            (*unsent)->pipe[0] = (*unsent)->pipe[1] = -1;
        stock_release(&connection->worker->stock, unsent);
    }
    connection_free(connection);
}

void restored_clear(struct restored *restored) {
    for (struct connection *connection = LIST_FIRST(&restored->connections), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        free_connection(connection);
    }
    for (struct saved_client *client = SLIST_FIRST(&restored->clients), *next; client;
         client = next) {
        next = SLIST_NEXT(client, link);
        buffer_free(&client->line);
        buffer_free(&client->unsent);
        free(client);
    }
    for (size_t i = 0; i < restored->snapshot_count; i++)
        lease_release(&restored->snapshots[i]->lease);
    free(restored->snapshots);
    *restored = (struct restored){0};
}
