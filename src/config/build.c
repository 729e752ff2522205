#include "config/build.h"

#include <string.h>

#include "config/read.h"
#include "config/scalars.h"

static void apply_override(struct loader *loader, const struct override *override) {
    struct config *config = loader->config;
    const struct key *global =
        override->section ? key_find(&config_key, override->section) : &config_key;
    const struct key *section = global ?: key_find(&listener_key, override->section);
    const struct key *key = key_find(section, override->key);
    if (global)
        return read_key(loader, key, override->value, (char *)config + section->offset);
    for (size_t i = 0; i < config->listener_count; i++)
        read_key(loader, key, override->value, (char *)&config->listeners[i] + section->offset);
}

/* Where a top-level key got its value. */
static struct origin origin_of(const char *key, const struct node *root,
                               const struct override *overrides, size_t override_count) {
    const struct node *node = node_get(root, key) ?: root;
    for (size_t i = 0; i < override_count; i++)
        if (strcmp(overrides[i].key, key) == 0)
            node = overrides[i].value;
    return node->origin;
}

void build_config(struct loader *loader, const struct buffer *documents,
                  const struct override *overrides, size_t override_count) {
    const struct node *list = node_new(loader, &(struct node){0}, NODE_LIST, documents);
    const struct node *root = list ? merge_documents(loader, list) : NULL;
    if (!root)
        return;
    struct config *config = loader->config;
    read_key(loader, &config_key, root, config);
    for (size_t i = 0; i < override_count; i++)
        apply_override(loader, &overrides[i]);
    for (size_t i = 0; i < config->listener_count; i++) {
        struct timeouts_config *timeouts = &config->listeners[i].timeouts;
        if (timeouts->half_closed == DURATION_AUTO)
            timeouts->half_closed = timeouts->idle;
    }
    link_pools(loader);
    if (port_ranges_link(loader))
        overlap_check(loader, origin_of("control", root, overrides, override_count),
                      origin_of("metrics", root, overrides, override_count));

    /* A reload of a file that was cut short must not close every port. */
    if (config->listener_count == 0 && loader->problems.length == 0)
        loader_error(loader, &root->origin,
                     "there are no listeners; \"listeners\" needs at least one, such as "
                     "{web: {listen: 8080, to: 80}}");
}

struct config *config_parse(const char *name, const char *text, size_t length,
                            struct buffer *errors) {
    struct loader loader;
    if (loader_init(&loader, NULL) < 0)
        return loader_finish(&loader, errors);
    const struct source source = {.file =
                                      name ? arena_copy(loader.store, name, strlen(name)) : NULL};

    /* Printed settings are longer than what they came from, so only aliases meet the limit here. */
    loader.values_left += length;
    const struct node *root = document_parse(&loader, &source, text, length);
    if (node_has(root, "include"))
        loader_error(&loader, &node_get(root, "include")->origin, "include works only in a file");
    cleanup_buffer struct buffer documents = {0};
    children_add_item(&documents, root);
    if (root)
        build_config(&loader, &documents, NULL, 0);
    return loader_finish(&loader, errors);
}
