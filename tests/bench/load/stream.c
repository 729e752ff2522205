#include "stream.h"
#include "tls.h"

#include "base/util.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

/* A prime, so that losing or repeating whole buffers never lands on the same bytes again. */
#define PERIOD ((size_t)262147)
#define KEY_STRIDE ((size_t)1021)

/* The period's start is repeated after its end, which makes every chunk contiguous. */
static uint8_t pattern[PERIOD + STREAM_CHUNK];
static uint8_t inbox[STREAM_CHUNK];

void stream_prepare_pattern(void) {
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < PERIOD; i++)
        pattern[i] = (uint8_t)(nrand48(seed) >> 8);
    for (size_t key = 0; key <= UINT8_MAX; key++)
        pattern[key * KEY_STRIDE] = (uint8_t)key;
    memcpy(pattern + PERIOD, pattern, STREAM_CHUNK);
}

static const uint8_t *pattern_at(const Stream *stream, uint64_t position) {
    return pattern + ((size_t)stream->key * KEY_STRIDE + position) % PERIOD;
}

int stream_flush(Stream *stream) {
    while (stream->sent < stream->queued) {
        const size_t size = MIN(stream->queued - stream->sent, STREAM_CHUNK);
        const uint8_t *data = pattern_at(stream, stream->sent);
        const ssize_t count = stream->tls ? tls_send(stream->tls, data, size)
                                          : send(stream->fd, data, size, MSG_NOSIGNAL);
        if (count < 0)
            return errno == EAGAIN ? 0 : -errno;
        stream->sent += (size_t)count;
    }
    return 0;
}

ssize_t stream_receive(Stream *stream, size_t limit) {
    /* Only sending drives the handshake: if a read finished it, no event would send the request. */
    if (stream->tls && stream->sent == 0)
        return -EAGAIN;
    const size_t size = MIN(limit, sizeof inbox);
    const ssize_t count =
        stream->tls ? tls_receive(stream->tls, inbox, size) : recv(stream->fd, inbox, size, 0);
    if (count <= 0)
        return count < 0 ? -errno : 0;
    if (stream->key == STREAM_KEY_UNKNOWN)
        stream->key = inbox[0];
    if (memcmp(inbox, pattern_at(stream, stream->received), (size_t)count) != 0)
        errx(1, "damaged stream: wrong data in the %zd bytes after byte %" PRIu64, count,
             stream->received);
    stream->received += (size_t)count;
    return count;
}

void stream_watch(const Stream *stream, int epoll_fd, void *owner) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                                .data.ptr = owner};
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, stream->fd, &event) < 0)
        err(1, "epoll_ctl");
}

int stream_socket(void) {
    const int on = 1;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0)
        err(1, "socket");
    return fd;
}
