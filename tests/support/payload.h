/* Seeded streams. Each byte follows from the seed and its offset, so a receiver checks what
 * arrives without keeping it, and notices a byte that is lost, repeated or another stream's. */
#pragma once

#include <pthread.h>

#include "base/util.h"

/* One end's place in a stream. Sender and receiver each start from {.seed = N}. */
struct payload {
    uint64_t seed;
    uint64_t offset;
};

/* Any thread may call these four. */
uint64_t random_next(uint64_t *state);
void payload_peek(const struct payload *payload, void *bytes, size_t size); /* does not advance */
bool payload_matches(struct payload *payload, const void *bytes, size_t size);
int payload_try_send(int fd, struct payload *payload, size_t size); /* 0 or a negative errno */

void payload_send(int fd, struct payload *payload, size_t size);
void payload_expect(int fd, struct payload *payload, size_t size);

/* Sends until the path to a peer that is not reading takes no more. Returns how much it sent. */
size_t payload_send_until_blocked(int fd, struct payload *payload);

/* Reads and checks until the stream ends. Returns 0 for EOF, or an errno such as ECONNRESET. */
int payload_expect_to_end(int fd, struct payload *payload);

/* The stream brings all that was `sent`, from its start, and then ends in this way. */
void payload_expect_whole(int fd, struct payload sent, int ending);

/* Sends at `from` and checks at `to`, which may be the same socket. */
void payload_transfer(int from, int to, uint64_t seed, size_t size);

/* A thread that sends a stream from its start, for more than the sockets' buffers hold. */
enum after_sending {
    THEN_STAY,
    THEN_HALF_CLOSE,
    THEN_CLOSE,
};
struct sender *sender_start(int fd, uint64_t seed, size_t size, enum after_sending after);
int sender_finish(struct sender *sender); /* 0 or a negative errno */
