/* The spelling of single values, which printing and comparing share. */
#pragma once

#include "base/buffer.h"

/* Appends `text` as YAML, on one line, in the simplest form that loads as the same bytes. */
void print_text(const char *text, size_t length, bool binary, struct buffer *out);
