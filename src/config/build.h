/* The steps from parsed documents to a finished config, in order. */
#pragma once

#include "config/node.h"

/* A value from the command line, which overrides the files. */
struct override {
    const char *section; /* NULL at the top level; a listener's section stands for all of them */
    const char *key;
    const struct node *value;
};

/* Fills `loader->config`. `documents` holds at least one root, as items. */
void build_config(struct loader *loader, const struct buffer *documents,
                  const struct override *overrides, size_t override_count);
