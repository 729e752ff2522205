#include "support/payload.h"

#include <errno.h>
#include <poll.h>

#include "support/scratch.h"
#include "support/sockets.h"
#include "support/wait.h"

#define CHUNK (64 * KIB)
#define BLOCKED_AFTER_MS 200

/* A stream is a series of blocks, each copied from a seeded place in one table of noise. Copying
 * stays cheap under the sanitizers, where computing every byte does not. */
#define BLOCK (4 * KIB)
#define PLACES (64 * KIB)

static uint64_t noise[(PLACES + BLOCK) / sizeof(uint64_t)];

struct sender {
    pthread_t thread;
    int fd;
    struct payload payload;
    size_t size;
    enum after_sending after;
    int result;
};

/* SplitMix64. */
uint64_t random_next(uint64_t *state) {
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

__attribute__((constructor)) static void make_noise(void) {
    uint64_t state = 0;
    for (size_t i = 0; i < ARRAY_SIZE(noise); i++)
        noise[i] = random_next(&state);
}

/* The bytes at the payload's offset. Cuts `size` down to the end of their block. */
static const char *next_run(const struct payload *payload, size_t *size) {
    uint64_t state = payload->seed;
    state = random_next(&state) + payload->offset / BLOCK;
    const size_t within = payload->offset % BLOCK;
    *size = MIN(*size, BLOCK - within);
    return (const char *)noise + random_next(&state) % PLACES + within;
}

void payload_peek(const struct payload *payload, void *bytes, size_t size) {
    struct payload place = *payload;
    for (size_t done = 0, length; done < size; done += length, place.offset += length) {
        length = size - done;
        const char *run = next_run(&place, &length);
        memcpy((char *)bytes + done, run, length);
    }
}

bool payload_matches(struct payload *payload, const void *bytes, size_t size) {
    for (size_t done = 0, length; done < size; done += length, payload->offset += length) {
        length = size - done;
        const char *run = next_run(payload, &length);
        if (memcmp((const char *)bytes + done, run, length) != 0)
            return false;
    }
    return true;
}

int payload_try_send(int fd, struct payload *payload, size_t size) {
    char chunk[CHUNK];
    while (size > 0) {
        const size_t length = MIN(size, CHUNK);
        payload_peek(payload, chunk, length);
        const int error = try_send(fd, chunk, length);
        if (error)
            return error;
        payload->offset += length;
        size -= length;
    }
    return 0;
}

void payload_send(int fd, struct payload *payload, size_t size) {
    const int error = payload_try_send(fd, payload, size);
    cr_assert(error == 0, "cannot send at offset %ju: %s", (uintmax_t)payload->offset,
              strerror(-error));
}

size_t payload_send_until_blocked(int fd, struct payload *payload) {
    const uint64_t start = payload->offset;
    char chunk[CHUNK];
    while (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, BLOCKED_AFTER_MS) == 1) {
        payload_peek(payload, chunk, CHUNK);
        const ssize_t sent = send(fd, chunk, CHUNK, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            cr_assert_fail("send: %s", strerror(errno));
        payload->offset += MAX(sent, 0);
        if (payload->offset - start > 256 * MIB)
            cr_assert_fail("the sender is never held back");
    }
    return payload->offset - start;
}

/* One read, checked. A passing assertion is a message to Criterion, too slow for every read. */
static ssize_t receive_checked(int fd, struct payload *payload, size_t size) {
    char chunk[CHUNK];
    const ssize_t got = try_receive(fd, chunk, MIN(size, CHUNK));
    if (got > 0 && !payload_matches(payload, chunk, got))
        cr_assert_fail("stream %ju is damaged near offset %ju", (uintmax_t)payload->seed,
                       (uintmax_t)payload->offset);
    return got;
}

void payload_expect(int fd, struct payload *payload, size_t size) {
    while (size > 0) {
        const ssize_t got = receive_checked(fd, payload, size);
        if (got <= 0)
            cr_assert_fail("stream %ju stopped at offset %ju, %zu bytes early: %s",
                           (uintmax_t)payload->seed, (uintmax_t)payload->offset, size,
                           got == 0 ? "EOF" : strerror(-got));
        size -= got;
    }
}

int payload_expect_to_end(int fd, struct payload *payload) {
    ssize_t got;
    while ((got = receive_checked(fd, payload, CHUNK)) > 0)
        continue;
    return -got;
}

static void *sender_run(void *argument) {
    struct sender *sender = argument;
    sender->result = payload_try_send(sender->fd, &sender->payload, sender->size);
    if (sender->after == THEN_HALF_CLOSE)
        shutdown(sender->fd, SHUT_WR);
    else if (sender->after == THEN_CLOSE)
        close(sender->fd);
    return NULL;
}

struct sender *sender_start(int fd, uint64_t seed, size_t size, enum after_sending after) {
    struct sender *sender = allocate(sizeof *sender);
    *sender = (struct sender){.fd = fd, .payload.seed = seed, .size = size, .after = after};
    cr_assert(pthread_create(&sender->thread, NULL, sender_run, sender) == 0);
    return sender;
}

int sender_finish(struct sender *sender) {
    pthread_join(sender->thread, NULL);
    return sender->result;
}

void payload_expect_whole(int fd, struct payload sent, int ending) {
    struct payload received = {.seed = sent.seed};
    cr_assert_eq(payload_expect_to_end(fd, &received), ending);
    cr_assert_eq(received.offset, sent.offset);
}

void payload_transfer(int from, int to, uint64_t seed, size_t size) {
    struct sender *sender = sender_start(from, seed, size, THEN_STAY);
    payload_expect(to, &(struct payload){.seed = seed}, size);
    cr_assert_eq(sender_finish(sender), 0);
}
