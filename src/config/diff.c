#include <string.h>

#include "base/text.h"
#include "config/routes.h"
#include "config/scalars.h"

/* After this many lines about one list or map, its other changes are only counted. */
#define LINES_PER_COLLECTION 20

struct differ {
    struct buffer *out;
    struct buffer subject; /* what each line starts with: "listener db: timeouts." */
    struct buffer before;
    struct buffer after;
    size_t lines;
    bool out_of_memory;
};

enum change {
    ADDED,
    REMOVED,
    CHANGED
};

static const char *const change_names[] = {"added", "removed", "changed"};

/* One list or map under comparison. */
struct collection {
    const struct key *key;
    size_t line_limit;
    size_t omitted[ARRAY_SIZE(change_names)];
};

static void diff_key(struct differ *differ, const struct key *key, const void *before,
                     const void *after);

static void truncate_to(struct buffer *buffer, size_t length) {
    buffer->length = length;
    if (length > 0)
        buffer->data[length] = '\0';
}

static void start_line(struct differ *differ, const char *words) {
    buffer_append(differ->out, differ->subject.data, differ->subject.length);
    buffer_puts(differ->out, words);
    differ->lines++;
}

/* Replaces `text` with a value, a target's name or a name's routes; without `object`, nothing. */
static void format_value(struct differ *differ, const struct key *key, const void *object,
                         struct buffer *text) {
    buffer_clear(text);
    if (object && key->shape == SHAPE_TARGET)
        buffer_puts(text, key_target(key, object)->name);
    else if (object && key == &name_routes_key)
        routes_format(object, text);
    else if (object)
        key->type->format(key, key_field(key, object), text);
    differ->out_of_memory |= text->failed;
}

static void append_value(struct differ *differ, const struct key *key, const struct buffer *text) {
    if (text->length == 0)
        buffer_puts(differ->out, "unset");
    else if (key->traits & KEY_SECRET)
        buffer_puts(differ->out, "(hidden)");
    else
        text_escape(differ->out, text->data, text->length);
}

static void diff_value(struct differ *differ, const struct key *key, const void *before,
                       const void *after) {
    struct buffer *old = &differ->before, *new = &differ->after;
    format_value(differ, key, key_is_set(key, before) ? before : NULL, old);
    format_value(differ, key, key_is_set(key, after) ? after : NULL, new);
    if (old->length == new->length && memcmp(buffer_text(old), buffer_text(new), old->length) == 0)
        return;
    start_line(differ, "");
    append_value(differ, key, old);
    buffer_puts(differ->out, " -> ");
    append_value(differ, key, new);
    buffer_puts(differ->out, "\n");
}

static void diff_keys(struct differ *differ, const struct key *section, const void *before,
                      const void *after) {
    for (const struct key *key = section->keys; key->name; key++)
        diff_key(differ, key, key_field(section, before), key_field(section, after));
}

/* An item's identity: its name, its address, or its whole value. Valid until the next call. */
static const char *identify(struct differ *differ, const struct key *key, const void *item) {
    if (key->shape == SHAPE_MAP)
        return item_name(item);
    format_value(differ, key->item->keys ?: key->item, item, &differ->before);
    return buffer_text(&differ->before);
}

/* Writes the lines about one item. `before` or `after` is NULL if it is new or gone. */
static void diff_item(struct differ *differ, struct collection *collection, const void *before,
                      const void *after) {
    const enum change change = !before ? ADDED : !after ? REMOVED : CHANGED;
    const size_t lines = differ->lines, length = differ->out->length;
    const size_t outer = differ->subject.length;
    const struct key *key = collection->key;
    const char *identity = identify(differ, key, before ?: after);
    buffer_printf(&differ->subject, "%s ", key->item->name);
    text_escape(&differ->subject, identity, strlen(identity));
    buffer_puts(&differ->subject, outer == 0 ? ": " : " ");
    if (change != CHANGED) {
        start_line(differ, change_names[change]);
        buffer_puts(differ->out, "\n");
    } else if (key->item->shape == SHAPE_SECTION) {
        diff_keys(differ, key->item, before, after);
    } else if (key->item == &name_routes_key) {
        diff_value(differ, key->item, before, after);
    }
    truncate_to(&differ->subject, outer);

    if (lines >= collection->line_limit && differ->lines > lines) {
        collection->omitted[change]++;
        differ->lines = lines;
        truncate_to(differ->out, length);
    }
}

static void diff_items(struct differ *differ, const struct key *key, struct items before,
                       struct items after) {
    struct collection collection = {.key = key, .line_limit = differ->lines + LINES_PER_COLLECTION};
    NAMES(old, &differ->out_of_memory);
    NAMES(new, &differ->out_of_memory);
    for (size_t i = 0; i < before.count; i++)
        names_add(&old, identify(differ, key, items_at(&before, i)), items_at(&before, i));
    for (size_t i = 0; i < after.count; i++)
        names_add(&new, identify(differ, key, items_at(&after, i)), items_at(&after, i));

    /* Removals come first: they are what an operator most needs to see. */
    for (size_t i = 0; i < before.count; i++)
        if (!names_find(&new, identify(differ, key, items_at(&before, i))))
            diff_item(differ, &collection, items_at(&before, i), NULL);
    const char *previous = NULL;
    bool reordered = false;
    for (size_t i = 0; i < after.count; i++) {
        const char *match = names_find(&old, identify(differ, key, items_at(&after, i)));
        diff_item(differ, &collection, match, items_at(&after, i));
        reordered |= match && previous && match < previous;
        previous = match ?: previous;
    }
    for (size_t change = 0; change < ARRAY_SIZE(change_names); change++)
        if (collection.omitted[change] > 0) {
            start_line(differ, key->name);
            buffer_printf(differ->out, ": %zu more %s\n", collection.omitted[change],
                          change_names[change]);
        }
    if (reordered && key->traits & KEY_ORDERED) {
        start_line(differ, key->name);
        buffer_puts(differ->out, " reordered\n");
    }
}

static void diff_key(struct differ *differ, const struct key *key, const void *before,
                     const void *after) {
    const size_t outer = differ->subject.length;
    if (key->traits & KEY_SWITCHED && key_is_set(key, before) != key_is_set(key, after)) {
        start_line(differ, key->name);
        buffer_puts(differ->out, key_is_set(key, after) ? " off -> on\n" : " on -> off\n");
        if (!key_is_set(key, after))
            return;
    }
    if (key->shape == SHAPE_LIST || key->shape == SHAPE_MAP) {
        diff_items(differ, key, key_items(key, before), key_items(key, after));
    } else if (key->shape != SHAPE_DIRECTIVE) {
        buffer_puts(&differ->subject, key->name);
        buffer_puts(&differ->subject, key->shape == SHAPE_SECTION ? "." : " ");
        if (key->shape == SHAPE_SECTION)
            diff_keys(differ, key, before, after);
        else
            diff_value(differ, key, before, after);
        truncate_to(&differ->subject, outer);
    }
}

void config_diff(const struct config *before, const struct config *after, struct buffer *out) {
    struct differ differ = {.out = out};
    diff_keys(&differ, &config_key, before, after);
    out->failed |= differ.out_of_memory || differ.subject.failed;
    buffer_free(&differ.subject);
    buffer_free(&differ.before);
    buffer_free(&differ.after);
}
