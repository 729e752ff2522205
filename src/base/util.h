/* Small macros that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define printf_like(format_at, values_at) __attribute__((format(printf, format_at, values_at)))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Data that different threads write is kept this far apart. */
#define CACHE_LINE 64

/* Runs `function(&variable)` when the variable leaves its scope. */
#define cleanup(function) __attribute__((cleanup(function)))
#define cleanup_free cleanup(free_pointer)
#define cleanup_close cleanup(fd_close)

/* Moves a pointer out of a variable, so that its cleanup finds nothing to do. */
#define take_pointer(variable)                                                                     \
    ({                                                                                             \
        __typeof__(variable) taken = (variable);                                                   \
        (variable) = NULL;                                                                         \
        taken;                                                                                     \
    })

static inline void free_pointer(void *pointer) {
    free(*(void **)pointer);
}

static inline int fd_take(int *fd) {
    const int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void fd_close(int *fd) {
    if (*fd >= 0)
        close(fd_take(fd));
}
