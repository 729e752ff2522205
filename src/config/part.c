/*
 * A part is saved as a tree of entries. Each is a name with its NUL, then either more entries or a
 * value in the file's own spelling. Defaults are written out, since a later release's may differ.
 */
#include "config/part.h"

#include <string.h>

#include "config/read.h"
#include "config/routes.h"
#include "config/scalars.h"

#define TAG_ENTRY 1

static const struct key *key_of(enum part_kind kind) {
    return kind == PART_GLOBALS ? &config_key : kind == PART_LISTENER ? &listener_key : &pool_key;
}

static bool is_in_part(const struct key *section, const struct key *key) {
    return key->shape != SHAPE_DIRECTIVE && !(section == &config_key && key->shape == SHAPE_MAP);
}

static void save_entry(struct state_writer *writer, uint8_t tag, const char *name,
                       const struct key *key, const void *object) {
    if (key == &name_routes_key && routes_are_short(object))
        return save_entry(writer, tag, name, route_key.keys, key_items(key, object).first);
    const size_t entry = state_begin(writer, tag);
    buffer_append(&writer->out, name, strlen(name) + 1);
    if (key->shape == SHAPE_SECTION) {
        for (const struct key *inner = key->keys; inner->name; inner++)
            if (is_in_part(key, inner) && key_is_set(inner, key_field(key, object)))
                save_entry(writer, TAG_ENTRY, inner->name, inner, key_field(key, object));
    } else if (key->shape == SHAPE_LIST || key->shape == SHAPE_MAP) {
        const struct items items = key_items(key, object);
        for (size_t i = 0; i < items.count; i++) {
            const void *item = items_at(&items, i);
            save_entry(writer, TAG_ENTRY, key->shape == SHAPE_MAP ? item_name(item) : "", key->item,
                       item);
        }
    } else {
        if (key->shape == SHAPE_TARGET)
            buffer_puts(&writer->out, key_target(key, object)->name);
        else
            key->type->format(key, key_field(key, object), &writer->out);
        buffer_append(&writer->out, "", 1);
    }
    state_end(writer, entry);
}

void config_part_save(enum part_kind kind, const void *object, struct state_writer *writer,
                      uint8_t tag) {
    save_entry(writer, tag, kind == PART_GLOBALS ? "" : item_name(object), key_of(kind), object);
}

/* What follows an entry's name. It is not there if the name has no end. */
static struct state_record body_of(struct state_record entry) {
    const size_t skipped = entry.data ? strnlen(entry.data, entry.length) + 1 : 1;
    return skipped > entry.length
               ? (struct state_record){0}
               : (struct state_record){entry.data + skipped, entry.length - skipped};
}

static struct state_record find_body(struct state_record entries, const char *name) {
    const size_t size = strlen(name) + 1;
    state_for_each (entry, entries, TAG_ENTRY)
        if (entry.length >= size && entry.data[size - 1] == '\0' && strcmp(entry.data, name) == 0)
            return body_of(entry);
    return (struct state_record){0};
}

static int restore_value(struct loader *loader, const struct key *key, struct state_record body,
                         void *object);

/* An item of a map begins with its name, as does a listener or a pool. */
static int restore_item(struct loader *loader, const struct key *key, bool is_named,
                        struct state_record entry, void *item) {
    if (!body_of(entry).data)
        return -EBADMSG;
    if (is_named && !(*(char **)item = arena_copy(loader->store, entry.data, strlen(entry.data))))
        return -ENOMEM;
    return restore_value(loader, key, body_of(entry), item);
}

/* A route with nothing but `to` is saved as its pool's name, which never starts like an entry. */
static int restore_short_route(struct loader *loader, struct state_record pool,
                               struct name_routes *routes) {
    routes->items = arena_new(loader->store, 1, sizeof *routes->items);
    routes->count = 1;
    return routes->items ? restore_value(loader, route_key.keys, pool, routes->items) : -ENOMEM;
}

