#include "config/names.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct name_entry {
    UT_hash_handle hh;
    const void *value;
    char name[];
};

void names_free(struct names *names) {
    struct name_entry *entry = names->entries;
    HASH_CLEAR(hh, names->entries);
    while (entry) {
        struct name_entry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
}

static struct name_entry *find_entry(const struct names *names, const char *name) {
    struct name_entry *entry;
    HASH_FIND_STR(names->entries, name, entry);
    return entry;
}

static void add_entry(struct names *names, const char *name, const void *value) {
    const size_t length = strlen(name);
    struct name_entry *entry = malloc(sizeof *entry + length + 1);
    if (entry) {
        entry->value = value;
        memcpy(entry->name, name, length + 1);
        HASH_ADD_KEYPTR(hh, names->entries, entry->name, length, entry);
    }
    if (!entry || !entry->hh.tbl) {
        free(entry);
        *names->failed = true;
    }
}

void *names_find(const struct names *names, const char *name) {
    const struct name_entry *entry = find_entry(names, name);
    return entry ? (void *)(uintptr_t)entry->value : NULL;
}

const void *names_add(struct names *names, const char *name, const void *value) {
    const void *earlier = names_find(names, name);
    if (!earlier)
        add_entry(names, name, value);
    return earlier;
}

void names_set(struct names *names, const char *name, const void *value) {
    struct name_entry *entry = find_entry(names, name);
    if (entry)
        entry->value = value;
    else
        add_entry(names, name, value);
}
