#include "config/read.h"

#include <string.h>

#include "base/text.h"
#include "config/build.h"
#include "config/files.h"
#include "config/print.h"
#include "config/routes.h"
#include "config/scalars.h"
#include "config/syntax.h"
#include "config/variables.h"

#define QUOTE_MAX 120

static void *field_of(const struct key *key, void *object) {
    return (char *)object + key->offset;
}

/*
 * How much of `text` an error may quote. A missing space after a colon turns "send:PASSWORD" into
 * an unknown key, or into more of the value on the line above.
 */
static int quotable_length(const char *text) {
    size_t limit = MIN(strcspn(text, "?") + (strchr(text, '?') != NULL), QUOTE_MAX);
    const char *pem = strstr(text, PEM_START);
    if (pem)
        limit = MIN(limit, (size_t)(pem - text) + strlen(PEM_START));
    for (size_t at = 0; at < limit; at += strcspn(text + at, " \n") + 1) {
        char word[QUOTE_MAX + 1] = "";
        const size_t length = MIN(strcspn(text + at, ": \n"), limit - at);
        const char *end = text + at + length;
        memcpy(word, text + at, length);
        if (*end == ':' && strncmp(end, "://", 3) != 0 && key_has_secret(&config_key, word))
            return (int)(end + 1 - text);
    }
    return (int)limit;
}

/* Hints at what is wrong with a value that cannot be shown. */
static const char *expansion_hint(const struct key *key, const struct node *node) {
    if (!node->written)
        return "";
    if (strchr(" \t\r\n", node->text[node->length - 1]))
        return "; the value ends in a space or a line end";
    if (!(key->traits & KEY_SECRET) && strpbrk(node->text, ", \n"))
        return "; to split a variable into a list, write ${list:NAME}";
    return "";
}

/* A template or a pasted character explains a bad value better than what its parser expected. */
static void report_value(struct loader *loader, const struct key *key, const struct node *node,
                         const char *reason) {
    char cause[REASON_MAX];
    const bool is_binary = key->type && key->type->binary;
    if (!is_binary && (node->written ? syntax_check_characters
                                     : syntax_diagnose)(node->text, &BUFFER_OVER(cause)) < 0)
        reason = cause;
    const char *label = node->source->flag ?: key->name, *text = node_as_written(node)->text;
    const char *hint = is_binary ? "" : expansion_hint(key, node);
    if (key->traits & KEY_SECRET || key_has_secret(key, NULL))
        loader_error(loader, &node->origin, "%s: %s%s", label, reason, hint);
    else
        loader_error(loader, &node->origin, "%s \"%.*s\": %s%s", label, quotable_length(text), text,
                     reason, hint);
}

/* Any text is a valid path, and the error from opening it would show a misplaced secret. */
static bool is_missing_file(const struct loader *loader, const struct key *key, const void *field) {
    const char *const *path = field;
    return key->type == &scalar_path && loader->inputs && *path && !files_exist(*path);
}

static void read_scalar(struct loader *loader, const struct key *key, const struct node *node,
                        void *field) {
    char reason[REASON_MAX];
    const struct reading reading = {loader, key, node, &BUFFER_OVER(reason)};
    if (node->kind != NODE_SCALAR) {
        loader_error(loader, &node->origin, "%s: expected a single value, but found %s", key->name,
                     node_describe(node));
    } else if (!key->type->binary && strlen(node->text) != node->length) {
        report_value(loader, key, node, "a NUL byte follows");
    } else if (syntax_check_ends(node_as_written(node), reading.errors) < 0 ||
               key->type->parse(&reading, field) < 0) {
        report_value(loader, key, node, buffer_text(reading.errors));
    } else if (node->written && is_missing_file(loader, key, field)) {
        report_value(loader, key, node, "no such file");
    } else if (node->written && key->traits & KEY_SECRET) {
        cleanup_buffer struct buffer yaml = {0};
        cleanup_buffer struct buffer text = {0};
        const struct node reference = variables_with_absolute_paths(loader, node->written, &text);
        print_as_written(&reference, &yaml);
        loader_note_reference(loader, *(const char **)field, &yaml);
    }
}

