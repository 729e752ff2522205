/*
 * Converts the header of a version 1 state, which is JSON; version1_records.c does the rest.
 *
 * The tags in both are those of version 2 as it was first released, which every later reader knows.
 * So they never follow a change in the modules that read them.
 */
#include "upgrade/version1.h"

#include <stdio.h>

#include "base/json.h"
#include "base/memory.h"
#include "config/names.h"
#include "service/cpu_count.h"
#include "upgrade/version1_records.h"

struct converter {
    struct state_writer *writer;
    json_t *header;
    struct old_snapshot *snapshots; /* the oldest first */
    size_t snapshot_count;
    struct state_record records;
};

static uint64_t number_of(const json_t *value) {
    return json_is_true(value) ? 1 : (uint64_t)json_integer_value(value);
}

static uint64_t number_at(const json_t *object, const char *key) {
    return number_of(json_object_get(object, key));
}

static void put_json(struct state_writer *writer, uint8_t tag, const json_t *value) {
    if (json_is_string(value) || json_is_array(value)) { /* the array is text that is not UTF-8 */
        cleanup_free char *text = json_exact_value(value);
        writer->out.failed |= !text;
        state_put_text(writer, tag, text);
    } else if (value) {
        state_put_number(writer, tag, number_of(value));
    }
}

/* `keys` go under the tags from `tag` up, and end with NULL. */
static void put_members(struct state_writer *writer, uint8_t tag, const json_t *object,
                        const char *const *keys) {
    for (; *keys; keys++)
        put_json(writer, tag++, json_object_get(object, *keys));
}
#define PUT_MEMBERS(writer, tag, object, ...)                                                      \
    put_members(writer, tag, object, (const char *const[]){__VA_ARGS__, NULL})

static void put_counters(struct state_writer *writer, size_t stats, uint64_t paid_until,
                         json_t *counters) {
    const size_t record = state_begin(writer, STATE_COUNTERS);
    state_put_number(writer, 1, stats);
    state_put_number(writer, 2, paid_until);
    const char *name;
    json_t *value;
    json_object_foreach (counters, name, value) {
        const size_t named = state_begin(writer, 3);
        state_put_text(writer, 1, name);
        for (size_t i = 0; i < MAX(json_array_size(value), 1); i++)
            state_put_number(writer, 2,
                             (uint64_t)json_integer_value(json_array_get(value, i) ?: value));
        state_end(writer, named);
    }
    state_end(writer, record);
}

static void put_history(struct state_writer *writer, const json_t *header) {
    const json_t *history = json_object_get(header, "history"),
                 *logs = json_object_get(header, "logs");
    const json_t *reload_error = json_object_get(history, "reload_error");
    size_t record = state_begin(writer, STATE_UPGRADE);
    PUT_MEMBERS(writer, 1, json_object_get(header, "upgrade"), "old_version", "program",
                "paused_at", "reload_due", "upgrade_due");
    state_end(writer, record);

    record = state_begin(writer, STATE_SERVICE);
    PUT_MEMBERS(writer, 1, history, "started", "reloads", "upgrades");
    state_put_number(writer, 4, reload_error != NULL);
    put_json(writer, 5, reload_error);
    for (size_t level = 0; log_level_names[level]; level++)
        if (strcmp(log_level_names[level],
                   json_string_value(json_object_get(logs, "level")) ?: "") == 0)
            state_put_number(writer, 6, level);
    state_end(writer, record);

    const int access_fd = (int)number_at(logs, "access_fd");
    for (int is_access = false; is_access <= (access_fd >= 0); is_access++) {
        record = state_begin(writer, STATE_LOG);
        version1_put_descriptor(writer, 1, is_access ? access_fd : -1);
        state_put_number(writer, 2, number_at(logs, is_access ? "access_dropped" : "dropped"));
        state_end(writer, record);
    }

    record = state_begin(writer, STATE_WORKERS);
    put_json(writer, 1, json_object_get(history, "last_id"));
    PUT_MEMBERS(writer, 2, json_object_get(history, "io"), "batched_calls", "plain_calls",
                "copied_bytes", "spliced_bytes");
    state_end(writer, record);
    put_counters(writer, 0, 0, json_object_get(history, "retired"));

    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(header, "accounts"), i, item)
        put_counters(writer, i + 1, number_at(item, "accepts_paid_until"),
                     json_object_get(item, "counters"));
    json_array_foreach (json_object_get(header, "spent"), i, item) {
        record =
            state_begin(writer, STATE_WORKER_LOOP); /* without its eventfd, so it is only closed */
        version1_put_descriptor(writer, 1, (int)json_integer_value(item));
        state_end(writer, record);
    }
    json_array_foreach (json_object_get(header, "blocks"), i, item) {
        struct cidr source = {0};
        writer->error =
            writer->error
                ?: cidr_parse(json_string_value(json_array_get(item, 0)) ?: "", &source, NULL);
        record = state_begin(writer, STATE_BLOCK);
        state_put_bytes(writer, 1, &source.network, sizeof source.network);
        state_put_number(writer, 2, source.bits);
        put_json(writer, 3, json_array_get(item, 1));
        state_end(writer, record);
    }
}

