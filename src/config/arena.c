#include "config/arena.h"

#include <string.h>

/* Chunks double in size, since there is an arena for each listener and pool. */
#define FIRST_CHUNK_SIZE KIB
#define CHUNK_SIZE (64 * KIB)
#define ALIGNMENT _Alignof(uint64_t)

struct chunk {
    struct chunk *next;
    size_t room;
    _Alignas(ALIGNMENT) char bytes[];
};

void arena_free(struct arena *arena) {
    while (arena->chunks) {
        struct chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
}

void *arena_new(struct arena *arena, size_t count, size_t size) {
    const size_t needed = roundup(count * size, ALIGNMENT);
    struct chunk *chunk = arena->chunks;
    if (!chunk || chunk->room < needed) {
        /* A large piece gets a chunk of its own, behind the one in use, so no room is wasted. */
        const bool large = needed > CHUNK_SIZE / 8;
        if (!large)
            arena->chunk_size = MIN(MAX(2 * arena->chunk_size, FIRST_CHUNK_SIZE), CHUNK_SIZE);
        const size_t room = large ? needed : MAX(needed, arena->chunk_size);
        chunk = calloc(1, sizeof *chunk + room);
        if (!chunk) {
            arena->failed = true;
            return NULL;
        }
        struct chunk **link = large && arena->chunks ? &arena->chunks->next : &arena->chunks;
        *chunk = (struct chunk){.next = *link, .room = room};
        *link = chunk;
    }
    chunk->room -= needed;
    return chunk->bytes + chunk->room;
}

char *arena_copy(struct arena *arena, const char *text, size_t length) {
    char *copy = arena_new(arena, length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}
