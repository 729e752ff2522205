#include "handler/tls_setup.h"

#include <string.h>
#include <sys/socket.h>

#include "connection/worker.h"
#include "handler/proxy_header.h"

#define READ_SIZE (16 * KIB)

static struct handshake_queue *queue_of(const struct tls_setup *setup) {
    return &setup->connection->worker->handshakes[setup->side];
}

static struct channel *channel_of(const struct tls_setup *setup) {
    return connection_channel(setup->connection, setup->side);
}

void tls_setup_wake(struct tls_setup *setup) {
    handshake_queue_wake(queue_of(setup), &setup->turn);
}

int tls_setup_begin(struct tls_setup *setup, SSL *tls) {
    setup->handshake = tls_handshake_new(tls);
    if (!setup->handshake)
        return -ENOMEM;
    handshake_queue_begin(queue_of(setup), &setup->turn);
    return 0;
}

/* The channel's own output is not for this: a server's has the client's first bytes. */
static void send_output(struct tls_setup *setup, int flags) {
    struct channel *channel = channel_of(setup);
    struct buffer *output = &setup->handshake->output;
    while (output->length > 0 && channel->error == 0) {
        const ssize_t result =
            send(channel->fd, output->data, output->length, MSG_DONTWAIT | MSG_NOSIGNAL | flags);
        const size_t written = channel_finish_write(channel, result < 0 ? -errno : result,
                                                    worker_now(setup->connection->worker));
        if (written == 0)
            return;
        channel->bytes_written -= written;
        output->length -= written;
        memmove(output->data, output->data + written, output->length);
    }
}

/* The order on the wire is the rest of the handshake, and then what waited for it. */
static int start_session(struct tls_setup *setup, struct transport *session,
                         struct transfer *rest) {
    struct connection *connection = setup->connection;
    struct buffer_pool *buffers = &connection->worker->buffers;
    struct channel *channel = channel_of(setup);
    const struct buffer *unsent = &setup->handshake->output;
    struct output *waiting = take_pointer(channel->output);
    channel_add_transport(channel, session);
    int result = setup->side == CLIENT ? proxy_header_filter_again(connection) : 0;
    if (result == 0 && unsent->length > 0 && channel->error == 0) {
        session->framing = (uint32_t)unsent->length;
        result = output_append(buffers, &channel->output, unsent->data, unsent->length);
    }
    if (result == 0 && waiting)
        result = channel_queue(channel, buffers, waiting->data + waiting->offset, waiting->length);
    output_release(buffers, &waiting);

    char room[TRANSPORT_DECODE_ROOM(READ_SIZE)];
    rest->room = room;
    result = result ?: channel_decode(channel, rest)
        ?: channel_queue(connection_target(connection, setup->side), buffers, rest->data, rest->length);
    rest->room = NULL;
    if (result == 0)
        return 0;
    connection_close_for(connection, result, channel);
    return -ECANCELED;
}

int tls_setup_step(struct tls_setup *setup, const struct transfer *first) {
    struct channel *channel = channel_of(setup);
    char data[READ_SIZE];
    struct transfer input = first ? *first : (struct transfer){.data = data};
    if (!first && channel->readable && channel->input == INPUT_OPEN) {
        input.length = sizeof data;
        channel_read(channel, &input, worker_now(setup->connection->worker));
        channel->bytes_read -= input.length;
    }
    struct transport *session = NULL;
    const int result = tls_handshake_step(setup->handshake, &input, &session);
    /*
     * A ticket shares a packet with the reply to the data behind Finished, or else leaves at the
     * kernel's next timer. With no data there, Nagle's algorithm may hold it back for our ACK.
     */
    const bool may_wait =
        result == 0 && input.length > 0 && tls_handshake_ends_in_ticket(setup->handshake);
    send_output(setup, may_wait ? MSG_MORE : 0);
    if (result != -EAGAIN)
        return result ?: start_session(setup, session, &input);
    if (channel->input != INPUT_OPEN)
        return channel->input == INPUT_ENDED ? -ENODATA : -channel->error;
    if (channel->readable)
        tls_setup_wake(setup);
    return -EAGAIN;
}

void tls_setup_clear(struct tls_setup *setup) {
    handshake_queue_forget(queue_of(setup), &setup->turn);
    tls_handshake_free(take_pointer(setup->handshake));
}
