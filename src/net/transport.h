/*
 * What stands between a channel's socket and its stream, where the two are not simply the same
 * bytes. A transport makes no system calls, so reads and writes still go in batches. A channel that
 * has one is never spliced.
 */
#pragma once

#include "net/batch.h"

/* Decoding may release this much that earlier reads brought. */
#define TRANSPORT_HELD_MAX (17 * KIB)

/* The most that a transport writes of its own accord. */
#define TRANSPORT_CONTROL_MAX 64

/* The `room` of a transfer of `length` bytes: to decode them, to encode them, or to do both. */
#define TRANSPORT_DECODE_ROOM(length) ((length) + TRANSPORT_HELD_MAX)
#define TRANSPORT_ENCODE_ROOM(length) ((length) + (length) / 16 + KIB)
#define TRANSPORT_ROOM(length)                                                                     \
    (TRANSPORT_DECODE_ROOM(length) + TRANSPORT_ENCODE_ROOM(TRANSPORT_DECODE_ROOM(length)))

struct channel;
struct transport;

/* All but `decode` may be NULL. */
struct transport_type {
    /*
     * From the socket's bytes to the stream's, and back. Each may change the bytes in `transfer`,
     * or write others to its `room` and move that on. Decoding may remove the transport.
     */
    int (*decode)(struct channel *channel, struct transfer *transfer);
    int (*encode)(struct channel *channel, struct transfer *transfer);

    /* Writes what it owes the peer, such as an alert. With `ends`, that is the stream's end. */
    size_t (*control)(struct channel *channel, bool ends, char out[static TRANSPORT_CONTROL_MAX]);

    /* Whether it holds the start of something that it cannot decode yet. */
    bool (*is_midway)(const struct transport *transport);

    void (*clear)(struct transport *transport); /* before it is freed */

    unsigned close_reason; /* for the channel's owner, if the transport ever returns -EPROTO */
};

/* The first member of a transport's own state, which the channel frees with free(). */
struct transport {
    const struct transport_type *type;
    struct transport *next; /* decodes what this one has decoded, and does nothing else */
    uint32_t framing;       /* how much of what is still to be written is not the stream's */
    uint8_t end_length;     /* of the end that it has written, if any */
    bool awaits_end;        /* the peer should end its stream in the transport, and has not yet */
};
