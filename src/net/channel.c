#include "net/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "net/socket.h"

int channel_watch(struct channel *channel, struct loop *loop,
                  void (*ready)(struct watch *watch, uint32_t events)) {
    const uint32_t events = EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET;
    const int result = loop_watch(loop, channel->fd, events, &channel->watch);
    if (result == 0)
        channel->watch.ready = ready;
    return result;
}

void channel_close(struct channel *channel, struct loop *loop, bool orderly) {
    if (channel->fd < 0)
        return;
    loop_unwatch(loop, channel->fd, &channel->watch);
    if (orderly && !channel->is_unix)
        socket_set_abortive(channel->fd, false);
    fd_close(&channel->fd);
}

/*
 * What the peer sent before the error is still there to be read. If that includes its FIN, the
 * error is kept as EPIPE, as the kernel does for a reset.
 */
static void latch_error(struct channel *channel, int error) {
    if (channel->error == 0)
        channel->error = (uint8_t)(channel->fin_seen ? EPIPE : error);
    channel->readable = true;
    channel->needs_eagain = true;
}

void channel_note_events(struct channel *channel, uint32_t events) {
    /* A read stops short at an urgent byte, and at an end that only the next read reports. */
    const uint32_t stops_reads_short = EPOLLPRI | EPOLLRDHUP | EPOLLHUP;
    if (events & (EPOLLIN | stops_reads_short))
        channel->readable = true;
    if (events & stops_reads_short)
        channel->needs_eagain = true;
    if (events & (EPOLLOUT | EPOLLHUP))
        channel->writable = true;
    if ((events & (EPOLLRDHUP | EPOLLERR)) == EPOLLRDHUP && channel->error == 0)
        channel->fin_seen = !channel->is_unix;

    const int error = events & EPOLLERR ? socket_take_error(channel->fd) : 0;
    if (error != 0)
        latch_error(channel, error);
}

static size_t count_read(struct channel *channel, size_t length, nanos now) {
    channel->bytes_read += length;
    channel->read_at = now;
    return length;
}

/*
 * Once a write has consumed the socket's error, recv() reports a plain end. It is a true one only
 * if the peer's FIN came first.
 */
static void note_end(struct channel *channel, nanos now) {
    channel->input = channel->error == 0 || channel->error == EPIPE ? INPUT_ENDED : INPUT_CUT;
    channel->read_at = now;
}

size_t channel_note_recv(struct channel *channel, ssize_t result, size_t asked, nanos now) {
    if (result > 0) {
        if ((size_t)result < asked && !channel->needs_eagain && !channel->is_unix)
            channel->readable = false;
        return count_read(channel, (size_t)result, now);
    }
    if (result == 0) {
        note_end(channel, now);
    } else if (result == -EAGAIN && channel->error == 0) {
        channel->readable = false;
        channel->needs_eagain = false;
    } else if (result != -EINTR) {
        latch_error(channel, (int)-result);
        channel->input = INPUT_CUT;
    }
    return 0;
}

void channel_note_peek(struct channel *channel, ssize_t result, nanos now) {
    if (result <= 0)
        channel_note_recv(channel, result, 1, now);
}

size_t channel_note_send(struct channel *channel, ssize_t result, nanos now) {
    if (result > 0) {
        channel->bytes_written += (size_t)result;
        channel->written_at = now;
        return (size_t)result;
    }
    if (result == -EAGAIN)
        channel->writable = false;
    else if (result != -EINTR)
        latch_error(channel, result == 0 ? EIO : (int)-result);
    return 0;
}

/* The others are about splice() itself, which a sandbox may forbid; recv() then takes over. */
static bool is_about_the_socket(int error) {
    return error != EAGAIN && error != EINTR && error != ENOMEM && error != EPERM &&
           error != ENOSYS && error != EINVAL;
}

