/* Merges the main file, the included files and `defaults` into one tree. */
#include "config/build.h"

#include <string.h>

#include "config/read.h"
#include "config/routes.h"
#include "config/scalars.h"

/* Writes out `tls: true` and `check: postgres`, so that they merge as maps do. */
static const struct node *expand_switch(struct loader *loader, const struct key *section,
                                        const struct node *node) {
    if (node_is_on(node))
        return node_wrap(loader, NULL, node);
    const struct key *first = &section->keys[0];
    return first->words && key_word_value(first, node) >= 0 ? node_wrap(loader, first->name, node)
                                                            : node;
}

/* What a check says to a server. Checks of one kind can share their keys. */
enum check_kind {
    KIND_UNSTATED,
    KIND_TCP,
    KIND_HTTP,
    KIND_SEND,
    KIND_POSTGRES,
    KIND_MYSQL,
    KIND_REDIS,
};

static enum check_kind check_kind_of(const struct key *key, const struct node *check) {
    const int protocol = key_word_value(key_find(key, "protocol"), node_get(check, "protocol"));
    if (protocol > CHECK_TCP)
        return protocol == CHECK_POSTGRES ? KIND_POSTGRES
               : protocol == CHECK_MYSQL  ? KIND_MYSQL
                                          : KIND_REDIS;
    if (node_has(check, "http"))
        return KIND_HTTP;
    if (node_has(check, "send"))
        return KIND_SEND;
    return protocol == CHECK_TCP ? KIND_TCP : KIND_UNSTATED;
}

