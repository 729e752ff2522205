/*
 * What stands between a channel's socket and its stream, where the two are not simply the same
 * bytes. A transport makes no system calls, so reads and writes still go in batches. A channel that
 * has one is never spliced.
 */
#pragma once

#include "net/batch.h"

struct channel;

/* Each function may change the bytes in `transfer`, or point it at others of its own. */
struct transport_type {
    /* From the socket's bytes to the stream's. It may take itself off the channel. */
    int (*decode)(struct channel *channel, struct transfer *transfer);

    /* The other way. NULL leaves them as they are. */
    int (*encode)(struct channel *channel, struct transfer *transfer);

    unsigned close_reason; /* for the channel's owner, when either returns -EPROTO */
};

/* The first member of a transport's own state, which the channel frees with free(). */
struct transport {
    const struct transport_type *type;
};
