#include "config/keys.h"

#include <string.h>

#include "config/routes.h"
#include "config/rules.h"
#include "config/scalars.h"

#define COUNT_MAX 1000000000

/* Each key is named after its field in OBJECT, the struct that the table below it describes. */
#define FIELD(member) .name = #member, .offset = offsetof(OBJECT, member)
#define SCALAR(member, kind) FIELD(member), .type = &scalar_##kind
#define NUMBER(member, low, high) SCALAR(member, number), .min = (low), .max = (high)
#define LIMIT(member) NUMBER(member, 0, COUNT_MAX), .zero = "off"
#define WORD(member, ...)                                                                          \
    SCALAR(member, word), .words = (const char *const[]) {                                         \
        __VA_ARGS__, NULL                                                                          \
    }
#define SECTION(member, table) FIELD(member), .shape = SHAPE_SECTION, .keys = (table)
#define SWITCHED_SECTION(member, table)                                                            \
    SECTION(member, table), .traits = KEY_SWITCHED | KEY_NOT_NULL,                                 \
                            .switch_offset = offsetof(OBJECT, member) +                            \
                                             offsetof(typeof(((OBJECT *)NULL)->member), enabled)
#define ARRAY(member, count, kind, key)                                                            \
    FIELD(member), .shape = (kind), .count_offset = offsetof(OBJECT, count), .item = &(key),       \
                   .item_size = sizeof *((OBJECT *)NULL)->member
#define IN_RANGES(member, part) (offsetof(OBJECT, member) + offsetof(struct cidr_list, part))
#define RANGES(member)                                                                             \
    .name = #member, .shape = SHAPE_LIST, .offset = IN_RANGES(member, items),                      \
    .count_offset = IN_RANGES(member, count), .switch_offset = IN_RANGES(member, is_set),          \
    .item_size = sizeof(struct cidr), .item = &(const struct key) {                                \
        .name = #member, .type = &scalar_cidr                                                      \
    }

_Static_assert(offsetof(struct listener_config, name) == 0 &&
                   offsetof(struct pool_config, name) == 0 &&
                   offsetof(struct name_routes, name) == 0,
               "the items of a map begin with their name");

#define OBJECT struct server_config
static const struct key server_keys[] = {
    {SCALAR(address, server_address), .traits = KEY_REQUIRED},
    {SCALAR(name, server_name)},
    {NUMBER(weight, 1, CONFIG_MAX_WEIGHT), .initial = "1"},
    {NUMBER(hash_port, 1, UINT16_MAX)},
    {LIMIT(max_connections)},
    {SCALAR(backup, boolean), .initial = "false"},
    {SCALAR(drain, boolean), .initial = "false"},
    {0},
};
#undef OBJECT

static const struct key server_key = {"server", SHAPE_SECTION, KEY_SHORTHAND, .keys = server_keys,
                                      .rule = rule_server};

static const struct synonym protocol_synonyms[] = {
    {"postgresql", CHECK_POSTGRES},
    {"mariadb", CHECK_MYSQL},
    {"valkey", CHECK_REDIS},
    {"redis_primary", CHECK_REDIS_PRIMARY},
    {"valkey-primary", CHECK_REDIS_PRIMARY},
    {"valkey_primary", CHECK_REDIS_PRIMARY},
    {0},
};

static const struct key status_key = {"status", .type = &scalar_number, .min = 100, .max = 599};

