/*
 * A growing run of bytes, zero-initialised when empty. Running out of memory sets `failed` and
 * turns later appends into no-ops, so a writer checks once, at the end.
 */
#pragma once

#include <errno.h>
#include <stdarg.h>

#include "base/util.h"

struct buffer {
    char *data; /* NUL-terminated once anything was appended */
    size_t length;
    size_t capacity;
    bool failed;
    bool borrowed; /* `data` is the caller's array, which cannot grow */
};

#define BUFFER_OVER(array)                                                                         \
    ((struct buffer){.data = (array), .capacity = sizeof(array), .borrowed = true})
#define cleanup_buffer cleanup(buffer_free)

void buffer_free(struct buffer *buffer);

/* Empties the buffer and forgets a failure, keeping its memory. */
void buffer_clear(struct buffer *buffer);

void buffer_append(struct buffer *buffer, const void *data, size_t length);
void buffer_puts(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) printf_like(2, 3);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list values) printf_like(2, 0);

/* Appends the reason to `errors`, which may be NULL, and returns `error`: a negative errno. */
int buffer_fail(struct buffer *errors, int error, const char *format, ...) printf_like(3, 4);
#define invalid(errors, ...) buffer_fail(errors, -EINVAL, __VA_ARGS__)

/* Appends what `fd` yields. Returns 0 at its end, -EFBIG past `limit` bytes, or -errno. */
int buffer_read(struct buffer *buffer, int fd, size_t limit);

/* For an array of descriptors: closes each, and frees the buffer. */
void buffer_close_descriptors(struct buffer *buffer);

/* The contents as a C string; never NULL. */
const char *buffer_text(const struct buffer *buffer);
