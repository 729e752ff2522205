#include "config/variables.h"

#include <ctype.h>
#include <string.h>

#include "config/files.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define NAME_BYTES_MAX 255
#define LIST_SEPARATORS ", \t\r\n"

/* The stand-ins are U+FDD0 and up, which Unicode sets aside for a program's internal use. */
#define MASKED "{}[],:"
#define MASK_FIRST 0xfdd0
#define MASK_UTF8_PREFIX "\xef\xb7"
#define MASK_UTF8_FIRST 0x90

#define BOM_UTF8 "\xef\xbb\xbf"
#define BOM_UTF16_LITTLE "\xff\xfe"
#define BOM_UTF16_BIG "\xfe\xff"

/* Steps over `prefix`, if the text starts with it. */
static bool skip(struct config_bytes *text, const char *prefix) {
    const size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->data, prefix, length) != 0)
        return false;
    *text = (struct config_bytes){text->data + length, text->length - length};
    return true;
}

static bool starts_with(struct config_bytes text, const char *prefix) {
    return skip(&text, prefix);
}

/* A file's text as code units, of one byte in UTF-8 and two in UTF-16. */
struct units {
    struct config_bytes text;
    size_t size;
    bool is_big_endian;
};

/* The ASCII character at that offset, '?' for any other, or NUL past the end. */
static char character_at(const struct units *units, size_t at) {
    if (at + units->size > units->text.length)
        return '\0';
    const char *unit = units->text.data + at;
    return units->size == 2 && unit[!units->is_big_endian] ? '?' : unit[units->is_big_endian];
}

static void append_stand_in(const struct units *units, unsigned index, struct buffer *out) {
    const uint16_t unit = MASK_FIRST + index;
    if (units->size == 1)
        buffer_printf(out, MASK_UTF8_PREFIX "%c", MASK_UTF8_FIRST + index);
    else
        buffer_append(out, &(uint16_t){units->is_big_endian ? htobe16(unit) : htole16(unit)}, 2);
}

void variables_mask(const char *text, size_t length, struct buffer *masked) {
    const struct config_bytes all = {text, length};
    const bool is_big_endian = starts_with(all, BOM_UTF16_BIG);
    const struct units units = {all, is_big_endian || starts_with(all, BOM_UTF16_LITTLE) ? 2 : 1,
                                is_big_endian};
    size_t copied = 0;
    for (size_t at = 0, end; at < length; at = end) {
        end = at + units.size;
        if (character_at(&units, at) != '$' || character_at(&units, end) != '{')
            continue;
        /* After a quote or a line's end, the next brace may be YAML's own. */
        size_t depth = 0;
        for (char next; !strchr("\"'\n", next = character_at(&units, end));) {
            depth += (next == '{') - (next == '}');
            end += units.size;
            if (depth == 0)
                break;
        }
        for (; depth == 0 && at < end; at += units.size) {
            const char *found = strchr(MASKED, character_at(&units, at));
            if (found) {
                buffer_append(masked, text + copied, at - copied);
                append_stand_in(&units, strlen(MASKED) - strlen(found), masked);
                copied = at + units.size;
            }
        }
    }
    buffer_append(masked, text + copied, length - copied);
}

size_t variables_unmask(char *text, size_t length) {
    char *out = text;
    for (const char *at = text; at < text + length; at++) {
        const size_t index =
            strncmp(at, MASK_UTF8_PREFIX, 2) == 0 ? (uint8_t)at[2] - MASK_UTF8_FIRST : -1;
        if (index < strlen(MASKED)) {
            *out++ = MASKED[index];
            at += 2;
        } else {
            *out++ = *at;
        }
    }
    *out = '\0';
    return (size_t)(out - text);
}

struct expansion {
    struct loader *loader;
    const struct node *node;
    struct config_bytes rest; /* of the text */
    bool is_list;
    struct buffer *absolute; /* NULL, or a copy of the node's text whose paths are made absolute */
};