/* A pool has the settings of the newest configuration that names it. */
static void put_pools(const struct converter *converter) {
    struct state_writer *writer = converter->writer;
    NAMES(seen, &writer->out.failed);
    for (size_t age = 0; age < converter->snapshot_count; age++) {
        const struct config *config =
            converter->snapshots[converter->snapshot_count - 1 - age].config;
        for (struct pool_config *pool = config->pools; pool < config->pools + config->pool_count;
             pool++) {
            if (names_add(&seen, pool->name, pool))
                continue;
            const size_t record = state_begin(writer, STATE_POOL);
            config_part_save(PART_POOL, pool, writer, 1);
            state_put_number(writer, 2, age > 0);
            state_end(writer, record);
        }
    }
    size_t i, j;
    const json_t *item, *address;
    json_array_foreach (json_object_get(converter->header, "names"), i, item) {
        const size_t record = state_begin(writer, STATE_HOST_NAME);
        PUT_MEMBERS(writer, 1, item, "pool", "name");
        json_array_foreach (json_object_get(item, "addresses"), j, address)
            put_json(writer, 3, address);
        PUT_MEMBERS(writer, 4, item, "drained");
        state_end(writer, record);
    }
    static const uint8_t server_tags[] = {1, 3, 2, 5, 6, 4, 7, 8, 9, 10, 11};
    json_array_foreach (json_object_get(converter->header, "servers"), i, item) {
        const size_t record = state_begin(writer, STATE_SERVER);
        for (j = 0; j < ARRAY_SIZE(server_tags); j++)
            put_json(writer, server_tags[j], json_array_get(item, j));
        state_end(writer, record);
    }
}

static void put_listener(struct state_writer *writer, const struct listener_config *config,
                         size_t stats, size_t number, size_t generation, bool is_in_force) {
    const uint64_t terms[] = {config->mode == MODE_ECHO,
                              config->on_idle == ON_IDLE_LOG,
                              config->limits.bandwidth,
                              config->timeouts.idle,
                              config->timeouts.read_idle,
                              config->timeouts.write_idle,
                              config->timeouts.half_closed,
                              config->keepalive,
                              generation};
    size_t record = state_begin(writer, STATE_TERMS);
    state_put_number(writer, 1, stats);
    state_put_text(writer, 2, config->name);
    for (size_t i = 0; i < ARRAY_SIZE(terms); i++)
        state_put_number(writer, (uint8_t)(3 + i), terms[i]);
    state_end(writer, record);

    record = state_begin(writer, STATE_LISTENER);
    state_put_number(writer, 1, number);
    config_part_save(PART_LISTENER, config, writer, 2);
    state_put_number(writer, 3, is_in_force);
    state_end(writer, record);
}

