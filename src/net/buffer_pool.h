/*
 * A loop's output buffers and pipes. A socket has one only while it has bytes waiting to be
 * written. The pool counts those in use, so that a leak shows.
 */
#pragma once

#include "base/counter.h"
#include "loop/loop.h"

#define PIPE_CAPACITY MIB
#define MAX_SPARE_PIPES 4

/* Bytes that wait to be written: in `data` from `offset` on, or in a pipe. */
struct output {
    size_t length;
    size_t offset;
    size_t capacity; /* of `data`; 0 for a pipe */
    int pipe[2];
    char data[];
};

struct buffer_pool {
    struct loop *loop;
    size_t max_pipes;
    nanos no_pipes_until;
    struct output *spares[MAX_SPARE_PIPES];
    size_t spare_count;
    nanos spare_used_at;
    struct timer trim;
    size_t most_bytes_held; /* since memory was last returned to the kernel */
    struct timer return_memory;
    counter bytes_held;
    counter pipes_held;
};

static inline bool output_is_pipe(const struct output *output) {
    return output->capacity == 0;
}

void buffer_pool_init(struct buffer_pool *buffers, struct loop *loop, size_t max_pipes);

/* Soon gives the kernel back the pages that malloc holds unused, after a burst. */
void buffer_pool_return_memory(struct buffer_pool *buffers);

/* Adds one byte or more to a buffer's end or start; `*output` may be NULL. 0 or -ENOMEM. */
int output_append(struct buffer_pool *buffers, struct output **output, const void *data,
                  size_t length);
int output_prepend(struct buffer_pool *buffers, struct output **output, const void *data,
                   size_t length);

/* An empty pipe, or NULL if there is none to be had and the caller must copy. */
struct output *buffer_pool_take_pipe(struct buffer_pool *buffers);

/* Takes over a pipe that holds `length` bytes. Returns NULL when out of memory. */
struct output *buffer_pool_adopt_pipe(struct buffer_pool *buffers, const int pipe[static 2],
                                      size_t length);

/* For an output, which may be NULL, that goes from one loop's pool to another's. */
void buffer_pool_disown(struct buffer_pool *buffers, const struct output *output);
void buffer_pool_adopt(struct buffer_pool *buffers, const struct output *output);

/* Drops `length` bytes from the front, and takes `*output` back if that empties it. */
void output_consume(struct buffer_pool *buffers, struct output **output, size_t length);

/* Takes `*output` back, if there is one, with whatever it still holds. */
void output_release(struct buffer_pool *buffers, struct output **output);