/* It quotes nothing, since the text may be a password that was never meant as a reference. */
static int refuse_syntax(const struct expansion *expansion) {
    return loader_error(expansion->loader, &expansion->node->origin,
                        "expected ${NAME}, ${NAME:-default} or ${file:PATH}, or as the whole value "
                        "${list:NAME}; for a literal ${, write $${");
}

/* These take NULL for `out` in a default that is not needed, of which only the syntax counts. */
static int expand_text(struct expansion *expansion, unsigned depth, struct buffer *out);

/* A directory with one of these characters cannot be written inside a reference. */
static void insert_directory(struct buffer *text, size_t at, const char *directory) {
    const size_t following = text->length - at;
    if (strpbrk(directory, "{}\\"))
        return;
    buffer_printf(text, "%s/", directory);
    if (text->failed)
        return;
    memmove(text->data + text->length - following, text->data + at, following);
    *(char *)mempcpy(text->data + at, directory, strlen(directory)) = '/';
}

static int expand_file(struct expansion *expansion, unsigned depth, struct buffer *out) {
    const struct node *node = expansion->node;
    const char *start = expansion->rest.data;
    struct buffer *absolute = expansion->absolute;
    const size_t start_in_copy = absolute ? absolute->length - expansion->rest.length : 0;
    cleanup_buffer struct buffer path = {0};
    const int result = expand_text(expansion, depth, out ? &path : NULL);
    if (result < 0 || !out)
        return result;

    char reason[REASON_MAX];
    struct config_bytes text;
    if (files_read_value(expansion->loader, node->source, &path, &text, &BUFFER_OVER(reason)) < 0)
        return loader_error(expansion->loader, &node->origin, "${file:%.*s}: %s",
                            (int)MIN(expansion->rest.data - 1 - start, 200), start, reason);
    if (absolute && path.data[0] != '/')
        insert_directory(absolute, start_in_copy, node->source->directory);
    if (starts_with(text, BOM_UTF16_LITTLE) || starts_with(text, BOM_UTF16_BIG))
        return loader_error(expansion->loader, &node->origin,
                            "that file is in UTF-16; save it as plain text in UTF-8");
    skip(&text, BOM_UTF8);
    if (text.length > 0 && text.data[text.length - 1] == '\n')
        text.length -= text.length > 1 && text.data[text.length - 2] == '\r' ? 2 : 1;
    buffer_append(out, text.data, text.length);
    return 0;
}

static int expand_variable(struct expansion *expansion, unsigned depth, struct buffer *out) {
    struct config_bytes *rest = &expansion->rest;
    char name[NAME_BYTES_MAX + 1] = "";
    memcpy(name, rest->data, MIN(rest->length, NAME_BYTES_MAX));
    name[strspn(name, NAME_CHARACTERS)] = '\0';
    skip(rest, name);
    const bool has_default = skip(rest, ":-");
    if (!name[0] || isdigit((uint8_t)name[0]) || !(has_default || skip(rest, "}")))
        return refuse_syntax(expansion);

    const char *value = getenv(name);
    if (out && !value && !has_default)
        return loader_error(expansion->loader, &expansion->node->origin,
                            "the environment variable %s is not set; set it, or write "
                            "${%s:-default}; for a literal ${, write $${",
                            name, name);
    if (out && value)
        buffer_puts(out, value);
    return has_default ? expand_text(expansion, depth, value && value[0] ? NULL : out) : 0;
}

/* Steps over a word such as "file:", unless it is a variable of that name with its default. */
static bool skip_kind(struct config_bytes *text, const char *kind) {
    struct config_bytes after = *text;
    return skip(&after, kind) && !starts_with(after, "-") && skip(text, kind);
}

