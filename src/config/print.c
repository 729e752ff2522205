#include "config/print.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/text.h"
#include "config/routes.h"
#include "config/scalars.h"

#define INDENT 2
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"

struct printer {
    struct buffer *out;
    struct buffer value;            /* the one being printed, before it is quoted */
    const struct config *user_file; /* the config, if it is printed as one */
};

/* With `escapes`, ${ is written so that it is not taken for a variable. */
static void print_quoted(const char *text, size_t length, bool escapes, struct buffer *out) {
    static const char special[] = "\"\\\r\n\t", letters[] = "\"\\rnt";
    buffer_puts(out, "\"");
    for (size_t done = 0, size; done < length; done += size) {
        uint32_t character;
        size = text_decode(text + done, length - done, &character);
        const char *found = text[done] ? strchr(special, text[done]) : NULL;
        const bool refused_by_yaml =
            character == 0xfeff || character == 0xfffe || character == 0xffff;
        if (escapes && strncmp(text + done, "${", 2) == 0)
            buffer_puts(out, "$$");
        else if (found)
            buffer_printf(out, "\\%c", letters[found - special]);
        else if (text_is_control(character) || refused_by_yaml)
            buffer_printf(out, size == 1 ? "\\x%02x" : "\\u%04x", character);
        else
            buffer_append(out, text + done, size);
    }
    buffer_puts(out, "\"");
}

/* Only outside double quotes is \xff one byte. */
void print_as_written(const struct node *node, struct buffer *out) {
    if (!node->raw_backslashes || !strchr(node->text, '\\') ||
        text_printable_length(node->text, node->length) < node->length)
        return print_quoted(node->text, node->length, false, out);
    buffer_puts(out, "'");
    for (const char *at = node->text; *at; at++)
        buffer_append(out, *at == '\'' ? "''" : at, *at == '\'' ? 2 : 1);
    buffer_puts(out, "'");
}

/* Appends `text` as YAML, on one line, in the simplest form that loads as the same bytes. */
static void print_text(const char *text, size_t length, bool binary, bool escapes,
                       struct buffer *out) {
    const bool starts_well = isalnum((unsigned char)text[0]) || text[0] == '/';
    const bool reads_as_null = strcasecmp(text, "null") == 0;
    if (!binary && starts_well && !reads_as_null && strspn(text, PLAIN_CHARACTERS) == length)
        return buffer_append(out, text, length);

    bool quotable = true;
    for (size_t done = 0, size; quotable && done < length; done += size) {
        uint32_t character;
        size = text_decode(text + done, length - done, &character);
        quotable = binary ? size == 1 : size > 0;
    }
    if (quotable)
        return print_quoted(text, length, escapes, out);

    buffer_puts(out, "!!binary ");
    for (size_t done = 0; done < length; done += 3) {
        uint8_t group[5];
        EVP_EncodeBlock(group, (const uint8_t *)text + done, (int)MIN(length - done, 3));
        buffer_append(out, group, 4);
    }
}

/* A name that spells a boolean is quoted, so that every YAML reader takes it for text. */
static void print_name(const char *name, bool escapes, struct buffer *out) {
    const struct node node = {.kind = NODE_SCALAR, .text = name, .length = strlen(name)};
    if (node_is_on(&node) || node_is_off(&node))
        print_quoted(name, node.length, false, out);
    else
        print_text(name, node.length, false, escapes, out);
}

static void print_scalar(struct printer *printer, const struct key *key, const void *object) {
    const char *reference =
        printer->user_file && key->traits & KEY_SECRET
            ? config_find_reference(printer->user_file,
                                    *(const char *const *)key_field(key, object))
            : NULL;
    if (reference)
        return buffer_puts(printer->out, reference);
    struct buffer *value = &printer->value;
    buffer_clear(value);
    key->type->format(key, key_field(key, object), value);
    printer->out->failed |= value->failed;
    print_text(buffer_text(value), value->length, key->type->binary, printer->user_file,
               printer->out);
}

static void start_line(struct printer *printer, unsigned indent) {
    static const char spaces[] = "                        ";
    buffer_append(printer->out, spaces, MIN(indent, sizeof spaces - 1));
}

