/*
 * A loop's buffers and pipes. It lends one to a socket only while that has bytes waiting to be
 * written, and counts what is on loan so that a leak shows.
 */
#pragma once

#include "base/counter.h"
#include "loop/loop.h"

#define PIPE_CAPACITY MIB
#define STOCK_MAX_SPARES 4

/* Bytes that wait to be written: in `data` from `offset` on, or in a pipe. */
struct unsent {
    size_t length;
    size_t offset;
    size_t capacity; /* of `data`; 0 for a pipe */
    int pipe[2];
    char data[];
};

struct stock {
    struct loop *loop;
    size_t max_pipes;
    nanos no_pipes_until;
    struct unsent *spares[STOCK_MAX_SPARES];
    size_t spare_count;
    nanos spare_used_at;
    struct timer trim;
    counter bytes_held;
    counter pipes_held;
};

static inline bool unsent_is_pipe(const struct unsent *unsent) {
    return unsent->capacity == 0;
}

void stock_init(struct stock *stock, struct loop *loop, size_t max_pipes);

/* Adds one byte or more to a buffer's end or start; `*unsent` may be NULL. 0 or -ENOMEM. */
int stock_append(struct stock *stock, struct unsent **unsent, const void *data, size_t length);
int stock_prepend(struct stock *stock, struct unsent **unsent, const void *data, size_t length);

/* An empty pipe, or NULL if there is none to be had and the caller must copy. */
struct unsent *stock_take_pipe(struct stock *stock);

/* Takes over a pipe that holds `length` bytes. Returns NULL when out of memory. */
struct unsent *stock_adopt_pipe(struct stock *stock, const int pipe[static 2], size_t length);

/* Drops `length` bytes from the front, and takes `*unsent` back if that empties it. */
void stock_consume(struct stock *stock, struct unsent **unsent, size_t length);

/* Takes `*unsent` back, if there is one, with whatever it still holds. */
void stock_release(struct stock *stock, struct unsent **unsent);
