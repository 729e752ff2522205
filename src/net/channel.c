#include "net/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>

#include "net/socket.h"

/* What channel_queue() encodes at a time. */
#define QUEUE_PIECE (16 * KIB)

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
    while (channel->transport)
        channel_remove_transport(channel, channel->transport);
}

void channel_add_transport(struct channel *channel, struct transport *transport) {
    struct transport **place = &channel->transport;
    while (*place && !transport->type->encode)
        place = &(*place)->next;
    transport->next = *place;
    *place = transport;
}

struct transport *channel_find_transport(const struct channel *channel,
                                         const struct transport_type *type) {
    struct transport *transport = channel->transport;
    while (transport && transport->type != type)
        transport = transport->next;
    return transport;
}

void channel_remove_transport(struct channel *channel, struct transport *transport) {
    struct transport **place = &channel->transport;
    while (*place != transport)
        place = &(*place)->next;
    *place = transport->next;
    if (transport->type->clear)
        transport->type->clear(transport);
    free(transport);
}

static bool is_midway(const struct channel *channel) {
    const struct transport *transport = channel->transport;
    return transport && transport->type->is_midway && transport->type->is_midway(transport);
}

/* Such an end is as good as a FIN, also if a reset has followed it. */
void channel_end_input(struct channel *channel) {
    channel->transport->awaits_end = false;
    channel->input = INPUT_ENDED;
    channel->fin_seen = true;
    if (channel->error == ECONNRESET)
        channel->error = EPIPE;
}

