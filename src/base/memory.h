#pragma once

#include <string.h>

#include "base/util.h"

/* Zeroed memory that shares no cache line with another allocation. Freed with free(). */
static inline void *alloc_isolated(size_t size) {
    const size_t rounded = roundup(size, CACHE_LINE);
    void *memory = aligned_alloc(CACHE_LINE, rounded);
    return memory ? memset(memory, 0, rounded) : NULL;
}

/* Like calloc(), but an empty array is never mistaken for a failure. */
static inline void *alloc_array(size_t count, size_t size) {
    return calloc(MAX(count, 1), size);
}