static void read_default(struct loader *loader, const struct key *key, void *field) {
    if (key->initial) {
        const struct node node = {
            .kind = NODE_SCALAR, .text = key->initial, .length = strlen(key->initial)};
        key->type->parse(&(struct reading){loader, key, &node, NULL}, field);
    }
    for (const struct key *inner = key->keys; inner && inner->name; inner++)
        read_default(loader, inner, field_of(inner, field));
}

int read_expect_map(struct loader *loader, const char *what, const struct node *node) {
    if (node->kind == NODE_MAP || node->kind == NODE_NULL)
        return 0;
    char reason[REASON_MAX];
    if (node->kind == NODE_SCALAR && !node->written &&
        syntax_diagnose(node->text, &BUFFER_OVER(reason)) < 0)
        return loader_error(loader, &node->origin, "%s: %s", what, reason);
    const bool lacks_space = node->kind == NODE_SCALAR && node->plain && strchr(node->text, ':');
    return loader_error(
        loader, &node->origin, "%s: expected lines of \"key: value\", but found %s%s", what,
        node_describe(node), lacks_space ? "; a key's colon needs a space after it" : "");
}

static const char *nearest_key(const struct key *section, const char *name) {
    const char *names[SECTION_KEYS_MAX] = {0};
    size_t count = 0;
    for (; section->keys[count].name && count < ARRAY_SIZE(names); count++)
        names[count] = section->keys[count].name;
    return text_nearest(name, names, count);
}

static void report_unknown_key(struct loader *loader, const struct key *section,
                               const struct pair *pair) {
    const struct node *name = pair->key;
    char text[REASON_MAX];
    struct buffer hint = BUFFER_OVER(text);
    const struct key *parent = NULL; /* the key that has this one a level down */
    bool holds_secret = false;
    for (const struct key *key = section->keys; key->name; key++) {
        if (!parent && key_find(key->item ?: key, name->text))
            parent = key;
        holds_secret |= (key->traits & KEY_SECRET) != 0;
    }
    const char *nearest = nearest_key(section, name->text);

    /* Between braces, a comma cuts an unquoted secret in two, and the rest reads as a key. */
    if (!parent && !nearest && pair->value->kind == NODE_NULL && holds_secret) {
        loader_error(loader, &name->origin,
                     "unknown key with no value; a key's colon needs a space after it, and text "
                     "with a comma needs quotes");
        return;
    }
    if (parent)
        buffer_printf(&hint, "it belongs %sunder \"%s\"",
                      parent->shape == SHAPE_MAP ? "in a named entry " : "", parent->name);
    if (nearest)
        buffer_printf(&hint, "%sdid you mean \"%s\"?", parent ? ", or " : "", nearest);
    for (const struct key *key = section->keys; key->name && !parent && !nearest; key++)
        buffer_printf(&hint, "%s%s", key == section->keys ? "expected one of " : ", ", key->name);
    loader_error(loader, &name->origin, "unknown key \"%.*s\"; %s", quotable_length(name->text),
                 name->text, buffer_text(&hint));
}

static bool is_unknown(const struct key *section, const struct node *name) {
    return !key_find(section, name->text) && !node_is_extension(name);
}

static void read_keys(struct loader *loader, const struct key *section, const struct node *map,
                      void *field) {
    const size_t count = map->kind == NODE_MAP ? map->length : 0;
    for (size_t i = 0; i < count; i++)
        if (is_unknown(section, map->pairs[i].key))
            report_unknown_key(loader, section, &map->pairs[i]);
    for (const struct key *key = section->keys; key->name; key++) {
        const struct node *value = node_get(map, key->name);
        /* A misspelling stands in for a needed key, so that a typo is one error and not two. */
        const bool needed = key->traits & KEY_REQUIRED || key->shape == SHAPE_TARGET;
        for (size_t i = 0; needed && !value && i < count; i++) {
            const struct node *name = map->pairs[i].key;
            if (is_unknown(section, name) && nearest_key(section, name->text) == key->name)
                value = map->pairs[i].value;
        }
        if (!value && key->traits & KEY_REQUIRED && !loader->reading_defaults)
            loader_error(loader, &map->origin, "this %s needs the key \"%s\"", section->name,
                         key->name);
        read_key(loader, key, value, field);
    }
}

