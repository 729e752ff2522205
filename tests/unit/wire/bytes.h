/* Runs of bytes for the parsers' tests. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "base/buffer.h"

struct bytes {
    const uint8_t *data;
    size_t length;
};

/* A string literal, which may hold NULs. */
#define BYTES(literal) ((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

static inline struct bytes bytes_of(const struct buffer *buffer) {
    cr_assert_not(buffer->failed);
    return (struct bytes){(const uint8_t *)buffer->data, buffer->length};
}

static inline struct bytes bytes_first(struct bytes bytes, size_t length) {
    return (struct bytes){bytes.data, length};
}

/* A copy with nothing after it, so that AddressSanitizer sees any read past the end. */
static inline uint8_t *bytes_copy(struct bytes bytes) {
    uint8_t *copy = malloc(MAX(bytes.length, 1));
    if (!copy)
        abort();
    return memcpy(copy, bytes.data, bytes.length);
}

static inline size_t random_below(unsigned *seed, size_t bound) {
    return (size_t)rand_r(seed) % bound;
}
