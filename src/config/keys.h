/*
 * The key table. Each setting is declared once, in keys.c, and reading, defaults, suggestions,
 * printing and comparing all walk that table. A new setting is a field in config.h, a row there
 * and an entry in culvert.yaml(5).
 */
#pragma once

#include "config/node.h"

#define SECTION_KEYS_MAX 48 /* also of `defaults`, which has a listener's and a pool's */

enum shape {
    SHAPE_SCALAR,
    SHAPE_SECTION,   /* a struct, with a fixed set of keys */
    SHAPE_LIST,      /* an array and its count */
    SHAPE_MAP,       /* the same, of structs that begin with the name that the user gave them */
    SHAPE_TARGET,    /* a pointer to a pool, which is named or written in place */
    SHAPE_DIRECTIVE, /* says how to put the settings together, and is not stored */
};

enum key_trait {
    KEY_REQUIRED = 1 << 0,
    KEY_NOT_NULL = 1 << 1,  /* optional, but leaving it empty could mean two things */
    KEY_SWITCHED = 1 << 2,  /* the bool at `switch_offset` says whether it is set */
    KEY_SHORTHAND = 1 << 3, /* a section that may be written as the value of its first key alone */
    KEY_APPENDS = 1 << 4,   /* a list that is appended to the one in `defaults` */
    KEY_ORDERED = 1 << 5,   /* a list in which the order matters */
    KEY_SECRET = 1 << 6,    /* a string or bytes that no diff or error shows */
    KEY_MAY_BE_EMPTY = 1 << 7, /* a required list that may be [] */
};

struct synonym {
    const char *word;
    unsigned value;
};

/* Offsets count from the start of the enclosing struct: the section's, or the item's. */
struct key {
    const char *name;
    enum shape shape;
    unsigned traits;
    size_t offset;
    size_t switch_offset;

    /* Scalars. Without a default, one whose bytes are all zero is unset. */
    const struct scalar *type;
    const char *initial; /* the default, as a user would write it */
    uint64_t min, max;
    const char *zero;               /* the word for a number that is 0 */
    const char *const *words;       /* an enum's spellings, in its order and ended by NULL */
    const struct synonym *synonyms; /* its other spellings, ended by one with no word */

    /* Sections: their keys, ended by one with no name. */
    const struct key *keys;

    /* Lists and maps. A target has only `item`. */
    const struct key *item;
    size_t item_size;
    size_t count_offset;
    int (*name_rule)(char *name, struct buffer *errors); /* validates, and normalises in place */

    /* Runs once the field is read, for what involves more than one value. */
    void (*rule)(struct loader *loader, const struct node *node, void *field);
};

/* The items of a list or a map. */
struct items {
    char *first;
    size_t count;
    size_t size;
};

extern const struct key config_key;      /* a section over struct config */
extern const struct key listener_key;    /* a section over struct listener_config */
extern const struct key route_key;       /* a section over struct route_config */
extern const struct key name_routes_key; /* a list of those, in struct name_routes */
extern const struct key pool_key;        /* a section over struct pool_config */

/* The key called `name` in a section, or NULL. */
const struct key *key_find(const struct key *section, const char *name);

/* Whether any key below `parent` is secret and, unless `name` is NULL, has that name. */
bool key_has_secret(const struct key *parent, const char *name);

/* Whether the key's field in `object` has a value, given or by default. */
bool key_is_set(const struct key *key, const void *object);

static inline const void *key_field(const struct key *key, const void *object) {
    return (const char *)object + key->offset;
}

static inline const struct pool_config *key_target(const struct key *key, const void *object) {
    return *(const struct pool_config *const *)key_field(key, object);
}

struct items key_items(const struct key *key, const void *object);

static inline void *items_at(const struct items *items, size_t index) {
    return items->first + index * items->size;
}

/* The name of a map's item. */
static inline const char *item_name(const void *item) {
    return *(const char *const *)item;
}