/* A section that is written as true, false, or one of the words of its first key. */
static void read_switch(struct loader *loader, const struct key *section, const struct node *node,
                        void *object) {
    void *field = field_of(section, object);
    const struct key *first = &section->keys[0];
    read_default(loader, section, field);
    *(bool *)((char *)object + section->switch_offset) = !node_is_off(node);
    if (first->words && key_word_value(first, node) >= 0) {
        read_key(loader, first, node, field);
    } else if (!node_is_on(node) && !node_is_off(node)) {
        char text[REASON_MAX];
        struct buffer reason = BUFFER_OVER(text);
        if (first->words)
            buffer_printf(&reason, "expected true, false or a map, or a %s", first->name);
        else
            buffer_printf(&reason, "expected true, false or a map, as in {%s: FILE}", first->name);
        for (size_t i = 0; first->words && first->words[i]; i++)
            buffer_printf(&reason, "%s%s", i == 0 ? ": " : ", ", first->words[i]);
        report_value(loader, section, node, buffer_text(&reason));
    }
}

static void read_section(struct loader *loader, const struct key *section, const struct node *node,
                         void *object) {
    void *field = field_of(section, object);
    if (section->traits & KEY_SHORTHAND && node->kind != NODE_MAP) {
        read_default(loader, section, field);
        read_key(loader, &section->keys[0], node, field);
    } else if (section->traits & KEY_SWITCHED && node->kind == NODE_SCALAR) {
        read_switch(loader, section, node, object);
    } else if (read_expect_map(loader, section->name, node) == 0) {
        read_keys(loader, section, node, field);
    }
}

static struct items new_items(struct loader *loader, const struct key *key, size_t count,
                              void *object) {
    char *first = arena_new(loader->store, count, key->item_size);
    const struct items items = {first, first ? count : 0, key->item_size};
    memcpy(field_of(key, object), &items.first, sizeof items.first);
    memcpy((char *)object + key->count_offset, &items.count, sizeof items.count);
    return items;
}

static void read_list(struct loader *loader, const struct key *key, const struct node *node,
                      void *object) {
    const struct items items = new_items(loader, key, node_item_count(node), object);
    if (key->traits & KEY_REQUIRED && !(key->traits & KEY_MAY_BE_EMPTY) &&
        node_item_count(node) == 0)
        loader_error(loader, &node->origin, "%s: the list is empty; give at least one", key->name);
    for (size_t i = 0; i < items.count; i++) {
        const struct node *item = node_item(node, i);
        if (item->kind == NODE_NULL)
            loader_error(loader, &item->origin, "%s: this item is empty", key->name);
        else
            read_key(loader, key->item, item, items_at(&items, i));
    }
}

/* Returns the normal spelling of an item's name, after reporting anything wrong with it. */
static const char *read_name(struct loader *loader, const struct key *map, const struct node *name,
                             struct names *seen) {
    char *normal = arena_copy(loader->store, name->text, name->length);
    if (!normal)
        return "";
    char reason[REASON_MAX];
    const int result = map->name_rule(normal, &BUFFER_OVER(reason));
    if (result < 0)
        syntax_check_template(normal, &BUFFER_OVER(reason)); /* the better reason, if it applies */
    const struct node *first = names_add(seen, normal, name);
    char place[ORIGIN_TEXT_MAX];
    if (result < 0)
        loader_error(loader, &name->origin, "%s \"%.80s\": %s", map->item->name, name->text,
                     reason);
    else if (first)
        loader_error(loader, &name->origin, "%s \"%.80s\" is defined twice: at %s and at %s",
                     map->item->name, name->text, origin_format(&first->origin, place),
                     origin_format(&name->origin, (char[ORIGIN_TEXT_MAX]){0}));
    return normal;
}

