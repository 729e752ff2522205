/* Handling of text that came from users or the network. */
#pragma once

#include "base/buffer.h"

/* Reads the first character of `length` > 0 bytes. Returns its size, or 0 if it is not UTF-8. */
size_t text_decode(const char *text, size_t length, uint32_t *character);

/* Whether the character can break a line, drive a terminal or reorder what is shown. */
bool text_is_control(uint32_t character);

/* Whether it is a space of any kind, no-break and zero-width ones included. */
bool text_is_space(uint32_t character);

/* How many leading bytes are valid UTF-8 with no such character. */
size_t text_printable_length(const char *text, size_t length);

/*
 * Appends `text` with control characters (C1 and bidirectional overrides too) and invalid UTF-8
 * written as \xNN. The result is valid UTF-8 on one line, safe for a log or a terminal.
 */
void text_escape(struct buffer *out, const char *text, size_t length);

/* The candidate that `word` is most likely a typo for, or NULL if none is close. */
const char *text_nearest(const char *word, const char *const *candidates, size_t count);
