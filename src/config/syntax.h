/* Turns libyaml's errors into messages that name the likely cause. */
#pragma once

#include <yaml.h>

#include "config/loader.h"

#define SYNTAX_NO_BREAK_SPACE                                                                      \
    "there is a no-break space (U+00A0) here; type a plain space in its place"

struct origin syntax_origin(const char *file, const yaml_mark_t *mark);

/* Reports why `parser` failed on `text`. */
void syntax_report(struct loader *loader, const char *file, const yaml_parser_t *parser,
                   const char *text, size_t length);
