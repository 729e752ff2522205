/* Handling of text that came from users or the network. */
#pragma once

#include "base/buffer.h"

/*
 * Appends `text` with control characters (C1 and bidirectional overrides too) and invalid UTF-8
 * written as \xNN. The result is valid UTF-8 on one line, safe for a log or a terminal.
 */
void text_escape(struct buffer *out, const char *text, size_t length);

/* The candidate that `word` is most likely a slip for, or NULL if none is close. */
const char *text_nearest(const char *word, const char *const *candidates, size_t count);