#define OBJECT struct check_config
static const struct key check_keys[] = {
    {WORD(protocol, "tcp", "postgres", "mysql", "redis", "redis-primary"),
     .synonyms = protocol_synonyms, .initial = "tcp"},
    {SCALAR(user, credential)},
    {SCALAR(password, credential), .traits = KEY_SECRET},
    {SCALAR(database, credential)},
    {SCALAR(interval, period), .initial = "2s"},
    {SCALAR(timeout, period), .initial = "2s"},
    {NUMBER(fall, 1, 1000), .initial = "3"},
    {NUMBER(rise, 1, 1000), .initial = "2"},
    {NUMBER(port, 1, UINT16_MAX)},
    {SCALAR(http, http_path), .traits = KEY_SECRET},
    {ARRAY(status, status_count, SHAPE_LIST, status_key)},
    {SCALAR(host, http_host)},
    {SCALAR(send, bytes), .traits = KEY_SECRET},
    {SCALAR(expect, bytes), .traits = KEY_SECRET},
    {SCALAR(tls, boolean), .initial = "false"},
    {SCALAR(ca, path)},
    {0},
};
#undef OBJECT

#define OBJECT struct pool_tls_config
static const struct key pool_tls_keys[] = {
    {SCALAR(ca, path)},
    {SCALAR(server_name, tls_name)},
    {SCALAR(certificate, path)},
    {SCALAR(key, path)},
    {SCALAR(verify, boolean), .initial = "true"},
    {0},
};
#undef OBJECT

static const struct key source_key = {"source", .type = &scalar_source};

#define OBJECT struct pool_config
static const struct key pool_keys[] = {
    {ARRAY(servers, server_count, SHAPE_LIST, server_key),
     .traits = KEY_REQUIRED | KEY_MAY_BE_EMPTY | KEY_ORDERED},
    {WORD(balance, "round_robin", "least_connections", "source_hash", "failover"),
     .initial = "round_robin"},
    {SCALAR(slow_start, duration), .initial = "off"},
    {NUMBER(retries, 0, CONFIG_MAX_RETRIES), .initial = "2"},
    {SCALAR(resolve_interval, duration), .initial = "10s"},
    {WORD(send_proxy, "off", "v1", "v2"), .initial = "off"},
    {"source", SHAPE_LIST, KEY_ORDERED, offsetof(OBJECT, source.ranges),
     .count_offset = offsetof(OBJECT, source.count), .item = &source_key,
     .item_size = sizeof(struct source_range), .rule = rule_source},
    {WORD(on_down, "keep", "close"), .initial = "keep"},
    {SWITCHED_SECTION(tls, pool_tls_keys), .rule = rule_pool_tls},
    {SWITCHED_SECTION(check, check_keys), .rule = rule_check},
    {0},
};
#undef OBJECT

const struct key pool_key = {"pool", SHAPE_SECTION, KEY_SHORTHAND, .keys = pool_keys,
                             .rule = rule_pool};

static const struct key alpn_key = {"alpn", .type = &scalar_alpn};

#define OBJECT struct route_config
static const struct key route_keys[] = {
    {FIELD(to), .shape = SHAPE_TARGET, .traits = KEY_REQUIRED, .item = &pool_key},
    {ARRAY(alpn, alpn_count, SHAPE_LIST, alpn_key), .rule = rule_alpn},
    {SCALAR(passthrough, boolean), .initial = "false"},
    {0},
};
#undef OBJECT

const struct key route_key = {"route", SHAPE_SECTION, KEY_SHORTHAND, .keys = route_keys,
                              .rule = rule_route};

const struct key name_routes_key = {"route",
                                    SHAPE_LIST,
                                    KEY_REQUIRED,
                                    offsetof(struct name_routes, items),
                                    .count_offset = offsetof(struct name_routes, count),
                                    .item = &route_key,
                                    .item_size = sizeof(struct route_config),
                                    .rule = rule_name_routes};

static const struct key listen_key = {"listen", .offset = offsetof(struct listen_config, address),
                                      .type = &scalar_listen_address, .rule = rule_listen};

#define OBJECT struct unix_config
static const struct key unix_keys[] = {
    {SCALAR(mode, file_mode)},
    {SCALAR(group, group)},
    {0},
};
#undef OBJECT

