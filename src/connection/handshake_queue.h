/*
 * Gives a worker's TLS handshakes their turns. One step of a handshake can take a millisecond and
 * an unfinished one holds about 55 KiB, so a turn of the loop spends only so long on them, and only
 * so many are under way. The others wait, with their bytes still in the kernel.
 */
#pragma once

#include "net/buffer_pool.h"

#define HANDSHAKES_MAX 512

/* A handshake that has taken this long gives way to one that waits, and to an upgrade. */
#define HANDSHAKE_GRACE SECOND

/* Embedded in its owner, and zeroed apart from the callbacks. */
struct handshake_turn {
    void (*run)(struct handshake_turn *turn);
    void (*evict)(struct handshake_turn *turn); /* it must be forgotten */
    TAILQ_ENTRY(handshake_turn) queue_link;
    TAILQ_ENTRY(handshake_turn) age_link;
    nanos began;
    bool is_queued;
    bool is_under_way;
};

TAILQ_HEAD(handshake_turns, handshake_turn);

struct handshake_queue {
    struct buffer_pool *buffers;
    struct handshake_turns waiting;   /* to begin */
    struct handshake_turns ready;     /* to go on */
    struct handshake_turns under_way; /* the oldest first */
    size_t under_way_count;
    size_t most_under_way; /* since there were none */
    struct task serve;
    struct timer grace_over;
    nanos yielded_at; /* when it last ran out of time; 0 if it finished */
    _Atomic bool is_held;
};

void handshake_queue_init(struct handshake_queue *queue, struct buffer_pool *buffers);

/* Asks for one call of `run`. If the handshake is not under way, it may begin in that call. */
void handshake_queue_wake(struct handshake_queue *queue, struct handshake_turn *turn);
void handshake_queue_begin(struct handshake_queue *queue, struct handshake_turn *turn);
void handshake_queue_forget(struct handshake_queue *queue, struct handshake_turn *turn);

/* Lets none begin, for an upgrade. Returns how many are under way. */
size_t handshake_queue_hold(struct handshake_queue *queue);

/* Any thread. */
void handshake_queue_release(struct handshake_queue *queue);
