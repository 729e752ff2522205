/* From YAML text to nodes. */
#pragma once

#include "config/node.h"

/*
 * The one document in `text`, with aliases and `<<` merges resolved and no key repeated; an empty
 * one is an empty map. Returns NULL after a fatal error.
 */
const struct node *document_parse(struct loader *loader, const struct source *source,
                                  const char *text, size_t length);