#define OBJECT struct timeouts_config
static const struct key timeouts_keys[] = {
    {SCALAR(connect, duration), .initial = "5s"},
    {SCALAR(queue, duration_or_auto), .initial = "auto"},
    {SCALAR(handshake, duration), .initial = "5s"},
    {SCALAR(idle, duration), .initial = "1h"},
    {SCALAR(read_idle, duration), .initial = "off"},
    {SCALAR(write_idle, duration), .initial = "off"},
    {SCALAR(half_closed, duration_or_auto), .initial = "auto"},
    {0},
};
#undef OBJECT

#define OBJECT struct limits_config
static const struct key limits_keys[] = {
    {LIMIT(connections)},
    {LIMIT(per_source)},
    {SCALAR(accept_rate, rate)},
    {SCALAR(bandwidth, bandwidth)},
    {0},
};
#undef OBJECT

static const struct key certificate_key = {"certificate", .type = &scalar_path};
static const struct key private_key_key = {"key", .type = &scalar_path};

static const struct synonym version_synonyms[] = {
    {"TLSv1.2", MIN_VERSION_1_2},
    {"TLSv1.3", MIN_VERSION_1_3},
    {"TLS1.2", MIN_VERSION_1_2},
    {"TLS1.3", MIN_VERSION_1_3},
    {0},
};

#define OBJECT struct listener_tls_config
static const struct key listener_tls_keys[] = {
    {ARRAY(certificate, certificate_count, SHAPE_LIST, certificate_key), .traits = KEY_ORDERED},
    {ARRAY(key, key_count, SHAPE_LIST, private_key_key), .traits = KEY_ORDERED},
    {SCALAR(client_ca, path), .traits = KEY_NOT_NULL},
    {ARRAY(alpn, alpn_count, SHAPE_LIST, alpn_key), .traits = KEY_ORDERED, .rule = rule_alpn},
    {WORD(min_version, "1.2", "1.3"), .synonyms = version_synonyms, .initial = "1.2"},
    {0},
};
#undef OBJECT

static const struct synonym listener_protocol_synonyms[] = {{"postgresql", PROTOCOL_POSTGRES}, {0}};

#define OBJECT struct listener_config
static const struct key listener_keys[] = {
    {ARRAY(listen, listen_count, SHAPE_LIST, listen_key), .traits = KEY_REQUIRED},
    {SCALAR(freebind, boolean), .initial = "false"},
    {"unix", SHAPE_SECTION, .offset = offsetof(OBJECT, unix_socket), .keys = unix_keys},
    {WORD(mode, "proxy", "echo"), .initial = "proxy"},
    {WORD(protocol, "tls", "postgres", "http"), .synonyms = listener_protocol_synonyms,
     .initial = "tls"},
    {SWITCHED_SECTION(tls, listener_tls_keys), .rule = rule_listener_tls},
    {FIELD(to), .shape = SHAPE_TARGET, .item = &pool_key},
    {ARRAY(routes, route_count, SHAPE_MAP, name_routes_key), .name_rule = rule_route_name,
     .rule = rule_routes},
    {SECTION(timeouts, timeouts_keys)},
    {WORD(on_idle, "close", "log"), .initial = "close"},
    {SCALAR(keepalive, duration), .initial = "60s"},
    {RANGES(allow), .traits = KEY_SWITCHED | KEY_NOT_NULL},
    {RANGES(deny), .traits = KEY_SWITCHED | KEY_APPENDS},
    {RANGES(accept_proxy), .traits = KEY_SWITCHED},
    {SECTION(limits, limits_keys)},
    {SCALAR(offload, boolean), .initial = "false"},
    {0},
};
#undef OBJECT

const struct key listener_key = {"listener", SHAPE_SECTION, .keys = listener_keys,
                                 .rule = rule_listener};

#define OBJECT struct threads_config
static const struct key threads_keys[] = {
    {NUMBER(boss, 0, 64), .initial = "1"},
    {NUMBER(workers, 1, 1024), .zero = "auto", .initial = "auto"},
    {0},
};
#undef OBJECT

