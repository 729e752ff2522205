/*
 * The tree that files and flags are turned into before any key is understood. Nodes live in the
 * loader's scratch memory. A finished node never changes, so aliases and defaults share them.
 */
#pragma once

#include "config/loader.h"

enum node_kind {
    NODE_NULL, /* nothing, "~" or "null"; the text is kept, for use as a key */
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAP,
};

/* Where nodes come from. */
struct source {
    const char *file;      /* as messages name it; lives as long as the config */
    const char *flag;      /* in place of a file: "--idle" */
    const char *directory; /* what relative paths start from; NULL if they cannot be used */
    bool is_user_file;     /* not the output of config_print() */
};

struct pair {
    const struct node *key; /* always has text */
    const struct node *value;
};

struct node {
    struct origin origin;
    const struct source *source;
    const struct node *written; /* if variables gave its text: the value that names them */
    union {
        const char *text; /* ends in NUL, and may hold more of them */
        const struct node *const *items;
        const struct pair *pairs;
    };
    size_t length;   /* in bytes, items or pairs */
    uint32_t weight; /* how many values it comes to when written out */
    uint8_t height;  /* how many lists and maps deep it goes */
    uint8_t kind;    /* enum node_kind */
    bool plain;      /* written without quotes or a tag */
    bool double_quoted;
    bool raw_backslashes; /* text in a style where YAML decodes no escapes */
};

/* The value under `key`. NULL if there is none, or if `map` is NULL or not a map. */
const struct node *node_get(const struct node *map, const char *key);

/* Whether `key` is there with something other than null. */
bool node_has(const struct node *map, const char *key);

/* Whether `node` is a scalar that spells `word`, in any letter case. */
bool node_is_word(const struct node *node, const char *word);

/* Whether it is one of the "x-" keys, which are the user's own. */
bool node_is_extension(const struct node *key);

/* The value as the file has it. Errors quote this, since a variable may hold a secret. */
static inline const struct node *node_as_written(const struct node *node) {
    return node->written ?: node;
}

/* Any node can be taken as a list: null is an empty one, and a lone value is a list of one. */
size_t node_item_count(const struct node *node);
const struct node *node_item(const struct node *node, size_t index);

/* "a list", "a map", "a single value" or "nothing", for messages. */
const char *node_describe(const struct node *node);

/*
 * A list or a map at the same place as `like`. `children` holds the pointers to its items, or its
 * pairs. Returns NULL if memory ran out, also while `children` was being filled.
 */
struct node *node_new(struct loader *loader, const struct node *like, enum node_kind kind,
                      const struct buffer *children);

/* The map that a short form stands for: {key: value}, or {} without a key. */
const struct node *node_wrap(struct loader *loader, const char *key, const struct node *value);

/* Appends to the children of a future list, or of a future map. */
void children_add_item(struct buffer *children, const struct node *item);
void children_add_pair(struct buffer *children, const struct node *key, const struct node *value);