/* An account takes its name from the newest listener that has it. */
static int put_listeners(struct converter *converter) {
    struct state_writer *writer = converter->writer;
    const size_t account_count = json_array_size(json_object_get(converter->header, "accounts"));
    cleanup_free const struct listener_config **newest = alloc_array(account_count, sizeof *newest);
    if (!newest)
        return -ENOMEM;
    size_t number = 0;
    for (size_t i = 0; i < converter->snapshot_count; i++) {
        const struct config *config = converter->snapshots[i].config;
        const json_t *saved = json_array_get(json_object_get(converter->header, "snapshots"), i);
        converter->snapshots[i].first_number = number + 1;
        for (size_t j = 0; j < config->listener_count; j++) {
            const size_t account =
                (size_t)json_integer_value(json_array_get(json_object_get(saved, "accounts"), j));
            if (account >= account_count)
                return -EBADMSG;
            newest[account] = &config->listeners[j];
            put_listener(writer, newest[account], account + 1, ++number, i + 1,
                         i + 1 == converter->snapshot_count);
        }
    }
    for (size_t i = 0; i < account_count; i++) {
        if (!newest[i])
            return -EBADMSG;
        const size_t record = state_begin(writer, STATE_LISTENER_STATS);
        state_put_text(writer, 1, newest[i]->name);
        state_put_number(writer, 2, newest[i]->mode == MODE_ECHO);
        state_put_number(writer, 3, newest[i]->limits.per_source > 0);
        state_end(writer, record);
    }
    return 0;
}

static bool is_source(const struct endpoint *endpoint, const char *source) {
    char text[ENDPOINT_TEXT_MAX];
    return strcmp(endpoint_format(endpoint, text), source) == 0;
}

/* A socket has only the name of the listener that it last served, which systemd's may have left. */
static enum listen_role role_of(const json_t *socket, const char *key, const struct config *config,
                                const struct listener_config *owner) {
    const char *source = json_string_value(json_object_get(socket, "source")) ?: "";
    if (number_at(socket, "inherited")) {
        for (size_t i = 0; owner && i < owner->listen_count; i++)
            if (is_source(&owner->listen[i].address, source))
                return ROLE_LISTENER;
        return is_source(&config->metrics, source) ? ROLE_METRICS : ROLE_NONE;
    }
    if (owner)
        return ROLE_LISTENER;
    return strncmp(key, "unix:", strlen("unix:")) != 0 || is_source(&config->metrics, key)
               ? ROLE_METRICS
               : ROLE_CONTROL;
}

static void put_socket(struct state_writer *writer, const json_t *socket,
                       const struct config *config, const struct listener_config *owner,
                       size_t number) {
    cleanup_free char *address = json_exact_value(json_object_get(socket, "key"));
    writer->out.failed |= !address;
    if (!address)
        return;
    /* After the address, a key may have " #2", or where its port 0 was written. */
    char *suffix = strncmp(address, "unix:", strlen("unix:")) == 0 ? strstr(address, " #2")
                                                                   : strchr(address, ' ');
    if (suffix)
        *suffix = '\0';
    const enum listen_role role = role_of(socket, address, config, owner);
    const size_t record = state_begin(writer, STATE_SOCKET);
    state_put_text(writer, 1, address);
    state_put_number(writer, 2, role == ROLE_LISTENER ? number : 0);
    version1_put_descriptor(writer, 3, (int)number_at(socket, "fd"));
    PUT_MEMBERS(writer, 4, socket, "key");
    /* Only some of a host name's sockets may have it as their source, so it is resolved again. */
    if (number_at(socket, "inherited"))
        PUT_MEMBERS(writer, 5, socket, "source");
    state_put_number(writer, 6, role);
    PUT_MEMBERS(writer, 7, socket, "inherited");
    state_put_number(writer, 8, true);
    PUT_MEMBERS(writer, 9, socket, "announced");
    state_end(writer, record);
}

