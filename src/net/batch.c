#include "net/batch.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/log.h"

/* io_uring ignores O_NONBLOCK; only MSG_DONTWAIT makes it give up rather than wait. */
static int transfer_flags(enum transfer_kind kind, const struct transfer *transfer) {
    return transfer->flags | MSG_DONTWAIT | (kind == TRANSFER_SEND ? MSG_NOSIGNAL : 0);
}

#ifdef HAVE_LIBURING
#include <liburing.h>

int batch_open_ring(struct batch *batch) {
    if (batch->ring)
        return 0;
    cleanup_free struct io_uring *ring = malloc(sizeof *ring);
    if (!ring)
        return -ENOMEM;
    const int result = io_uring_queue_init(BATCH_MAX, ring,
                                           IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                               IORING_SETUP_SUBMIT_ALL);
    if (result == 0)
        batch->ring = take_pointer(ring);
    return result;
}

void batch_close_ring(struct batch *batch) {
    cleanup_free struct io_uring *ring = atomic_exchange(&batch->ring, NULL);
    if (ring)
        io_uring_queue_exit(ring);
}

static void prepare(struct io_uring_sqe *entry, enum transfer_kind kind,
                    const struct transfer *transfer) {
    const int flags = transfer_flags(kind, transfer);
    if (kind == TRANSFER_RECV)
        io_uring_prep_recv(entry, transfer->fd, transfer->data, transfer->length, flags);
    else
        io_uring_prep_send(entry, transfer->fd, transfer->data, transfer->length, flags);
}

static void collect(struct io_uring *ring, struct transfer *transfers, size_t count) {
    while (count > 0) {
        struct io_uring_cqe *completion;
        if (io_uring_wait_cqe(ring, &completion) < 0)
            continue;
        transfers[completion->user_data].result = completion->res;
        io_uring_cqe_seen(ring, completion);
        count--;
    }
}

/* Returns how many transfers, from the first, it has done. */
static size_t run_ring(struct batch *batch, enum transfer_kind kind, struct transfer *transfers,
                       size_t count) {
    if (!batch->ring || count < 2)
        return 0;
    for (size_t i = 0; i < count; i++) {
        struct io_uring_sqe *entry = io_uring_get_sqe(batch->ring);
        prepare(entry, kind, &transfers[i]);
        entry->user_data = i;
    }
    const int result = io_uring_submit(batch->ring);
    const size_t done = (size_t)MAX(result, 0);
    collect(batch->ring, transfers, done);
    if (done < count) {
        /* The rest is still in the ring, and would run with the next batch. */
        log_warning_limited("io_uring failed (%s); this worker uses plain system calls",
                            strerror(result < 0 ? -result : ENOMEM));
        batch_close_ring(batch);
    }
    return done;
}

#else

int batch_open_ring(struct batch *batch) {
    (void)batch;
    return -ENOTSUP;
}

void batch_close_ring(struct batch *batch) {
    (void)batch;
}

static size_t run_ring(struct batch *batch, enum transfer_kind kind, struct transfer *transfers,
                       size_t count) {
    (void)batch, (void)kind, (void)transfers, (void)count;
    return 0;
}

#endif

static void run_plain(enum transfer_kind kind, struct transfer *transfer) {
    const int flags = transfer_flags(kind, transfer);
    const ssize_t result = kind == TRANSFER_RECV
                               ? recv(transfer->fd, transfer->data, transfer->length, flags)
                               : send(transfer->fd, transfer->data, transfer->length, flags);
    transfer->result = result < 0 ? -errno : result;
}

size_t batch_run(struct batch *batch, enum transfer_kind kind, struct transfer *transfers,
                 size_t count) {
    const size_t batched = run_ring(batch, kind, transfers, count);
    for (size_t i = batched; i < count; i++)
        run_plain(kind, &transfers[i]);
    return batched;
}
