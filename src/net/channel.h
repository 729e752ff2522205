/*
 * One connected socket and what is known of it. This is where the kernel's results are read for
 * what they mean: whether a socket is empty, and whether its stream ended or was cut.
 *
 * The socket is edge-triggered and registered once, so `readable` and `writable` stay set until a
 * call proves them wrong.
 */
#pragma once

#include "base/state.h"
#include "net/batch.h"
#include "net/buffer_pool.h"
#include "net/transport.h"

/* A channel's error when its transport has broken down. No socket reports it. */
#define CHANNEL_TRANSPORT_ERROR EBADMSG

/* The upgrade state stores these numbers. */
enum input {
    INPUT_OPEN,
    INPUT_ENDED, /* read to an orderly end */
    INPUT_CUT,   /* read dry after an error, or some of it could not be passed on */
};

struct channel {
    struct watch watch;
    int fd;
    struct output *output;       /* waits to be written to the socket, as the socket gets it */
    struct transport *transport; /* owned; NULL where the socket's bytes are the stream's */
    uint64_t bytes_read;         /* these two count the stream's bytes */
    uint64_t bytes_written;
    nanos read_at;
    nanos written_at;
    uint32_t delivery_mark; /* see channel_check_delivery() */
    uint8_t error;          /* the first errno; the kernel reports each only once */
    uint8_t input;          /* enum input */
    bool is_unix;
    bool shut : 1; /* its end of stream is on its way to the peer */
    bool readable : 1;
    bool writable : 1;
    bool fin_seen : 1;      /* its FIN has arrived, perhaps behind bytes that are still unread */
    bool needs_eagain : 1;  /* a short read does not prove this socket empty */
    bool is_unpaced : 1;    /* known not to use BBR */
    bool ends_in_alert : 1; /* the last bytes read look like an encrypted TLS alert */
};

int channel_watch(struct channel *channel, struct loop *loop,
                  void (*ready)(struct watch *watch, uint32_t events));

/* Closes the socket, if there is one. Unless `orderly`, the peer is reset. */
void channel_close(struct channel *channel, struct loop *loop, bool orderly);

/* The channel takes it over, and puts it next to the socket if it encodes, or else last. */
void channel_add_transport(struct channel *channel, struct transport *transport);

/* NULL if it has none of that type. */
struct transport *channel_find_transport(const struct channel *channel,
                                         const struct transport_type *type);
void channel_remove_transport(struct channel *channel, struct transport *transport);

/* For a transport: the peer has ended its stream in order. */
void channel_end_input(struct channel *channel);

/* For a transport: nothing more can be read or written, as after a reset. */
void channel_break(struct channel *channel, int error);

void channel_note_events(struct channel *channel, uint32_t events);

/*
 * Reads and writes come in two halves, so that many can go as one batch.
 *
 * After a recv(), this leaves the stream's bytes in `transfer`; there may be none. It fails only if
 * the transport refuses them.
 */
int channel_finish_read(struct channel *channel, struct transfer *transfer, nanos now);

/* The same for bytes that were read before the channel had its transport. */
int channel_decode(struct channel *channel, struct transfer *transfer);

/* Turns the stream's bytes in `transfer` into a send() on this channel, which has no output. */
int channel_prepare_write(struct channel *channel, struct transfer *transfer);

/* Adds bytes of the stream to the output, which is not a pipe. */
int channel_queue(struct channel *channel, struct buffer_pool *buffers, const char *data,
                  size_t length);

/* After a send(), given its result as bytes or -errno. Returns the bytes that the socket took. */
size_t channel_finish_write(struct channel *channel, ssize_t result, nanos now);

/* After a recv() with MSG_PEEK. */
void channel_finish_peek(struct channel *channel, ssize_t result, nanos now);

/* Both halves of one read, into `transfer->data` and of at most `transfer->length` bytes. */
int channel_read(struct channel *channel, struct transfer *transfer, nanos now);

/* Moves up to `length` bytes into an empty pipe. Returns how many; few or none proves nothing. */
size_t channel_splice_in(struct channel *channel, struct output *pipe, size_t length, nanos now);

/* Writes the output until it is gone or the socket is full. Returns how many it wrote. */
size_t channel_flush(struct channel *channel, struct buffer_pool *buffers, nanos now);

/* About how much a write could take now. After 0, an event says when there is room again. */
size_t channel_room(struct channel *channel);

/*
 * Writes what the transport owes the peer, and with `ends` the end of the stream, unless there is
 * output. It may leave some. No prepared write may be under way, as this would overtake it.
 */
void channel_send_control(struct channel *channel, struct buffer_pool *buffers, bool ends,
                          nanos now);

/* Whether its input has ended, and not with a bare FIN where its transport has an end of its own.
 */
static inline bool channel_has_proven_end(const struct channel *channel) {
    return channel->input == INPUT_ENDED && !(channel->transport && channel->transport->awaits_end);
}

/* Passes on an orderly end of stream. */
void channel_shut(struct channel *channel);

/* Whether the kernel holds bytes that the peer has not acknowledged. A reset would lose them. */
bool channel_has_undelivered(const struct channel *channel);

/* The same, less what a transport has written before and after the stream. */
bool channel_has_undelivered_payload(const struct channel *channel);

/* About how many bytes that came from the peer of `from` the peer of `to` has not acknowledged. */
uint64_t channel_count_undelivered(const struct channel *from, const struct channel *to);

/* Whether the kernel or the transport holds bytes from the peer that were not passed on yet. */
bool channel_has_unread(const struct channel *channel);

/* Moves `written_at` forward if bytes have left the kernel's send queue since the last check. */
void channel_check_delivery(struct channel *channel, nanos now);

/* Gives the channel the error ETIMEDOUT if its peer has left bytes unacknowledged for too long. */
void channel_check_peer(struct channel *channel, nanos keepalive);

/* All but the transport, which its handler saves. Restoring touches no descriptor. */
void channel_save(const struct channel *channel, struct state_writer *writer, uint8_t tag);
int channel_restore(struct channel *channel, struct buffer_pool *buffers,
                    struct state_record record);
