/* Memory that is handed out piece by piece and freed all at once. Zero-initialised when empty. */
#pragma once

#include "base/util.h"

struct arena {
    struct chunk *chunks;
    size_t chunk_size;
    bool failed; /* some request could not be met */
};

void arena_free(struct arena *arena);

/* Zeroed room for `count` items, or NULL when out of memory. */
void *arena_new(struct arena *arena, size_t count, size_t size);

/* A copy with a NUL after it, or NULL when out of memory. */
char *arena_copy(struct arena *arena, const char *text, size_t length);
