#include "base/heap.h"

#include "unit/fixtures.h"

#define NODES 200
#define ABSENT INT64_MAX

static struct heap heap;
static struct heap_node nodes[NODES];
static int64_t keys[NODES]; /* what each node should have */

static int compare_keys(const void *a, const void *b) {
    const int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static void change_at_random(unsigned short seed[static 3]) {
    const long choice = nrand48(seed) % 4;
    const long at = choice == 0 && heap.least ? heap.least - nodes : nrand48(seed) % NODES;
    if (choice < 2) {
        heap_remove(&heap, &nodes[at]);
        keys[at] = ABSENT;
    } else {
        keys[at] = nrand48(seed) % 100 - 50;
        heap_set(&heap, &nodes[at], keys[at]);
    }
}

static bool drains_like_a_sorted_array(void) {
    for (size_t i = 0; i < NODES; i++)
        if (heap_contains(&heap, &nodes[i]) != (keys[i] != ABSENT))
            return false;
    qsort(keys, NODES, sizeof keys[0], compare_keys);
    for (size_t i = 0; i < NODES && keys[i] != ABSENT; i++) {
        if (!heap.least || heap.least->key != keys[i])
            return false;
        heap_remove(&heap, heap.least);
    }
    return !heap.least;
}

Test(heap, agrees_with_a_sorted_array) {
    for (unsigned short round = 0; round < 300; round++) {
        unsigned short seed[3] = {round};
        for (size_t i = 0; i < NODES; i++)
            keys[i] = ABSENT;
        for (int i = 0; i < 5 * round; i++)
            change_at_random(seed);
        cr_assert(drains_like_a_sorted_array(), "seed %u", round);
    }
}

/* Keys in order give the root every node as a child. That must cost neither stack nor n squared. */
Test(heap, takes_many_keys_in_order, .init = limit_test_time) {
    const int64_t count = 500000;
    cleanup_free struct heap_node *many = calloc(count, sizeof *many);
    for (int64_t i = 0; i < count; i++)
        heap_set(&heap, &many[i], i);
    int64_t next = 0;
    for (; heap.least && heap.least->key == next; next++)
        heap_remove(&heap, heap.least);
    cr_expect_eq(next, count);
}
