/* Names the likely cause of libyaml's errors, and of values that were pasted or templated. */
#pragma once

#include <yaml.h>

#include "config/node.h"

#define SYNTAX_TEMPLATE                                                                            \
    "templates and $NAME are not expanded; a variable is written ${NAME}, and only in a file's "   \
    "values"

/* These return 0, or -EINVAL with the cause in `errors`. */

/* Looks for "{{ port }}", "${PORT}" and the like. */
int syntax_check_template(const char *text, struct buffer *errors);

/* Looks for what passes for a space or a quote on screen, but is plain text to YAML. */
int syntax_check_characters(const char *text, struct buffer *errors);

/* The same, only at the ends of an unquoted value, where they are never meant. */
int syntax_check_ends(const struct node *node, struct buffer *errors);

/* Looks for both, in a value that was refused. */
int syntax_diagnose(const char *text, struct buffer *errors);

struct origin syntax_origin(const char *file, const yaml_mark_t *mark);

/* Reports why `parser` failed on `text`. */
void syntax_report(struct loader *loader, const char *file, const yaml_parser_t *parser,
                   const char *text, size_t length);
