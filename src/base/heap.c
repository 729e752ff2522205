#include "base/heap.h"

/* Joins two trees, either of which may be empty. On a tie `a` stays on top. */
static struct heap_node *meld(struct heap_node *a, struct heap_node *b) {
    if (!a || !b)
        return a ? a : b;
    struct heap_node *parent = b->key < a->key ? b : a;
    struct heap_node *child = parent == a ? b : a;
    child->previous = parent;
    child->next = parent->child;
    if (child->next)
        child->next->previous = child;
    parent->child = child;
    return parent;
}

/* Takes the first tree off a list of siblings. */
static struct heap_node *pop_sibling(struct heap_node **list) {
    struct heap_node *node = *list;
    if (node) {
        *list = node->next;
        node->next = node->previous = NULL;
    }
    return node;
}

/* Pairing neighbours first is what keeps removal logarithmic. */
static struct heap_node *meld_siblings(struct heap_node *siblings) {
    struct heap_node *pairs = NULL;
    while (siblings) {
        struct heap_node *first = pop_sibling(&siblings);
        struct heap_node *pair = meld(first, pop_sibling(&siblings));
        pair->next = pairs;
        pairs = pair;
    }
    struct heap_node *root = NULL;
    while (pairs)
        root = meld(root, pop_sibling(&pairs));
    return root;
}

void heap_remove(struct heap *heap, struct heap_node *node) {
    if (node->previous) {
        if (node->previous->child == node)
            node->previous->child = node->next;
        else
            node->previous->next = node->next;
        if (node->next)
            node->next->previous = node->previous;
    } else if (heap->least == node) {
        heap->least = NULL;
    } else {
        return;
    }
    heap->least = meld(heap->least, meld_siblings(node->child));
    node->child = node->next = node->previous = NULL;
}

void heap_set(struct heap *heap, struct heap_node *node, int64_t key) {
    heap_remove(heap, node);
    node->key = key;
    heap->least = meld(heap->least, node);
}
