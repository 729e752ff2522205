/*
 * The tags here are those of version 2 as it was first released, which every later reader knows.
 * So this file never follows a change in the modules that read them.
 */
#include "upgrade/version1.h"

#include <stdio.h>

#include "base/json.h"
#include "base/memory.h"
#include "config/names.h"
#include "service/cpu_count.h"

/* A connection's `state`. */
enum {
    PROXY_HEADER,
    ROUTING,
    WAITING,
    CONNECTING,
    OPEN,
    HALF_CLOSED,
    RESETTING
};

struct old_snapshot {
    struct config *config;
    size_t first_number; /* of its listeners and their terms */
};

struct converter {
    struct state_writer *writer;
    json_t *header;
    struct old_snapshot *snapshots; /* the oldest first */
    size_t snapshot_count;
    struct state_record rest; /* of the binary records */
    bool is_damaged;
};

static uint64_t number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_true(value) ? 1 : (uint64_t)json_integer_value(value);
}

static void put_json(struct state_writer *writer, uint8_t tag, const json_t *value) {
    if (json_is_string(value) || json_is_array(value)) { /* the array is text that is not UTF-8 */
        cleanup_free char *text = json_exact_value(value);
        writer->out.failed |= !text;
        state_put_text(writer, tag, text);
    } else if (value) {
        state_put_number(writer, tag,
                         json_is_true(value) ? 1 : (uint64_t)json_integer_value(value));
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

static void put_descriptor(struct state_writer *writer, uint8_t tag, int fd) {
    if (fd >= 0) {
        state_put_number(writer, tag, (uint64_t)fd);
        buffer_append(&writer->descriptors, &fd, sizeof fd);
    }
}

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
        put_descriptor(writer, 1, is_access ? access_fd : -1);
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
        put_descriptor(writer, 1, (int)json_integer_value(item));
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
    put_descriptor(writer, 3, (int)number_at(socket, "fd"));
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

/* Once the records run out, everything reads as zero. */
static struct state_record take(struct converter *converter, size_t length) {
    converter->is_damaged |= length > converter->rest.length;
    const struct state_record taken = {converter->rest.data, converter->is_damaged ? 0 : length};
    converter->rest =
        (struct state_record){taken.data + taken.length, converter->rest.length - taken.length};
    return taken;
}

static uint64_t take_number(struct converter *converter, size_t size) {
    return state_number(take(converter, size));
}

static struct state_record take_bytes(struct converter *converter) {
    return take(converter, take_number(converter, 4));
}

/* Copies fields of these sizes under the tags from `tag` up. Both versions are little-endian. */
static void copy_fields(struct converter *converter, uint8_t tag, const uint8_t *sizes) {
    for (; *sizes; sizes++) {
        const struct state_record field = take(converter, *sizes);
        state_put_bytes(converter->writer, tag++, field.data, field.length);
    }
}
#define COPY_FIELDS(converter, tag, ...)                                                           \
    copy_fields(converter, tag, (const uint8_t[]){__VA_ARGS__, 0})

static void copy_text(struct converter *converter, uint8_t tag) {
    const struct state_record text = take_bytes(converter);
    if (text.length == 0)
        return;
    const size_t field = state_begin(converter->writer, tag);
    buffer_append(&converter->writer->out, text.data, text.length);
    buffer_append(&converter->writer->out, "", 1);
    state_end(converter->writer, field);
}

/* Returns the `paid_until` of the flow from it. */
static uint64_t copy_channel(struct converter *converter, uint8_t tag) {
    struct state_writer *writer = converter->writer;
    const size_t record = state_begin(writer, tag);
    put_descriptor(writer, 1, (int)take_number(converter, 4));
    COPY_FIELDS(converter, 2, 8, 8, 8, 8, 4, 1, 1, 1, 1);
    const uint64_t paid_until = take_number(converter, 8);
    take(converter, 4); /* the size of its recent reads */
    if (take_number(converter, 1)) {
        const size_t pipe = state_begin(writer, 17);
        put_descriptor(writer, 1, (int)take_number(converter, 4));
        put_descriptor(writer, 2, (int)take_number(converter, 4));
        COPY_FIELDS(converter, 3, 4);
        state_end(writer, pipe);
    } else {
        const struct state_record output = take_bytes(converter);
        state_put_bytes(writer, 16, output.data, output.length);
    }
    state_end(writer, record);
    return paid_until;
}

/* `values` go under the handler's own tags, in order. */
static void put_handler(struct state_writer *writer, const char *name, bool is_active, bool holds,
                        const uint64_t *values, size_t count) {
    const size_t record = state_begin(writer, 6);
    state_put_text(writer, 1, name);
    state_put_number(writer, 2, is_active);
    state_put_number(writer, 3, holds);
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, "dial") != 0 || i != 1) /* version 1 has no list of tried servers */
            state_put_number(writer, (uint8_t)(8 + i), values[i]);
    state_end(writer, record);
}