/* An item of a list takes one line: a scalar, or a section of scalars in flow style. */
static void print_list(struct printer *printer, const struct key *item, struct items items,
                       unsigned indent) {
    buffer_puts(printer->out, items.count > 0 ? "\n" : " []\n");
    for (size_t i = 0; i < items.count; i++) {
        const void *object = items_at(&items, i);
        start_line(printer, indent);
        buffer_puts(printer->out, "- ");
        if (item->shape == SHAPE_SCALAR)
            print_scalar(printer, item, object);
        for (const struct key *key = item->keys; key && key->name; key++)
            if (key_is_set(key, object)) {
                buffer_printf(printer->out, "%s%s: ", key == item->keys ? "{" : ", ", key->name);
                print_scalar(printer, key, object);
            }
        buffer_puts(printer->out, item->keys ? "}\n" : "\n");
    }
}

static void print_value(struct printer *printer, const struct key *key, const void *object,
                        unsigned indent);

/* A pool written in place is printed in place, which is what gives it its name. */
static bool is_printed_elsewhere(const struct key *map, const void *item) {
    return strcmp(map->name, "pools") == 0 && ((const struct pool_config *)item)->in_place;
}

static void print_map(struct printer *printer, const struct key *key, const void *object,
                      unsigned indent) {
    const struct items items = key_items(key, object);
    buffer_puts(printer->out, is_printed_elsewhere(key, items.first) ? " {}\n" : "\n");
    for (size_t i = 0; i < items.count && !is_printed_elsewhere(key, items_at(&items, i)); i++) {
        start_line(printer, indent);
        print_name(item_name(items_at(&items, i)), false, printer->out);
        print_value(printer, key->item, items_at(&items, i), indent + INDENT);
    }
}

static void print_keys(struct printer *printer, const struct key *section, const void *field,
                       unsigned indent) {
    for (const struct key *key = section->keys; key->name; key++)
        if (key_is_set(key, field)) {
            start_line(printer, indent);
            buffer_puts(printer->out, key->name);
            print_value(printer, key, field, indent + INDENT);
        }
}

/* A route may hold a whole pool, so it takes several lines. */
static void print_routes(struct printer *printer, const struct name_routes *routes,
                         unsigned indent) {
    if (routes_are_short(routes))
        return print_value(printer, route_key.keys, routes->items, indent);
    buffer_puts(printer->out, ":\n");
    for (size_t i = 0; i < routes->count; i++) {
        start_line(printer, indent);
        buffer_puts(printer->out, "-\n");
        print_keys(printer, &route_key, &routes->items[i], indent + INDENT);
    }
}

/* Prints all that follows a key's name. `indent` is for the lines below it. */
static void print_value(struct printer *printer, const struct key *key, const void *object,
                        unsigned indent) {
    if (key->shape == SHAPE_TARGET && key_target(key, object)->in_place)
        return print_value(printer, key->item, key_target(key, object), indent);
    if (key == &name_routes_key)
        return print_routes(printer, object, indent);
    buffer_puts(printer->out, ":");
    if (key->shape == SHAPE_LIST)
        return print_list(printer, key->item, key_items(key, object), indent);
    if (key->shape == SHAPE_MAP)
        return print_map(printer, key, object, indent);
    if (key->shape == SHAPE_SECTION) {
        buffer_puts(printer->out, "\n");
        return print_keys(printer, key, key_field(key, object), indent);
    }
    buffer_puts(printer->out, " ");
    if (key->shape == SHAPE_TARGET)
        print_name(key_target(key, object)->name, printer->user_file, printer->out);
    else
        print_scalar(printer, key, object);
    buffer_puts(printer->out, "\n");
}

void config_print(const struct config *config, struct buffer *out) {
    struct printer printer = {.out = out};
    print_keys(&printer, &config_key, config, 0);
    buffer_free(&printer.value);
}

void print_user_file(const struct config *config, struct buffer *out) {
    struct printer printer = {.out = out, .user_file = config};
    print_keys(&printer, &config_key, config, 0);
    buffer_free(&printer.value);
}
