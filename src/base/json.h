/* Conveniences over Jansson. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

#define cleanup_json cleanup(json_decrefp)

/* A JSON string from any bytes, through text_escape(); JSON null from NULL. */
json_t *json_text(const char *text);

/*
 * The text in a string, or in an array of its bytes, for the caller to free. NULL if `value` is
 * neither, or memory runs out.
 */
char *json_exact_value(const json_t *value);

static inline json_t *json_count(uint64_t count) {
    return json_integer((json_int_t)count);
}

/* An array of the lines of `text`, each through json_text(). */
json_t *json_lines(const char *text);

/* One string of the same lines, with a newline between each two. */
json_t *json_paragraph(const char *text);

/* Appends `value` on one line. NULL, as from a failed json_pack(), fails the buffer. */
void json_write(struct buffer *out, const json_t *value);

/*
 * Consumes `value` and passes failure along: if it or `*container` is NULL, or memory runs out,
 * `*container` is released and left NULL. So a builder checks once, at the end.
 */
void json_push(json_t **container, json_t *value);