size_t channel_splice_in(struct channel *channel, struct unsent *pipe, size_t length, nanos now) {
    const ssize_t result =
        splice(channel->fd, NULL, pipe->pipe[1], NULL, length, SPLICE_F_NONBLOCK);
    if (result < 0 && is_about_the_socket(errno))
        latch_error(channel, errno);
    if (result <= 0)
        return 0;
    pipe->length = (size_t)result;
    return count_read(channel, pipe->length, now);
}

static ssize_t write_unsent(const struct channel *channel) {
    const struct unsent *unsent = channel->unsent;
    const ssize_t result =
        unsent_is_pipe(unsent)
            ? splice(unsent->pipe[0], NULL, channel->fd, NULL, unsent->length, SPLICE_F_NONBLOCK)
            : send(channel->fd, unsent->data + unsent->offset, unsent->length,
                   MSG_DONTWAIT | MSG_NOSIGNAL);
    return result < 0 ? -errno : result;
}

size_t channel_flush(struct channel *channel, struct stock *stock, nanos now) {
    size_t total = 0;
    while (channel->unsent && channel->writable && channel->error == 0) {
        ssize_t result = write_unsent(channel);
        /* A splice that ends short may have swallowed the reset that this EPIPE follows. */
        if (result == -EPIPE && total > 0)
            result = -ECONNRESET;
        const size_t written = channel_note_send(channel, result, now);
        stock_consume(stock, &channel->unsent, written);
        total += written;
    }
    return total;
}

size_t channel_room(struct channel *channel) {
    uint32_t memory[SK_MEMINFO_VARS];
    socklen_t length = sizeof memory;
    if (channel->is_unix || getsockopt(channel->fd, SOL_SOCKET, SO_MEMINFO, memory, &length) < 0)
        return SIZE_MAX;
    const size_t queued = memory[SK_MEMINFO_WMEM_QUEUED];
    const size_t room = memory[SK_MEMINFO_SNDBUF] - MIN(queued, memory[SK_MEMINFO_SNDBUF]);
    /* This is the kernel's test for "writable". Polling a socket that fails it asks for an event.
     */
    if (room < queued / 2 && poll(&(struct pollfd){channel->fd, POLLOUT, 0}, 1, 0) == 0) {
        channel->writable = false;
        return 0;
    }
    return MAX(room - room / 16, KIB); /* the queue counts its own overhead too */
}

void channel_shut(struct channel *channel) {
    channel->shut = true;
    /* ENOTCONN means that a reset got here first; an event will bring its error. */
    if (shutdown(channel->fd, SHUT_WR) < 0 && errno != ENOTCONN)
        latch_error(channel, errno);
}

static uint32_t queue_length(const struct channel *channel, unsigned long queue) {
    int length = 0;
    return ioctl(channel->fd, queue, &length) < 0 ? 0 : (uint32_t)length;
}

bool channel_has_undelivered(const struct channel *channel) {
    /* A Unix socket's bytes are already in the peer's queue. */
    return !channel->is_unix && queue_length(channel, SIOCOUTQ) > 0;
}

bool channel_has_unread(const struct channel *channel) {
    return queue_length(channel, SIOCINQ) > 0;
}

static nanos last_sent_at(const struct channel *channel, nanos now) {
    struct tcp_info info;
    socklen_t length = sizeof info;
    if (channel->is_unix || getsockopt(channel->fd, IPPROTO_TCP, TCP_INFO, &info, &length) < 0)
        return now;
    return now - info.tcpi_last_data_sent * MILLISECOND;
}

/*
 * No event tells of a slow reader's progress until a third of the send buffer is free. The mark
 * changes only if the peer took bytes, so retransmissions to a dead one do not count.
 */
void channel_check_delivery(struct channel *channel, nanos now) {
    if (channel->fd < 0 || channel->bytes_written == 0)
        return;
    const uint32_t queued = queue_length(channel, SIOCOUTQ);
    const uint32_t mark = channel->is_unix ? queued : (uint32_t)channel->bytes_written - queued;
    if (mark == channel->delivery_mark)
        return;
    channel->delivery_mark = mark;
    channel->written_at = MAX(channel->written_at, last_sent_at(channel, now));
}
