/* The bytes that the benchmark's client and server exchange.
 *
 * Both directions of a connection carry one fixed pseudo-random pattern, from a place chosen by the
 * connection's key, so either end can verify every byte without keeping what was sent. The key is
 * the stream's first byte. One thread per process uses these functions. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The most that one call sends or receives. */
#define STREAM_CHUNK ((size_t)256 * 1024)
#define STREAM_KEY_UNKNOWN (-1)

typedef struct {
    int fd;
    SSL *tls;        /* NULL on a plain connection */
    int key;         /* 0 to 255; a server learns it from the first byte */
    uint64_t queued; /* bytes to send since the start, sent or not */
    uint64_t sent;
    uint64_t received;
} Stream;

/* Call once, before any stream is used. */
void stream_prepare_pattern(void);

/* Sends what is queued until the socket is full. Returns 0 or a negative errno. */
int stream_flush(Stream *stream);

/* Reads once. Returns the count, 0 at the end, or a negative errno. Exits on a wrong byte. */
ssize_t stream_receive(Stream *stream, size_t limit);

/* Has `epoll_fd` report the socket's edges, with `owner` as the event's pointer. */
void stream_watch(const Stream *stream, int epoll_fd, void *owner);

/* A non-blocking TCP socket with Nagle's delay off. */
int stream_socket(void);
