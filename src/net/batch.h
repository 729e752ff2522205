/*
 * Runs many recv() or send() calls as one system call through io_uring, or one by one where that
 * is off, refused or no gain. Either way all are complete on return: nothing stays in flight.
 * A batch belongs to one thread.
 */
#pragma once

#include <stdatomic.h>

#include "base/util.h"

#define BATCH_MAX 64

enum transfer_kind {
    TRANSFER_RECV,
    TRANSFER_SEND,
};

struct transfer {
    int fd;
    int flags;
    char *data;
    size_t length;
    ssize_t result; /* bytes, or -errno */
    char *room;     /* for the channels' transports, if they have any; see net/transport.h */
};

/* Starts out zeroed, making plain calls. */
struct batch {
    struct io_uring *_Atomic ring; /* others may look whether there is one */
};

/* Call it on the thread that will run the batch. Returns 0 or -errno. */
int batch_open_ring(struct batch *batch);
void batch_close_ring(struct batch *batch);

/* At most BATCH_MAX transfers, and at most one per socket. Returns how many the ring did. */
size_t batch_run(struct batch *batch, enum transfer_kind kind, struct transfer *transfers,
                 size_t count);