/* Expands up to the end of the text or, inside a reference, past the brace that closes it. */
static int expand_text(struct expansion *expansion, unsigned depth, struct buffer *out) {
    struct config_bytes *rest = &expansion->rest;
    for (bool is_first = depth == 0; rest->length > 0; is_first = false) {
        if (depth > 0 && skip(rest, "}"))
            return 0;
        if (depth > LIMIT_DEPTH || (depth == 0 && expansion->is_list))
            return refuse_syntax(expansion);
        int result = 0;
        if (skip(rest, "${")) {
            expansion->is_list |= is_first && skip_kind(rest, "list:");
            result = skip_kind(rest, "file:") ? expand_file(expansion, depth + 1, out)
                                              : expand_variable(expansion, depth + 1, out);
        } else {
            const bool is_escape = skip(rest, "$${");
            if (out)
                buffer_append(out, is_escape ? "${" : rest->data, is_escape ? 2 : 1);
            rest->data += !is_escape;
            rest->length -= !is_escape;
        }
        if (result < 0)
            return result;
        if (out && out->length > LIMIT_FILE_BYTES)
            return loader_count_values(expansion->loader, &expansion->node->origin, SIZE_MAX);
    }
    return depth == 0 ? 0 : refuse_syntax(expansion);
}

int variables_expand_text(struct loader *loader, const struct node *node, struct config_bytes text,
                          struct buffer *out) {
    const int result = expand_text(&(struct expansion){loader, node, .rest = text}, 0, out);
    loader->out_of_memory |= out->failed;
    return result;
}

struct node variables_with_absolute_paths(struct loader *loader, const struct node *written,
                                          struct buffer *text) {
    cleanup_buffer struct buffer value = {0};
    struct expansion expansion = {
        loader, written, {written->text, written->length}, .absolute = text};
    buffer_append(text, written->text, written->length);
    if (!text->failed)
        expand_text(&expansion, 0, &value);
    loader->out_of_memory |= text->failed || value.failed;
    struct node copy = *written;
    copy.text = buffer_text(text);
    copy.length = text->length;
    return copy;
}

/* An empty value is as if nothing had been written. "null" and "~" are text like any other. */
static const struct node *new_value(struct loader *loader, const struct node *written,
                                    const char *text, size_t length) {
    const uint32_t weight = 1 + (uint32_t)(length / BYTES_PER_VALUE);
    struct node *node = loader_count_values(loader, &written->origin, weight) == 0
                            ? arena_new(&loader->scratch, 1, sizeof *node)
                            : NULL;
    if (node)
        *node = (struct node){.origin = written->origin,
                              .source = written->source,
                              .written = written,
                              .kind = length > 0 ? NODE_SCALAR : NODE_NULL,
                              .text = arena_copy(&loader->scratch, text, length),
                              .length = length,
                              .weight = weight};
    return node && node->text ? node : NULL;
}

static const struct node *new_list(struct loader *loader, const struct node *written,
                                   const struct buffer *text, bool is_item) {
    cleanup_buffer struct buffer items = {0};
    struct node like = {.origin = written->origin, .source = written->source, .height = 1};
    const struct node *item = NULL;
    for (size_t at = 0, length; at < text->length; at += length + 1) {
        length = strcspn(text->data + at, LIST_SEPARATORS);
        if (length == 0)
            continue;
        if (!(item = new_value(loader, written, text->data + at, length)))
            return NULL;
        children_add_item(&items, item);
        like.weight += item->weight;
    }
    if (is_item || items.length > sizeof item || items.failed)
        return node_new(loader, &like, NODE_LIST, &items);
    return item ?: new_value(loader, written, "", 0);
}

const struct node *variables_expand(struct loader *loader, const struct node *node, bool is_item) {
    const bool is_binary = !node->double_quoted && !node->raw_backslashes;
    if (node->kind != NODE_SCALAR || is_binary || !memmem(node->text, node->length, "${", 2))
        return node;
    cleanup_buffer struct buffer text = {0};
    struct expansion expansion = {loader, node, .rest = {node->text, node->length}};
    const int result = expand_text(&expansion, 0, &text);
    loader->out_of_memory |= text.failed;
    if (result < 0 || text.failed)
        return NULL;
    return expansion.is_list ? new_list(loader, node, &text, is_item)
                             : new_value(loader, node, buffer_text(&text), text.length);
}
