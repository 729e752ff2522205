#include "base/json.h"

#include <string.h>

#include "base/text.h"

static json_t *escaped_string(const char *text, size_t length) {
    cleanup_buffer struct buffer escaped = {0};
    text_escape(&escaped, text, length);
    return escaped.failed ? NULL : json_string(buffer_text(&escaped));
}

json_t *json_text(const char *text) {
    return text ? escaped_string(text, strlen(text)) : json_null();
}

char *json_exact_value(const json_t *value) {
    if (!json_is_array(value))
        return json_is_string(value) ? strdup(json_string_value(value)) : NULL;
    char *text = calloc(json_array_size(value) + 1, 1);
    for (size_t i = 0; text && i < json_array_size(value); i++)
        text[i] = (char)json_integer_value(json_array_get(value, i));
    return text;
}

json_t *json_lines(const char *text) {
    json_t *lines = json_array();
    while (*text) {
        const size_t length = strcspn(text, "\n");
        json_push(&lines, escaped_string(text, length));
        text += length + (text[length] == '\n');
    }
    return lines;
}

json_t *json_paragraph(const char *text) {
    cleanup_json json_t *lines = json_lines(text);
    cleanup_buffer struct buffer joined = {0};
    for (size_t i = 0; i < json_array_size(lines); i++)
        buffer_printf(&joined, "%s%s", i > 0 ? "\n" : "",
                      json_string_value(json_array_get(lines, i)));
    return lines && !joined.failed ? json_string(buffer_text(&joined)) : NULL;
}

static int append_piece(const char *piece, size_t length, void *out) {
    buffer_append(out, piece, length);
    return 0;
}

void json_write(struct buffer *out, const json_t *value) {
    const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12);
    if (!value || json_dump_callback(value, append_piece, out, flags) < 0)
        out->failed = true;
}

void json_push(json_t **container, json_t *value) {
    if (json_array_append_new(*container, value) < 0)
        json_decrefp(container);
}
