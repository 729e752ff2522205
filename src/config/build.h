/* The steps from YAML text to a finished config, in order. Each has a file of its own. */
#pragma once

#include "config/node.h"

/* A value from the command line, which overrides the files. */
struct override {
    const char *section; /* NULL at the top level; a listener's section stands for all of them */
    const char *key;
    const struct node *value;
};

/*
 * The one document in `text`, with aliases and `<<` merges resolved and no key repeated; an empty
 * one is an empty map. Returns NULL after a fatal error.
 */
const struct node *document_parse(struct loader *loader, const struct source *source,
                                  const char *text, size_t length);

/*
 * Merges the documents and `defaults` into one tree. The first in the list gives the settings; the
 * others add listeners and pools. Returns NULL after a fatal error.
 */
const struct node *merge_documents(struct loader *loader, const struct node *documents);

/*
 * A pool in any of its forms, with the pool keys of `defaults` merged in. This waits until the pool
 * is read, since only then is it known whether a target is a pool or a pool's name.
 */
const struct node *merge_pool_defaults(struct loader *loader, const struct node *pool);

/* Names the pools that were written in place, and points every target into the config's pools. */
void link_pools(struct loader *loader);

/* Checks port ranges, and fills in `hash_port`. Returns false if they are too large to go on with.
 */
bool port_ranges_link(struct loader *loader);

/* Reports addresses that cannot all be bound. The config does not keep these two origins. */
void overlap_check(struct loader *loader, struct origin control_origin,
                   struct origin metrics_origin);

/* Runs the steps after parsing, to fill `loader->config`. `documents` has at least one item. */
void build_config(struct loader *loader, const struct buffer *documents,
                  const struct override *overrides, size_t override_count);
