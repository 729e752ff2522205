#include "config/node.h"

#include <string.h>

const struct node *node_get(const struct node *map, const char *key) {
    for (size_t i = 0; map && map->kind == NODE_MAP && i < map->length; i++)
        if (strcmp(map->pairs[i].key->text, key) == 0)
            return map->pairs[i].value;
    return NULL;
}

bool node_has(const struct node *map, const char *key) {
    const struct node *value = node_get(map, key);
    return value && value->kind != NODE_NULL;
}

bool node_is_word(const struct node *node, const char *word) {
    return node && node->kind == NODE_SCALAR && node->length == strlen(word) &&
           strcasecmp(node->text, word) == 0;
}

bool node_is_extension(const struct node *key) {
    return strncmp(key->text, "x-", 2) == 0;
}

size_t node_item_count(const struct node *node) {
    if (!node || node->kind == NODE_NULL)
        return 0;
    return node->kind == NODE_LIST ? node->length : 1;
}

const struct node *node_item(const struct node *node, size_t index) {
    return node->kind == NODE_LIST ? node->items[index] : node;
}

const char *node_describe(const struct node *node) {
    static const char *const descriptions[] = {
        [NODE_NULL] = "nothing",
        [NODE_SCALAR] = "a single value",
        [NODE_LIST] = "a list",
        [NODE_MAP] = "a map",
    };
    return descriptions[node->kind];
}

struct node *node_new(struct loader *loader, const struct node *like, enum node_kind kind,
                      const struct buffer *children) {
    struct node *node = arena_new(&loader->scratch, 1, sizeof *node);
    const void *copy = arena_copy(&loader->scratch, buffer_text(children), children->length);
    if (!node || !copy || children->failed) {
        loader->out_of_memory = true;
        return NULL;
    }
    *node = *like;
    node->kind = kind;
    if (kind == NODE_MAP) {
        node->pairs = copy;
        node->length = children->length / sizeof *node->pairs;
    } else {
        node->items = copy;
        node->length = children->length / sizeof *node->items;
    }
    return node;
}

void children_add_item(struct buffer *children, const struct node *item) {
    buffer_append(children, &item, sizeof item);
}

void children_add_pair(struct buffer *children, const struct node *key, const struct node *value) {
    buffer_append(children, &(struct pair){key, value}, sizeof(struct pair));
}

const struct node *node_wrap(struct loader *loader, const char *key, const struct node *value) {
    struct node *name = arena_new(&loader->scratch, 1, sizeof *name);
    cleanup_buffer struct buffer pairs = {0};
    if (name && key) {
        *name = (struct node){.origin = value->origin,
                              .source = value->source,
                              .kind = NODE_SCALAR,
                              .text = key,
                              .length = strlen(key)};
        children_add_pair(&pairs, name, value);
    }
    return node_new(loader, value, NODE_MAP, &pairs) ?: value;
}
