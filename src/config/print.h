/* Writes the settings as YAML. config.h has config_print(), which is for upgrades. */
#pragma once

#include "config/node.h"

/*
 * Appends the effective settings as a user's file. A secret that variables gave appears as the
 * references to them, and a literal ${ is escaped.
 */
void print_user_file(const struct config *config, struct buffer *out);

/* Appends a value from a file, on one line, in a style that keeps its meaning. */
void print_as_written(const struct node *node, struct buffer *out);