static void copy_connection(struct converter *converter) {
    struct state_writer *writer = converter->writer;
    const size_t snapshot = take_number(converter, 4), listener = take_number(converter, 4);
    uint64_t dial[6] = {take_number(converter, 4)}, relay[6] = {[5] = true};
    converter->is_damaged |= snapshot >= converter->snapshot_count;
    const size_t number =
        converter->snapshots[converter->is_damaged ? 0 : snapshot].first_number + listener;

    const size_t record = state_begin(writer, STATE_CONNECTION);
    COPY_FIELDS(converter, 10, 8); /* id */
    const uint64_t state = take_number(converter, 1);
    relay[0] = state - OPEN;
    relay[1] = take_number(converter, 1); /* the first side to die */
    COPY_FIELDS(converter, 11, 1);        /* retries */
    COPY_FIELDS(converter, 33, 1);        /* behind a proxy */
    const bool is_filtered = take_number(converter, 1);
    const uint64_t version = take_number(converter, 1),
                   scan[] = {version, take_number(converter, 1)};
    COPY_FIELDS(converter, 12, 16, 2, 1, 8, 8,
                8);                       /* the client, started, connect time, drain time */
    relay[2] = take_number(converter, 8); /* idle seen at */
    copy_text(converter, 7);              /* server name */
    relay[3] = copy_channel(converter, 4);
    relay[4] = copy_channel(converter, 5);
    if (state < OPEN) {
        COPY_FIELDS(converter, 30, 16, 2, 1); /* the destination in a PROXY header */
        for (size_t i = 3; i < 6; i++)        /* started, deadline, retry time */
            dial[i] = take_number(converter, 8);
        dial[2] = take_number(converter, 1); /* failures */
        copy_text(converter, 8);             /* pool */
    }
    state_put_number(writer, 2, number);
    state_put_number(writer, 3, state < OPEN ? number : 0);

    put_handler(writer, "limit", false, true, NULL, 0);
    put_handler(writer, "proxy_header", state == PROXY_HEADER, is_filtered, scan,
                is_filtered ? 2 : 0);
    put_handler(writer, "client_rules", false, state > PROXY_HEADER, NULL, 0);
    put_handler(writer, "routing", state == ROUTING, false, NULL, 0);
    put_handler(writer, "dial", state == WAITING || state == CONNECTING, state >= WAITING, dial, 6);
    put_handler(writer, "relay", state >= OPEN, false, relay, 6);
    state_end(writer, record);
}

static void copy_control_client(struct converter *converter) {
    const size_t record = state_begin(converter->writer, STATE_CONTROL_CLIENT);
    put_descriptor(converter->writer, 1, (int)take_number(converter, 4));
    COPY_FIELDS(converter, 2, 1);
    for (uint8_t tag = 3; tag <= 4; tag++) { /* its request so far, and the rest of its reply */
        const struct state_record bytes = take_bytes(converter);
        state_put_bytes(converter->writer, tag, bytes.data, bytes.length);
    }
    state_end(converter->writer, record);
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
    for (uint64_t kind; (kind = take_number(converter, 1)) != 0;) {
        converter->is_damaged |= kind > 2;
        (kind == 1 ? copy_connection : copy_control_client)(converter);
    }
    state_put_bytes(converter->writer, STATE_END, NULL, 0);
    return converter->is_damaged ? -EBADMSG : state_flush(converter->writer);
}

int version1_convert(struct state_record bytes, struct state_writer *writer,
                     struct buffer *errors) {
    struct converter converter = {.writer = writer, .rest = bytes};
    const struct state_record text = take_bytes(&converter);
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