static int restore_items(struct loader *loader, const struct key *key, struct state_record entries,
                         void *object) {
    if (key == &name_routes_key && (entries.length == 0 || entries.data[0] != TAG_ENTRY))
        return restore_short_route(loader, entries, object);
    size_t count = 0;
    state_for_each (entry, entries, TAG_ENTRY)
        count++;
    if (key == &name_routes_key && count == 0)
        return -EBADMSG;
    char *item = arena_new(loader->store, count, key->item_size);
    if (!item)
        return -ENOMEM;
    memcpy((char *)object + key->offset, &item, sizeof item);
    memcpy((char *)object + key->count_offset, &count, sizeof count);
    state_for_each (entry, entries, TAG_ENTRY) {
        const int result = restore_item(loader, key->item, key->shape == SHAPE_MAP, entry, item);
        if (result < 0)
            return result;
        item += key->item_size;
    }
    return 0;
}

static int restore_value(struct loader *loader, const struct key *key, struct state_record body,
                         void *object) {
    void *field = (char *)object + key->offset;
    if (!body.data && key == route_key.keys)
        return -EBADMSG;
    if (!body.data) { /* it is unset, or newer than the release that saved the part */
        read_key(loader, key, NULL, object);
        return 0;
    }
    if (key->traits & KEY_SWITCHED)
        *(bool *)((char *)object + key->switch_offset) = true;
    if (key->shape == SHAPE_LIST || key->shape == SHAPE_MAP)
        return restore_items(loader, key, body, object);
    if (key->shape == SHAPE_SECTION) {
        int result = 0;
        for (const struct key *inner = key->keys; inner->name && result == 0; inner++)
            if (is_in_part(key, inner))
                result = restore_value(loader, inner, find_body(body, inner->name), field);
        return result;
    }
    if (!state_text(body))
        return -EBADMSG;
    if (key->shape == SHAPE_TARGET) {
        struct pool_config *pool = arena_new(loader->store, 1, sizeof *pool);
        *(const struct pool_config **)field = pool;
        return pool && (pool->name = arena_copy(loader->store, body.data, body.length)) ? 0
                                                                                        : -ENOMEM;
    }
    static const struct source no_file;
    const struct node node = {
        .source = &no_file, .kind = NODE_SCALAR, .text = body.data, .length = body.length - 1};
    const struct reading reading = {.loader = loader, .key = key, .node = &node};
    return key->type->parse(&reading, field) < 0 ? -EBADMSG : 0;
}

int config_part_restore(enum part_kind kind, struct state_record record,
                        struct config_part **made) {
    static const size_t sizes[] = {[PART_GLOBALS] = sizeof(struct config),
                                   [PART_LISTENER] = sizeof(struct listener_config),
                                   [PART_POOL] = sizeof(struct pool_config)};
    struct config_part *part = calloc(1, sizeof *part);
    if (!part)
        return -ENOMEM;
    part->references = 1;
    part->object = arena_new(&part->store, 1, sizes[kind]);
    struct loader loader = {.store = &part->store};
    int result = part->object ? restore_item(&loader, key_of(kind), kind != PART_GLOBALS, record,
                                             part->object)
                              : -ENOMEM;
    if (part->store.failed)
        result = -ENOMEM;
    if (result < 0)
        config_part_put(part);
    else
        *made = part;
    return result;
}

struct config_part *config_part_copy(enum part_kind kind, const void *object) {
    cleanup(state_writer_free) struct state_writer writer = {.fd = -1};
    struct config_part *part = NULL;
    config_part_save(kind, object, &writer, TAG_ENTRY);
    const struct state_record saved = {writer.out.data, writer.out.length};
    if (state_flush(&writer) == 0)
        config_part_restore(kind, state_find(saved, TAG_ENTRY), &part);
    return part;
}

struct config_part *config_part_get(struct config_part *part) {
    part->references++;
    return part;
}

void config_part_put(struct config_part *part) {
    if (!part || --part->references > 0)
        return;
    arena_free(&part->store);
    free(part);
}