static void read_map(struct loader *loader, const struct key *key, const struct node *node,
                     void *object) {
    if (read_expect_map(loader, key->name, node) < 0)
        return;
    NAMES(seen, &loader->out_of_memory);
    const struct items items = new_items(loader, key, node->length, object);
    for (size_t i = 0; i < items.count; i++) {
        const struct pair *pair = &node->pairs[i];
        void *item = items_at(&items, i);
        *(const char **)item = read_name(loader, key, pair->key, &seen);
        if (!(key->item->traits & KEY_SHORTHAND) && key_find(key->item, pair->key->text) &&
            (pair->value->kind == NODE_SCALAR || pair->value->kind == NODE_LIST))
            loader_error(loader, &pair->key->origin,
                         "\"%s\" belongs one level down, under the %s's name", pair->key->text,
                         key->item->name);
        else
            read_key(loader, key->item, pair->value, item);
    }
}

static void read_target(struct loader *loader, const struct key *key, const struct node *node,
                        void *field) {
    struct target *target = arena_new(&loader->scratch, 1, sizeof *target);
    if (!target)
        return;
    target->origin = node->origin;
    target->written = node->written;
    /*
     * Every address has a colon or is a bare port, and no pool's name does or is. A bare port range
     * can be either, so link_pools() looks for a pool of that name first.
     */
    const bool may_be_name = node->kind == NODE_SCALAR &&
                             strcspn(node->text, ":") == node->length &&
                             strspn(node->text, "0123456789") != node->length;
    struct endpoint range;
    target->pool.in_place =
        !may_be_name || (endpoint_parse(node->text, &range, NULL) == 0 && range.port != 0);
    if (target->pool.in_place)
        read_key(loader, key->item, node, &target->pool);
    if (may_be_name)
        target->pool.name = node->text;
    *(const struct pool_config **)field = &target->pool;
}

/* Null means unset. Where there is a default, it could as well mean off, so it is refused,
 * unless the default is off and the null was written out. */
static void read_null(struct loader *loader, const struct key *key, const struct node *node,
                      void *field) {
    const bool has_required_key = key->keys && key->keys[0].traits & KEY_REQUIRED;
    const bool means_off = node->length > 0 && key->initial && strcmp(key->initial, "off") == 0;
    const bool needs_value = (key->initial && !means_off) ||
                             key->traits & (KEY_NOT_NULL | KEY_MAY_BE_EMPTY | KEY_REQUIRED);
    if (node->written && needs_value)
        loader_error(loader, &node->origin,
                     "%s \"%.*s\" comes out empty; give it a value, or write ${NAME:-default}",
                     key->name, quotable_length(node->written->text), node->written->text);
    else if (key->traits & KEY_NOT_NULL)
        loader_error(loader, &node->origin,
                     "%s is empty, which is ambiguous; write %s, or remove it", key->name,
                     key->shape == SHAPE_LIST     ? "the ranges, or [] for nobody"
                     : key->shape == SHAPE_SCALAR ? "a path"
                                                  : "true or false");
    else if (key->traits & KEY_MAY_BE_EMPTY)
        loader_error(loader, &node->origin, "%s has no value; list them, or write [] for none",
                     key->name);
    else if (needs_value)
        loader_error(loader, &node->origin, "%s has no value", key->name);
    else if (has_required_key)
        read_keys(loader, key, node, field);
    else
        read_default(loader, key, field);
}

void read_key(struct loader *loader, const struct key *key, const struct node *node, void *object) {
    void *field = field_of(key, object);
    if (!node)
        return read_default(loader, key, field);
    if (node->kind == NODE_NULL)
        return read_null(loader, key, node, field);
    if (key == &pool_key)
        node = merge_pool_defaults(loader, node);
    if (key == &name_routes_key)
        node = routes_expand(loader, node);

    if (key->traits & KEY_SWITCHED)
        *(bool *)((char *)object + key->switch_offset) = true;
    if (key->shape == SHAPE_SCALAR)
        read_scalar(loader, key, node, field);
    else if (key->shape == SHAPE_SECTION)
        read_section(loader, key, node, object);
    else if (key->shape == SHAPE_LIST)
        read_list(loader, key, node, object);
    else if (key->shape == SHAPE_MAP)
        read_map(loader, key, node, object);
    else if (key->shape == SHAPE_TARGET)
        read_target(loader, key, node, field);
    if (key->rule && !loader->reading_defaults)
        key->rule(loader, node, field);
}
