/* Merges the main file, the included files and `defaults` into one tree. */
#include "config/build.h"

#include <string.h>

#include "config/read.h"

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
    if (!inherited || inherited->kind != NODE_MAP)
        return own;
    if (own->kind == NODE_NULL && key && key->shape == SHAPE_SECTION)
        return inherited;
    if (own->kind != NODE_MAP)
        return own;

    /* An echo listener ignores the defaults that say where clients go. */
    const bool echo = key == &listener_key &&
                      node_is_word(node_get(own, "mode") ?: node_get(inherited, "mode"), "echo");
    const struct pair *end = inherited->pairs + inherited->length;
    NAMES(unused, &loader->out_of_memory);
    for (const struct pair *pair = inherited->pairs; pair < end; pair++)
        if (!echo || (strcmp(pair->key->text, "to") != 0 && strcmp(pair->key->text, "routes") != 0))
            names_add(&unused, pair->key->text, pair->value);

    cleanup_buffer struct buffer pairs = {0};
    for (const struct pair *pair = own->pairs; pair < own->pairs + own->length; pair++) {
        const char *name = pair->key->text;
        const struct key *inner = key ? key_find(key, name) : NULL;
        children_add_pair(&pairs, pair->key,
                          merge(loader, inner, names_find(&unused, name), pair->value));
        names_set(&unused, name, NULL);
    }
    for (const struct pair *pair = inherited->pairs; pair < end; pair++)
        if (names_find(&unused, pair->key->text))
            children_add_pair(&pairs, pair->key, pair->value);
    return node_new(loader, own, NODE_MAP, &pairs) ?: own;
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

    /* The defaults are read on their own, so that a mistake shows even if nothing inherits it. */
    const struct node *defaults = node_get(root, "defaults");
    if (!node_has(root, "defaults") || read_expect_map(loader, "defaults", defaults) < 0) {
        defaults = NULL;
    } else {
        loader->reading_defaults = true;
        read_key(loader, &listener_key, defaults, &(struct listener_config){0});
        loader->reading_defaults = false;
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
