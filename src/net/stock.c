#include "net/stock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/log.h"

/* Spare pipes count against the user's pipe budget, so unused ones go back. */
#define SPARE_LIFETIME (2 * SECOND)
#define PIPE_RETRY SECOND

static void close_pipe(struct unsent *unsent) {
    close(unsent->pipe[0]);
    close(unsent->pipe[1]);
    free(unsent);
}

static void trim_spares(struct timer *timer) {
    struct stock *stock = container_of(timer, struct stock, trim);
    if (loop_now(stock->loop) < stock->spare_used_at + SPARE_LIFETIME) {
        loop_set_timer(stock->loop, timer, stock->spare_used_at + SPARE_LIFETIME);
        return;
    }
    while (stock->spare_count > 0)
        close_pipe(stock->spares[--stock->spare_count]);
    stock->spare_used_at = 0;
}

void stock_init(struct stock *stock, struct loop *loop, size_t max_pipes) {
    *stock = (struct stock){.loop = loop, .max_pipes = max_pipes, .trim.fire = trim_spares};
}

/* Moves the bytes to a buffer of `capacity`, starting at `offset`. */
static int relocate(struct stock *stock, struct unsent **unsent, size_t offset, size_t capacity) {
    struct unsent *moved = malloc(sizeof *moved + capacity);
    if (!moved)
        return -ENOMEM;
    *moved = (struct unsent){.offset = offset, .capacity = capacity};
    counter_add(&stock->bytes_held, capacity);
    const struct unsent *old = *unsent;
    if (old) {
        memcpy(moved->data + offset, old->data + old->offset, old->length);
        moved->length = old->length;
    }
    stock_release(stock, unsent);
    *unsent = moved;
    return 0;
}

int stock_append(struct stock *stock, struct unsent **unsent, const void *data, size_t length) {
    const struct unsent *old = *unsent;
    const size_t held = old ? old->length : 0;
    const bool fits = old && old->offset + held + length <= old->capacity;
    if (!fits && relocate(stock, unsent, 0, 2 * held + length) < 0)
        return -ENOMEM;
    memcpy((*unsent)->data + (*unsent)->offset + held, data, length);
    (*unsent)->length += length;
    return 0;
}

int stock_prepend(struct stock *stock, struct unsent **unsent, const void *data, size_t length) {
    if (relocate(stock, unsent, length, length + (*unsent ? (*unsent)->length : 0)) < 0)
        return -ENOMEM;
    memcpy((*unsent)->data, data, length);
    (*unsent)->offset = 0;
    (*unsent)->length += length;
    return 0;
}

struct unsent *stock_adopt_pipe(struct stock *stock, const int pipe[static 2], size_t length) {
    struct unsent *unsent = malloc(sizeof *unsent);
    if (!unsent)
        return NULL;
    *unsent = (struct unsent){.length = length, .pipe = {pipe[0], pipe[1]}};
    counter_add(&stock->pipes_held, 1);
    return unsent;
}

/* A small pipe is slower than copying, so one that cannot grow is of no use. */
static struct unsent *open_pipe(struct stock *stock) {
    int ends[2] = {-1, -1};
    struct unsent *unsent = NULL;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 &&
        fcntl(ends[0], F_SETPIPE_SZ, (int)PIPE_CAPACITY) >= 0)
        unsent = stock_adopt_pipe(stock, ends, 0);
    if (unsent)
        return unsent;

    log_warning_once("no pipe for splice (%s); copying while that lasts",
                     errno == EPERM ? "the user's pipe budget is spent: see fs.pipe-user-pages-soft"
                                    : strerror(errno));
    fd_close(&ends[0]);
    fd_close(&ends[1]);
    stock->no_pipes_until = loop_now(stock->loop) + PIPE_RETRY;
    return NULL;
}

struct unsent *stock_take_pipe(struct stock *stock) {
    if (stock->spare_count > 0) {
        counter_add(&stock->pipes_held, 1);
        return stock->spares[--stock->spare_count];
    }
    if (counter_get(&stock->pipes_held) >= stock->max_pipes ||
        loop_now(stock->loop) < stock->no_pipes_until)
        return NULL;
    return open_pipe(stock);
}

/* A pipe that is not empty is never reused: its bytes would reach another connection. */
static void release_pipe(struct stock *stock, struct unsent *unsent) {
    counter_subtract(&stock->pipes_held, 1);
    if (unsent->length > 0 || stock->spare_count == STOCK_MAX_SPARES) {
        close_pipe(unsent);
        return;
    }
    stock->spares[stock->spare_count++] = unsent;
    if (stock->spare_used_at == 0)
        loop_set_timer(stock->loop, &stock->trim, loop_now(stock->loop) + SPARE_LIFETIME);
    stock->spare_used_at = loop_now(stock->loop);
}

void stock_release(struct stock *stock, struct unsent **unsent) {
    struct unsent *returned = take_pointer(*unsent);
    if (!returned)
        return;
    if (unsent_is_pipe(returned)) {
        release_pipe(stock, returned);
    } else {
        counter_subtract(&stock->bytes_held, returned->capacity);
        free(returned);
    }
}

void stock_consume(struct stock *stock, struct unsent **unsent, size_t length) {
    (*unsent)->offset += length;
    (*unsent)->length -= length;
    if ((*unsent)->length == 0)
        stock_release(stock, unsent);
}