void channel_break(struct channel *channel, int error) {
    channel->error = (uint8_t)error;
    if (channel->input == INPUT_OPEN)
        channel->input = INPUT_CUT;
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

/*
 * Once a write has consumed the socket's error, recv() reports a plain end. It is a true one only
 * if the peer's FIN came first.
 */
static void note_end(struct channel *channel, nanos now) {
    if (is_midway(channel))
        channel_break(channel, ECONNABORTED);
    channel->input = channel->error == 0 || channel->error == EPIPE ? INPUT_ENDED : INPUT_CUT;
    channel->read_at = now;
}

static size_t note_recv(struct channel *channel, ssize_t result, size_t asked, nanos now) {
    if (result > 0) {
        if ((size_t)result < asked && !channel->needs_eagain && !channel->is_unix)
            channel->readable = false;
        channel->read_at = now;
        return (size_t)result;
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

static bool ends_in_record(const struct transfer *transfer, char type, uint8_t length) {
    const char header[] = {type, 3, 3, 0, (char)length};
    const size_t size = sizeof header + length;
    return transfer->length >= size &&
           memcmp(transfer->data + transfer->length - size, header, sizeof header) == 0;
}

/* TLS 1.3 sends one as application data of a telling length; then TLS 1.2's GCM and ChaCha20. */
static bool ends_in_alert(const struct transfer *transfer) {
    return ends_in_record(transfer, 23, 19) || ends_in_record(transfer, 21, 26) ||
           ends_in_record(transfer, 21, 18);
}

int channel_decode(struct channel *channel, struct transfer *transfer) {
    int result = 0;
    for (struct transport *transport = channel->transport, *next;
         transport && transfer->length > 0 && result == 0; transport = next) {
        next = transport->next;
        result = transport->type->decode(channel, transfer);
    }
    channel->bytes_read += transfer->length;
    if (transfer->length > 0)
        channel->ends_in_alert = ends_in_alert(transfer);
    return result;
}

int channel_finish_read(struct channel *channel, struct transfer *transfer, nanos now) {
    transfer->length = note_recv(channel, transfer->result, transfer->length, now);
    return channel_decode(channel, transfer);
}

void channel_finish_peek(struct channel *channel, ssize_t result, nanos now) {
    if (result <= 0)
        note_recv(channel, result, 1, now);
}

int channel_read(struct channel *channel, struct transfer *transfer, nanos now) {
    transfer->fd = channel->fd;
    batch_run(&(struct batch){}, TRANSFER_RECV, transfer, 1);
    return channel_finish_read(channel, transfer, now);
}

int channel_prepare_write(struct channel *channel, struct transfer *transfer) {
    struct transport *transport = channel->transport;
    const size_t length = transfer->length;
    transfer->fd = channel->fd;
    if (!transport || !transport->type->encode)
        return 0;
    const int result = transport->type->encode(channel, transfer);
    if (transfer->length > length)
        transport->framing += (uint32_t)(transfer->length - length);
    return result;
}

int channel_queue(struct channel *channel, struct buffer_pool *buffers, const char *data,
                  size_t length) {
    char piece[QUEUE_PIECE], room[TRANSPORT_ENCODE_ROOM(QUEUE_PIECE)];
    int result = 0;
    for (size_t done = 0; done < length && result == 0; done += QUEUE_PIECE) {
        struct transfer write = {
            .data = piece, .length = MIN(length - done, QUEUE_PIECE), .room = room};
        memcpy(piece, data + done, write.length);
        result = channel_prepare_write(channel, &write);
        if (result == 0 && write.length > 0)
            result = output_append(buffers, &channel->output, write.data, write.length);
    }
    return result;
}

/*
 * The first bytes that the socket takes count as the framing, so `bytes_written` is never too high,
 * and is exact whenever there is no output. Returns how many of `length` those are.
 */
static size_t take_framing(struct channel *channel, size_t length) {
    const uint32_t framing = (uint32_t)MIN(length, channel->transport->framing);
    channel->transport->framing -= framing;
    channel->delivery_mark -= framing; /* the send queue grows, and `bytes_written` does not */
    return framing;
}

size_t channel_finish_write(struct channel *channel, ssize_t result, nanos now) {
    if (result > 0) {
        const size_t framing = channel->transport ? take_framing(channel, (size_t)result) : 0;
        channel->bytes_written += (size_t)result - framing;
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

size_t channel_splice_in(struct channel *channel, struct output *pipe, size_t length, nanos now) {
    const ssize_t result =
        splice(channel->fd, NULL, pipe->pipe[1], NULL, length, SPLICE_F_NONBLOCK);
    if (result < 0 && is_about_the_socket(errno))
        latch_error(channel, errno);
    if (result <= 0)
        return 0;
    pipe->length = (size_t)result;
    channel->bytes_read += pipe->length;
    channel->ends_in_alert = false;
    channel->read_at = now;
    return pipe->length;
}

/*
 * Of one large write, a paced socket sends the first packet and leaves the rest queued, to leave
 * on a timer interrupt each. Packets that are written one by one mostly find their time has come.
 */
static size_t splice_limit(struct channel *channel) {
    const struct output *output = channel->output;
    if (channel->is_unpaced || !output || !output_is_pipe(output) ||
        output->length <= SOCKET_GSO_PAYLOAD)
        return SIZE_MAX;
    channel->is_unpaced = !socket_is_paced(channel->fd);
    return channel->is_unpaced ? SIZE_MAX : socket_packet_size(channel->fd);
}

static ssize_t write_output(const struct channel *channel, size_t most_spliced) {
    const struct output *output = channel->output;
    /* A FIN follows the transport's end at once, and can share its packet. */
    const int more = channel->transport && channel->transport->end_length > 0 ? MSG_MORE : 0;
    const ssize_t result = output_is_pipe(output)
                               ? splice(output->pipe[0], NULL, channel->fd, NULL,
                                        MIN(output->length, most_spliced), SPLICE_F_NONBLOCK)
                               : send(channel->fd, output->data + output->offset, output->length,
                                      MSG_DONTWAIT | MSG_NOSIGNAL | more);
    return result < 0 ? -errno : result;
}

size_t channel_flush(struct channel *channel, struct buffer_pool *buffers, nanos now) {
    const size_t most_spliced = splice_limit(channel);
    size_t total = 0;
    while (channel->output && channel->writable && channel->error == 0) {
        ssize_t result = write_output(channel, most_spliced);
        /* A splice that ends short may have swallowed the reset that this EPIPE follows. */
        if (result == -EPIPE && total > 0)
            result = -ECONNRESET;
        const size_t written = channel_finish_write(channel, result, now);
        output_consume(buffers, &channel->output, written);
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

void channel_send_control(struct channel *channel, struct buffer_pool *buffers, bool ends,
                          nanos now) {
    struct transport *transport = channel->transport;
    if (!transport || !transport->type->control || channel->output || channel->shut)
        return;
    char bytes[TRANSPORT_CONTROL_MAX];
    const size_t length = transport->type->control(channel, ends, bytes);
    if (length == 0)
        return;
    if (channel->error != 0) { /* its last words get one try, since a reset is to follow */
        send(channel->fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
        return;
    }
    transport->framing += (uint32_t)length;
    transport->end_length = ends ? (uint8_t)length : 0;
    if (output_append(buffers, &channel->output, bytes, length) < 0)
        channel_break(channel, ENOMEM);
    channel_flush(channel, buffers, now);
    if (channel->error != 0) /* none of the stream's bytes are lost with it */
        output_release(buffers, &channel->output);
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

bool channel_has_undelivered_payload(const struct channel *channel) {
    const struct transport *transport = channel->transport;
    if (!transport || channel->is_unix)
        return channel_has_undelivered(channel);
    const uint32_t trailer = transport->end_length + channel->shut; /* a FIN counts as a byte */
    return channel->bytes_written > 0 && queue_length(channel, SIOCOUTQ) > trailer;
}

uint64_t channel_count_undelivered(const struct channel *from, const struct channel *to) {
    const uint64_t unwritten = from->bytes_read - MIN(to->bytes_written, from->bytes_read);
    return queue_length(from, SIOCINQ) + unwritten + (to->is_unix ? 0 : queue_length(to, SIOCOUTQ));
}

bool channel_has_unread(const struct channel *channel) {
    return is_midway(channel) || queue_length(channel, SIOCINQ) > 0;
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

void channel_check_peer(struct channel *channel, nanos keepalive) {
    if (keepalive > 0 && !channel->is_unix && socket_peer_is_dead(channel->fd, keepalive))
        latch_error(channel, ETIMEDOUT);
}

#define OBJECT struct channel
static const struct state_field channel_fields[] = {
    STATE_FD(1, fd),
    STATE_NUMBER(2, bytes_read),
    STATE_NUMBER(3, bytes_written),
    STATE_TIME(4, read_at),
    STATE_TIME(5, written_at),
    STATE_NUMBER(6, delivery_mark),
    STATE_NUMBER(7, error),
    STATE_ENUM(8, input, INPUT_CUT),
    STATE_FLAG(9, is_unix),
    STATE_NUMBER(11, watch.slot),
    {0},
};
#undef OBJECT

#define OBJECT struct output
static const struct state_field pipe_fields[] = {
    STATE_FD(1, pipe[0]),
    STATE_FD(2, pipe[1]),
    STATE_NUMBER(3, length),
    {0},
};
#undef OBJECT

enum {
    TAG_SHUT = 10,
    TAG_READABLE = 12,
    TAG_WRITABLE = 13,
    TAG_FIN_SEEN = 14,
    TAG_NEEDS_EAGAIN = 15,
    TAG_BUFFER = 16,
    TAG_PIPE = 17
};

/* Bytes in a pipe stay there, so that nothing is lost if the upgrade is called off. */
void channel_save(const struct channel *channel, struct state_writer *writer, uint8_t tag) {
    const struct output *output = channel->output;
    const size_t record = state_begin(writer, tag);
    state_put_fields(writer, channel_fields, channel);
    state_put_number(writer, TAG_SHUT, channel->shut);
    state_put_number(writer, TAG_READABLE, channel->readable);
    state_put_number(writer, TAG_WRITABLE, channel->writable);
    state_put_number(writer, TAG_FIN_SEEN, channel->fin_seen);
    state_put_number(writer, TAG_NEEDS_EAGAIN, channel->needs_eagain);
    if (output && output_is_pipe(output)) {
        const size_t pipe = state_begin(writer, TAG_PIPE);
        state_put_fields(writer, pipe_fields, output);
        state_end(writer, pipe);
    } else if (output && !writer->is_rehearsal) {
        state_put_bytes(writer, TAG_BUFFER, output->data + output->offset, output->length);
    }
    state_end(writer, record);
}

int channel_restore(struct channel *channel, struct buffer_pool *buffers,
                    struct state_record record) {
    if (state_get_fields(record, channel_fields, channel) < 0)
        return -EBADMSG;
    channel->shut = state_number(state_find(record, TAG_SHUT));
    channel->readable = state_number(state_find(record, TAG_READABLE));
    channel->writable = state_number(state_find(record, TAG_WRITABLE));
    channel->fin_seen = state_number(state_find(record, TAG_FIN_SEEN));
    channel->needs_eagain = state_number(state_find(record, TAG_NEEDS_EAGAIN));
    const struct state_record bytes = state_find(record, TAG_BUFFER);
    if (bytes.length > 0)
        return output_append(buffers, &channel->output, bytes.data, bytes.length);
    const struct state_record saved_pipe = state_find(record, TAG_PIPE);
    struct output pipe = {.pipe = {-1, -1}};
    if (!saved_pipe.data)
        return 0;
    if (state_get_fields(saved_pipe, pipe_fields, &pipe) < 0 || pipe.length == 0)
        return -EBADMSG;
    channel->output = buffer_pool_adopt_pipe(buffers, pipe.pipe, pipe.length);
    return channel->output ? 0 : -ENOMEM;
}
