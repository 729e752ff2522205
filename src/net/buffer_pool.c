#include "net/buffer_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>

#include "base/log.h"

/* Spare pipes count against the user's pipe budget, so unused ones go back. */
#define SPARE_LIFETIME (2 * SECOND)
#define PIPE_RETRY SECOND

/* malloc keeps the pages that a burst of buffers has used, unless it is asked for them. */
#define FREED_BYTES_WORTH_RETURNING (8 * MIB)
#define RETURN_DELAY SECOND

static void close_pipe(struct output *output) {
    close(output->pipe[0]);
    close(output->pipe[1]);
    free(output);
}

static void trim_spares(struct timer *timer) {
    struct buffer_pool *buffers = container_of(timer, struct buffer_pool, trim);
    if (loop_now(buffers->loop) < buffers->spare_used_at + SPARE_LIFETIME) {
        loop_set_timer(buffers->loop, timer, buffers->spare_used_at + SPARE_LIFETIME);
        return;
    }
    while (buffers->spare_count > 0)
        close_pipe(buffers->spares[--buffers->spare_count]);
    buffers->spare_used_at = 0;
}

static void return_memory(struct timer *timer) {
    struct buffer_pool *buffers = container_of(timer, struct buffer_pool, return_memory);
    buffers->most_bytes_held = 0;
    malloc_trim(0);
}

void buffer_pool_return_memory(struct buffer_pool *buffers) {
    loop_advance_timer(buffers->loop, &buffers->return_memory,
                       loop_now(buffers->loop) + RETURN_DELAY);
}

void buffer_pool_init(struct buffer_pool *buffers, struct loop *loop, size_t max_pipes) {
    *buffers = (struct buffer_pool){.loop = loop,
                                    .max_pipes = max_pipes,
                                    .trim.fire = trim_spares,
                                    .return_memory.fire = return_memory};
}

/* Moves the bytes to a buffer of `capacity`, starting at `offset`. */
static int relocate(struct buffer_pool *buffers, struct output **output, size_t offset,
                    size_t capacity) {
    struct output *moved = malloc(sizeof *moved + capacity);
    if (!moved)
        return -ENOMEM;
    *moved = (struct output){.offset = offset, .capacity = capacity};
    counter_add(&buffers->bytes_held, capacity);
    const struct output *old = *output;
    if (old) {
        memcpy(moved->data + offset, old->data + old->offset, old->length);
        moved->length = old->length;
    }
    output_release(buffers, output);
    *output = moved;
    return 0;
}

int output_append(struct buffer_pool *buffers, struct output **output, const void *data,
                  size_t length) {
    const struct output *old = *output;
    const size_t held = old ? old->length : 0;
    const bool fits = old && old->offset + held + length <= old->capacity;
    if (!fits && relocate(buffers, output, 0, 2 * held + length) < 0)
        return -ENOMEM;
    memcpy((*output)->data + (*output)->offset + held, data, length);
    (*output)->length += length;
    return 0;
}

int output_prepend(struct buffer_pool *buffers, struct output **output, const void *data,
                   size_t length) {
    if (relocate(buffers, output, length, length + (*output ? (*output)->length : 0)) < 0)
        return -ENOMEM;
    memcpy((*output)->data, data, length);
    (*output)->offset = 0;
    (*output)->length += length;
    return 0;
}

struct output *buffer_pool_adopt_pipe(struct buffer_pool *buffers, const int pipe[static 2],
                                      size_t length) {
    struct output *output = malloc(sizeof *output);
    if (!output)
        return NULL;
    *output = (struct output){.length = length, .pipe = {pipe[0], pipe[1]}};
    counter_add(&buffers->pipes_held, 1);
    return output;
}

void buffer_pool_disown(struct buffer_pool *buffers, const struct output *output) {
    if (!output)
        return;
    counter_subtract(&buffers->pipes_held, output_is_pipe(output));
    counter_subtract(&buffers->bytes_held, output->capacity);
}

void buffer_pool_adopt(struct buffer_pool *buffers, const struct output *output) {
    if (!output)
        return;
    counter_add(&buffers->pipes_held, output_is_pipe(output));
    counter_add(&buffers->bytes_held, output->capacity);
}

/* A small pipe is slower than copying, so one that cannot grow is of no use. */
static struct output *open_pipe(struct buffer_pool *buffers) {
    int ends[2] = {-1, -1};
    struct output *output = NULL;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 &&
        fcntl(ends[0], F_SETPIPE_SZ, (int)PIPE_CAPACITY) >= 0)
        output = buffer_pool_adopt_pipe(buffers, ends, 0);
    if (output)
        return output;

    log_warning_once("no pipe for splice (%s); copying while that lasts",
                     errno == EPERM ? "the user's pipe budget is spent: see fs.pipe-user-pages-soft"
                                    : strerror(errno));
    fd_close(&ends[0]);
    fd_close(&ends[1]);
    buffers->no_pipes_until = loop_now(buffers->loop) + PIPE_RETRY;
    return NULL;
}

struct output *buffer_pool_take_pipe(struct buffer_pool *buffers) {
    if (buffers->spare_count > 0) {
        counter_add(&buffers->pipes_held, 1);
        return buffers->spares[--buffers->spare_count];
    }
    if (counter_get(&buffers->pipes_held) >= buffers->max_pipes ||
        loop_now(buffers->loop) < buffers->no_pipes_until)
        return NULL;
    return open_pipe(buffers);
}

/* A pipe that is not empty is never reused: its bytes would reach another connection. */
static void release_pipe(struct buffer_pool *buffers, struct output *output) {
    counter_subtract(&buffers->pipes_held, 1);
    if (output->length > 0 || buffers->spare_count == MAX_SPARE_PIPES) {
        close_pipe(output);
        return;
    }
    buffers->spares[buffers->spare_count++] = output;
    if (buffers->spare_used_at == 0)
        loop_set_timer(buffers->loop, &buffers->trim, loop_now(buffers->loop) + SPARE_LIFETIME);
    buffers->spare_used_at = loop_now(buffers->loop);
}

void output_release(struct buffer_pool *buffers, struct output **output) {
    struct output *returned = take_pointer(*output);
    if (!returned)
        return;
    if (output_is_pipe(returned)) {
        release_pipe(buffers, returned);
        return;
    }
    buffers->most_bytes_held = MAX(buffers->most_bytes_held, counter_get(&buffers->bytes_held));
    counter_subtract(&buffers->bytes_held, returned->capacity);
    free(returned);
    if (buffers->most_bytes_held - counter_get(&buffers->bytes_held) >= FREED_BYTES_WORTH_RETURNING)
        buffer_pool_return_memory(buffers);
}

void output_consume(struct buffer_pool *buffers, struct output **output, size_t length) {
    (*output)->offset += length;
    (*output)->length -= length;
    if ((*output)->length == 0)
        output_release(buffers, output);
}
