/*
 * ${NAME}, ${NAME:-default}, ${file:PATH} and ${list:...}. They are expanded in values that YAML
 * has already parsed, so what they yield is only ever text.
 */
#pragma once

#include "config/node.h"

/*
 * Between brackets, YAML would end an unquoted ${NAME} at its brace. This copies a file's text with
 * a stand-in character for the punctuation of each reference. Columns stay as they are.
 */
void variables_mask(const char *text, size_t length, struct buffer *masked);

/* Undoes that in one parsed value, in place. Returns the new length. */
size_t variables_unmask(char *text, size_t length);

/*
 * What a value stands for: itself, if it has no reference. NULL after reporting an error. Among a
 * list's items, ${list:} always gives a list. Elsewhere a lone word is not one, so that it can be a
 * pool's name.
 */
const struct node *variables_expand(struct loader *loader, const struct node *node, bool is_item);

/* Appends `text`, which is `node`'s own in another spelling, with its references expanded. */
int variables_expand_text(struct loader *loader, const struct node *node, struct config_bytes text,
                          struct buffer *out);

/* A copy of a value as written, in `text`, whose ${file:} paths hold from any directory. */
struct node variables_with_absolute_paths(struct loader *loader, const struct node *written,
                                          struct buffer *text);
