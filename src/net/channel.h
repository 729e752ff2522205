/*
 * One connected socket and what is known of it. This is where the kernel's results are read for
 * what they mean: whether a socket is empty, and whether its stream ended or was cut.
 *
 * The socket is edge-triggered and registered once, so `readable` and `writable` stay set until a
 * call proves them wrong. Apart from the watch and the unsent bytes, a channel is plain data.
 */
#pragma once

#include "net/stock.h"

/* The upgrade state stores these numbers. */
enum input {
    INPUT_OPEN,
    INPUT_ENDED, /* read to an orderly end */
    INPUT_CUT,   /* read dry after an error, or some of it could not be passed on */
};

struct channel {
    struct watch watch;
    struct unsent *unsent; /* waits to be written to this socket */
    uint64_t bytes_read;
    uint64_t bytes_written;
    nanos read_at;
    nanos written_at;
    int fd;
    uint32_t delivery_mark; /* see channel_check_delivery() */
    uint8_t error;          /* the first errno; the kernel reports each only once */
    uint8_t input;          /* enum input */
    bool is_unix;
    bool shut; /* its end of stream is on its way to the peer */
    bool readable;
    bool writable;
    bool fin_seen;     /* its FIN has arrived, perhaps behind bytes that are still unread */
    bool needs_eagain; /* a short read does not prove this socket empty */
};

/* Returns 0 or -errno. */
int channel_watch(struct channel *channel, struct loop *loop,
                  void (*ready)(struct watch *watch, uint32_t events));

/* Closes the socket, if there is one. Unless `orderly`, the peer is reset. */
void channel_close(struct channel *channel, struct loop *loop, bool orderly);

void channel_note_events(struct channel *channel, uint32_t events);

/* These take a call's result, as bytes or -errno, and return the bytes that moved. */
size_t channel_note_recv(struct channel *channel, ssize_t result, size_t asked, nanos now);
size_t channel_note_send(struct channel *channel, ssize_t result, nanos now);

/* The same for a recv() with MSG_PEEK. */
void channel_note_peek(struct channel *channel, ssize_t result, nanos now);

/* Moves up to `length` bytes into an empty pipe. Returns how many; few or none proves nothing. */
size_t channel_splice_in(struct channel *channel, struct unsent *pipe, size_t length, nanos now);

/* Writes unsent bytes until they are gone or the socket is full. Returns how many it wrote. */
size_t channel_flush(struct channel *channel, struct stock *stock, nanos now);

/* About how much a write could take now. After 0, an event says when there is room again. */
size_t channel_room(struct channel *channel);

/* Passes on an orderly end of stream. */
void channel_shut(struct channel *channel);

/* Whether the kernel holds bytes that the peer has not acknowledged. A reset would lose them. */
bool channel_has_undelivered(const struct channel *channel);

/* Whether the kernel holds bytes from the peer that were not read yet. */
bool channel_has_unread(const struct channel *channel);

/* Moves `written_at` forward if bytes have left the kernel's send queue since the last check. */
void channel_check_delivery(struct channel *channel, nanos now);