static void put_sockets(const struct converter *converter) {
    const struct old_snapshot *newest = &converter->snapshots[converter->snapshot_count - 1];
    const struct config *config = newest->config;
    NAMES(listeners, &converter->writer->out.failed);
    for (size_t i = 0; i < config->listener_count; i++)
        names_add(&listeners, config->listeners[i].name, &config->listeners[i]);
    size_t i;
    const json_t *socket;
    json_array_foreach (json_object_get(converter->header, "sockets"), i, socket) {
        const struct listener_config *owner =
            names_find(&listeners, json_string_value(json_object_get(socket, "owner")) ?: "");
        put_socket(converter->writer, socket, config, owner,
                   owner ? newest->first_number + (size_t)(owner - config->listeners) : 0);
    }
}

/* Version 1 has only the text of the rehearsed file, and a rehearsal's own state not even that. */
static int put_verdict(const struct converter *converter, struct buffer *errors) {
    const char *text =
        json_string_value(json_object_get(json_object_get(converter->header, "upgrade"), "config"));
    if (!text)
        return 0;
    cleanup_config struct config *config = config_parse(NULL, text, strlen(text), errors);
    if (!config)
        return -EBADMSG;
    const struct verdict verdict = {
        .version = PACKAGE_VERSION,
        .config = text,
        .threads = {cpu_count_workers(&config->threads), config->threads.boss},
        .has_auto_workers = config->threads.workers == 0};
    const size_t record = state_begin(converter->writer, STATE_VERDICT);
    verdict_write(&verdict, converter->writer);
    state_end(converter->writer, record);
    return 0;
}

static int convert(struct converter *converter, struct buffer *errors) {
    const json_t *snapshots = json_object_get(converter->header, "snapshots");
    for (size_t i = 0; i < converter->snapshot_count; i++) {
        const char *text =
            json_string_value(json_object_get(json_array_get(snapshots, i), "config")) ?: "";
        converter->snapshots[i].config =
            config_parse("the running configuration", text, strlen(text), errors);
        if (!converter->snapshots[i].config)
            return -EBADMSG;
    }
    const int result = put_listeners(converter) ?: put_verdict(converter, errors);
    if (result < 0)
        return result;
    config_part_save(PART_GLOBALS, converter->snapshots[converter->snapshot_count - 1].config,
                     converter->writer, STATE_SETTINGS);
    put_history(converter->writer, converter->header);
    put_pools(converter);
    put_sockets(converter);
    if (version1_copy_records(converter->records, converter->snapshots, converter->snapshot_count,
                              converter->writer) < 0)
        return -EBADMSG;
    state_put_bytes(converter->writer, STATE_END, NULL, 0);
    return state_flush(converter->writer);
}

int version1_convert(struct state_record bytes, struct state_writer *writer,
                     struct buffer *errors) {
    struct converter converter = {.writer = writer, .records = bytes};
    const struct state_record text = version1_take_header(&converter.records);
    cleanup_json json_t *header = converter.header = json_loadb(text.data, text.length, 0, NULL);
    converter.snapshot_count = json_array_size(json_object_get(header, "snapshots"));
    cleanup_free struct old_snapshot *snapshots = converter.snapshots =
        alloc_array(converter.snapshot_count, sizeof *snapshots);
    if (!snapshots || converter.snapshot_count == 0)
        return snapshots ? -EBADMSG : -ENOMEM;
    const int result = convert(&converter, errors);
    for (size_t i = 0; i < converter.snapshot_count; i++)
        config_free(&snapshots[i].config);
    return result;
}

/* Such a release sets no descriptors aside, and without them it cannot fall back either. */
int version1_print_verdict(const struct verdict *verdict, const struct state_writer *converted,
                           struct buffer *errors) {
    const size_t others =
        16; /* the standard ones, the programs, the state, signals, spares, clients */
    const size_t loops = verdict->threads.workers + verdict->threads.bosses + 1;
    if (converted->descriptors.length / sizeof(int) + 2 * loops + others > descriptor_limit())
        return buffer_fail(errors, -EMFILE, "too few descriptors are free for the new program\n");
    cleanup_json json_t *answer =
        json_pack("{ss ss}", "version", verdict->version, "config", verdict->config);
    return json_dumpfd(answer, STDOUT_FILENO, 0) < 0 ? -ENOMEM : 0;
}
