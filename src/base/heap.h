/*
 * A min-heap whose nodes are embedded in the caller's objects (a pairing heap). It never
 * allocates, so no operation can fail. Heaps and nodes start out zeroed.
 */
#pragma once

#include "base/util.h"

struct heap_node {
    struct heap_node *child;
    struct heap_node *next;
    struct heap_node *previous; /* the sibling before, or the parent of a first child */
    int64_t key;
};

struct heap {
    struct heap_node *least; /* NULL when empty */
};

static inline bool heap_contains(const struct heap *heap, const struct heap_node *node) {
    return node->previous || heap->least == node;
}

/* Inserts the node, or moves it if it is already there. */
void heap_set(struct heap *heap, struct heap_node *node, int64_t key);

/* Does nothing if the node is not there. */
void heap_remove(struct heap *heap, struct heap_node *node);