#define OBJECT struct log_config
static const struct key log_keys[] = {
    {SCALAR(level, word), .words = log_level_names, .initial = "info"},
    {WORD(format, "text", "json"), .initial = "text"},
    {SCALAR(access, log_path), .initial = "off"},
    {0},
};
#undef OBJECT

#define OBJECT struct shutdown_config
static const struct key shutdown_keys[] = {
    {SCALAR(delay, duration), .initial = "off"},
    {SCALAR(quiet_period, duration), .initial = "off"},
    {SCALAR(timeout, duration), .initial = "15s"},
    {0},
};
#undef OBJECT

#define OBJECT struct tuning_config
static const struct key tuning_keys[] = {
    {NUMBER(io_ratio, 1, 100), .initial = "50"},
    {NUMBER(reads_per_turn, 1, 65536), .initial = "16"},
    {NUMBER(max_pending_tasks, 1, COUNT_MAX), .initial = "65536"},
    {SCALAR(rebalance_interval, duration), .initial = "250ms"},
    {WORD(io_uring, "auto", "off", "on"), .initial = "auto"},
    {WORD(splice, "auto", "off"), .initial = "auto"},
    {NUMBER(offload_connections, 1, 1048576), .initial = "65536"},
    {0},
};
#undef OBJECT

#define OBJECT struct config
static const struct key config_keys[] = {
    {SECTION(threads, threads_keys)},
    {NUMBER(max_connections, 1, COUNT_MAX), .zero = "auto", .initial = "auto"},
    {SCALAR(control, socket_path)},
    {SCALAR(metrics, optional_address)},
    {WORD(reload, "manual", "auto"), .initial = "manual"},
    {SECTION(log, log_keys)},
    {SECTION(shutdown, shutdown_keys)},
    {SECTION(tuning, tuning_keys)},
    {.name = "defaults", .shape = SHAPE_DIRECTIVE},
    {.name = "include", .shape = SHAPE_DIRECTIVE},
    {ARRAY(listeners, listener_count, SHAPE_MAP, listener_key), .name_rule = rule_name},
    {ARRAY(pools, pool_count, SHAPE_MAP, pool_key), .name_rule = rule_pool_name},
    {0},
};
#undef OBJECT

const struct key config_key = {"the file", SHAPE_SECTION, .keys = config_keys};

const struct key *key_find(const struct key *section, const char *name) {
    for (const struct key *key = section->keys; key && key->name; key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

bool key_has_secret(const struct key *parent, const char *name) {
    for (const struct key *key = parent->keys; key && key->name; key++)
        if ((key->traits & KEY_SECRET && (!name || strcmp(key->name, name) == 0)) ||
            key_has_secret(key, name))
            return true;
    return parent->item && key_has_secret(parent->item, name);
}

struct items key_items(const struct key *key, const void *object) {
    struct items items = {.size = key->item_size};
    memcpy(&items.first, key_field(key, object), sizeof items.first);
    memcpy(&items.count, (const char *)object + key->count_offset, sizeof items.count);
    return items;
}

bool key_is_set(const struct key *key, const void *object) {
    if (key->traits & KEY_SWITCHED)
        return *(const bool *)((const char *)object + key->switch_offset);
    const char *field = key_field(key, object);
    switch (key->shape) {
    case SHAPE_SCALAR: /* its bytes are all zero if the first is, and each equals the next */
        return key->initial || field[0] != 0 || memcmp(field, field + 1, key->type->size - 1) != 0;
    case SHAPE_SECTION:
        for (const struct key *inner = key->keys; inner->name; inner++)
            if (key_is_set(inner, field))
                return true;
        return false;
    case SHAPE_LIST:
    case SHAPE_MAP:
        return key->traits & KEY_MAY_BE_EMPTY || key_items(key, object).count > 0;
    case SHAPE_TARGET:
        return key_target(key, object) != NULL;
    default:
        return false;
    }
}