static bool is_one_of(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

#define IS_ONE_OF(name, ...) is_one_of(name, (const char *const[]){__VA_ARGS__, NULL})

/* Whether the key `name` of an inherited check fits the pool's own check. */
static bool check_inherits(const struct key *key, const struct node *inherited,
                           const struct node *own, const char *name) {
    const enum check_kind inherited_kind = check_kind_of(key, inherited);
    enum check_kind kind = check_kind_of(key, own);
    if (kind == KIND_UNSTATED)
        kind =
            inherited_kind >= KIND_POSTGRES && node_has(own, "expect") ? KIND_TCP : inherited_kind;
    const bool same_kind = kind == inherited_kind;
    const bool fits = same_kind || inherited_kind == KIND_UNSTATED;
    const bool has_http =
        node_has(node_get(own, "http") ? own : inherited, "http") && kind == KIND_HTTP;
    const bool has_tls = node_is_on(node_get(own, "tls") ?: node_get(inherited, "tls"));

    if (IS_ONE_OF(name, "protocol", "http", "send"))
        return same_kind;
    if (IS_ONE_OF(name, "user", "password")) /* never sent to another kind of server */
        return fits && kind >= KIND_POSTGRES;
    if (strcmp(name, "database") == 0)
        return fits && kind == KIND_POSTGRES;
    if (strcmp(name, "expect") == 0)
        return fits && kind < KIND_POSTGRES;
    if (strcmp(name, "status") == 0)
        return has_http;
    if (strcmp(name, "host") == 0)
        return has_http || has_tls;
    return strcmp(name, "ca") != 0 || has_tls;
}

static bool is_check(const struct key *key) {
    return key == key_find(&pool_key, "check");
}

/* A key goes with its certificate, and authorities with verification. */
static bool tls_inherits(const struct node *own, const char *name) {
    if (strcmp(name, "key") == 0)
        return !node_get(own, "certificate");
    return strcmp(name, "ca") != 0 || !node_is_off(node_get(own, "verify"));
}

/* Whether the map `own` takes the key `name` from `inherited`. */
static bool inherits(const struct key *key, const struct node *inherited, const struct node *own,
                     const char *name) {
    if (is_check(key))
        return check_inherits(key, inherited, own, name);
    if (key && strcmp(key->name, "tls") == 0)
        return tls_inherits(own, name);
    /* An echo listener ignores the defaults that say where clients go. */
    return key != &listener_key || !IS_ONE_OF(name, "to", "routes", "protocol") ||
           !node_is_word(node_get(own, "mode") ?: node_get(inherited, "mode"), "echo");
}

static const struct key *inner_key(const struct key *key, const char *name) {
    if (!key)
        return NULL;
    if (key == &name_routes_key)
        return key_find(&route_key, name) ?: key_find(&pool_key, name);
    return key->shape == SHAPE_MAP ? key->item : key_find(key->item ?: key, name);
}

/* `own` overrides `inherited`, which may be NULL. So may `key`, where the table has none. */
static const struct node *merge(struct loader *loader, const struct key *key,
                                const struct node *inherited, const struct node *own) {
    if (inherited && key && key->traits & KEY_APPENDS) {
        cleanup_buffer struct buffer items = {0};
        for (size_t i = 0; i < node_item_count(inherited); i++)
            children_add_item(&items, node_item(inherited, i));
        for (size_t i = 0; i < node_item_count(own); i++)
            children_add_item(&items, node_item(own, i));
        return node_new(loader, own, NODE_LIST, &items) ?: own;
    }
    if (inherited && key && key->shape == SHAPE_SECTION && key->traits & KEY_SWITCHED) {
        inherited = expand_switch(loader, key, inherited);
        own = expand_switch(loader, key, own);
    }
    if (!inherited || inherited->kind != NODE_MAP)
        return own;
    if (own->kind == NODE_NULL && key && key->shape == SHAPE_SECTION &&
        !(key->traits & KEY_NOT_NULL))
        return inherited;
    if (own->kind != NODE_MAP ||
        (key == &name_routes_key && node_is_route(own) != node_is_route(inherited)))
        return own;

    const struct pair *end = inherited->pairs + inherited->length;
    NAMES(unused, &loader->out_of_memory);
    for (const struct pair *pair = inherited->pairs; pair < end; pair++)
        if (inherits(key, inherited, own, pair->key->text))
            names_add(&unused, pair->key->text, pair->value);

    cleanup_buffer struct buffer pairs = {0};
    for (const struct pair *pair = own->pairs; pair < own->pairs + own->length; pair++) {
        const char *name = pair->key->text;
        children_add_pair(
            &pairs, pair->key,
            merge(loader, inner_key(key, name), names_find(&unused, name), pair->value));
        names_set(&unused, name, NULL);
    }
    for (const struct pair *pair = inherited->pairs; pair < end; pair++)
        if (names_find(&unused, pair->key->text))
            children_add_pair(&pairs, pair->key, pair->value);
    return node_new(loader, own, NODE_MAP, &pairs) ?: own;
}

const struct node *merge_pool_defaults(struct loader *loader, const struct node *pool) {
    const struct node *defaults = loader->pool_defaults;
    if (!defaults || loader_count_values(loader, &pool->origin, defaults->weight) < 0)
        return pool;
    return merge(loader, &pool_key, defaults,
                 pool->kind == NODE_MAP ? pool : node_wrap(loader, "servers", pool));
}

/* Listeners and pools both have `tls`. It is the pools' if it is true, or has a key of theirs. */
static bool is_tls_for_pools(const struct node *tls) {
    return node_is_on(tls) || node_get(tls, "ca") || node_get(tls, "server_name") ||
           node_get(tls, "verify");
}

/* Whether `section`, a listener or a pool, takes the key `name` from `defaults`. */
static bool takes_default(const struct key *section, const struct node *defaults,
                          const char *name) {
    if (strcmp(name, "tls") == 0)
        return (section == &pool_key) == is_tls_for_pools(node_get(defaults, name));
    return key_find(section, name) && strcmp(name, "servers") != 0;
}

/* The defaults are read on their own, so that a mistake shows even if nothing inherits it. */
static void validate_defaults(struct loader *loader, const struct node *defaults) {
    struct key keys[SECTION_KEYS_MAX + 1] = {0};
    size_t count = 0;
    for (const struct key *key = listener_key.keys; key->name; key++)
        if (takes_default(&listener_key, defaults, key->name))
            keys[count++] = *key;
    for (const struct key *key = pool_key.keys; key->name; key++)
        if (takes_default(&pool_key, defaults, key->name))
            keys[count++] = *key;
    union {
        struct listener_config listener;
        struct pool_config pool;
    } discarded;
    memset(&discarded, 0, sizeof discarded);
    loader->reading_defaults = true;
    read_key(loader, &(struct key){"defaults", SHAPE_SECTION, .keys = keys}, defaults, &discarded);
    loader->reading_defaults = false;
}

/* The keys of `defaults` that are for pools, or for listeners. NULL if there are none. */
static const struct node *select_defaults(struct loader *loader, const struct node *defaults,
                                          const struct key *section) {
    cleanup_buffer struct buffer pairs = {0};
    uint32_t weight = 0;
    for (size_t i = 0; i < defaults->length; i++) {
        const struct pair *pair = &defaults->pairs[i];
        if (takes_default(section, defaults, pair->key->text)) {
            children_add_pair(&pairs, pair->key, pair->value);
            weight += 1 + pair->value->weight;
        }
    }
    struct node *selected = weight > 0 ? node_new(loader, defaults, NODE_MAP, &pairs) : NULL;
    if (selected)
        selected->weight = weight;
    return selected;
}

/* The listeners or the pools of every document, as one map. Reading it finds repeated names. */
static const struct node *merge_entries(struct loader *loader, const struct key *key,
                                        const struct node *documents, const struct node *defaults) {
    cleanup_buffer struct buffer pairs = {0};
    for (size_t i = 0; i < documents->length; i++) {
        const struct node *map = node_get(documents->items[i], key->name);
        if (!map || read_expect_map(loader, key->name, map) < 0 || map->kind != NODE_MAP)
            continue;
        for (const struct pair *pair = map->pairs; pair < map->pairs + map->length; pair++) {
            /* "x-" marks a template only if it could not be a real listener or pool. */
            if (node_is_extension(pair->key) && !node_get(pair->value, key->item->keys[0].name))
                continue;
            if (defaults && loader_count_values(loader, &pair->key->origin, defaults->weight) < 0)
                return NULL;
            children_add_pair(&pairs, pair->key, merge(loader, key->item, defaults, pair->value));
        }
    }
    return node_new(loader, documents->items[0], NODE_MAP, &pairs);
}

const struct node *merge_documents(struct loader *loader, const struct node *documents) {
    static const struct node listeners_name = {.kind = NODE_SCALAR, .text = "listeners"};
    static const struct node pools_name = {.kind = NODE_SCALAR, .text = "pools"};
    const struct node *root = documents->items[0];
    if (read_expect_map(loader, config_key.name, root) < 0)
        return NULL;
    for (size_t i = 1; i < documents->length; i++) {
        const struct node *included = documents->items[i];
        read_expect_map(loader, "an included file", included);
        for (size_t j = 0; included->kind == NODE_MAP && j < included->length; j++) {
            const struct node *name = included->pairs[j].key;
            const struct key *key = key_find(&config_key, name->text);
            if (!(key && key->shape == SHAPE_MAP) && !node_is_extension(name))
                loader_error(
                    loader, &name->origin,
                    "\"%.80s\" cannot be here; an included file holds only \"listeners\" and "
                    "\"pools\"",
                    name->text);
        }
    }

    const struct node *defaults = node_get(root, "defaults");
    if (!node_has(root, "defaults") || read_expect_map(loader, "defaults", defaults) < 0) {
        defaults = NULL;
    } else {
        validate_defaults(loader, defaults);
        loader->pool_defaults = select_defaults(loader, defaults, &pool_key);
        defaults = select_defaults(loader, defaults, &listener_key);
    }

    const struct node *listeners =
        merge_entries(loader, key_find(&config_key, listeners_name.text), documents, defaults);
    const struct node *pools =
        merge_entries(loader, key_find(&config_key, pools_name.text), documents, NULL);
    if (!listeners || !pools)
        return NULL;

    /* These two come first, and so hide the first document's own. */
    cleanup_buffer struct buffer pairs = {0};
    children_add_pair(&pairs, &listeners_name, listeners);
    children_add_pair(&pairs, &pools_name, pools);
    if (root->kind == NODE_MAP)
        buffer_append(&pairs, root->pairs, root->length * sizeof *root->pairs);
    return node_new(loader, root, NODE_MAP, &pairs);
}
