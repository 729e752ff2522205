#include "base/sink.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

#include "base/address.h"
#include "base/thread.h"

/* The limit on unwritten bytes. A buffer has room for a full backlog beside a few newer lines. */
#define SINK_CAPACITY MIB
#define BUFFER_SIZE (SINK_CAPACITY + 64 * KIB)

/* After a batch the thread lets lines gather this long, so a busy log costs few wake-ups. */
#define GATHER_TIME (20 * MILLISECOND)

/* sink_suspend() waits this long for a write in progress, so one to a file is kept short. */
#define SUSPEND_TIMEOUT (2 * MILLISECOND)
#define FILE_WRITE_MAX (64 * KIB)

/* A redirect does not wake a poll() on the old file, so no wait is longer than this. */
#define WAIT_MAX_MS 100

enum output {
    OUTPUT_FILE,
    OUTPUT_STREAM, /* a pipe, a connected socket or a terminal */
    OUTPUT_SYSLOG,
};

struct sink {
    struct thread writer;
    int fd;
    _Atomic uint64_t dropped;
    pthread_mutex_t lock; /* guards all below, and is never held across a write */
    pthread_cond_t wake_writer;
    pthread_cond_t write_done;
    enum output output;
    bool writer_idle;
    bool suspended;
    char *queue; /* one of `buffers`, which new lines are added to */
    size_t queue_length;
    char *batch; /* within the other: what the thread has yet to write */
    size_t batch_length;
    size_t in_flight; /* how much of the batch the write in progress was given */
    char buffers[2][BUFFER_SIZE];
};

static enum output output_of(int fd) {
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return OUTPUT_FILE;
    int type = 0;
    struct address peer;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_DGRAM && getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) < 0
               ? OUTPUT_SYSLOG
               : OUTPUT_STREAM;
}

/* Also true after an error, which the next write reports. */
static bool is_writable(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, timeout_ms) > 0;
}

static int wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, nanos deadline) {
    const struct timespec until = clock_timespec(deadline);
    return -pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}

static uint64_t count_lines(const char *text, size_t length) {
    uint64_t lines = 0;
    for (size_t i = 0; i < length; i++)
        lines += text[i] == '\n';
    return lines;
}

/* The length of the whole lines at the start of `text`. */
static size_t whole_lines(const char *text, size_t length) {
    const char *end = memrchr(text, '\n', length);
    return end ? (size_t)(end - text) + 1 : 0;
}

/* How much one write is given. A pipe takes PIPE_BUF bytes whole, whoever else writes to it. */
static size_t chunk_length(enum output output, const char *text, size_t length) {
    const size_t limit = MIN(length, output == OUTPUT_FILE ? FILE_WRITE_MAX : PIPE_BUF);
    const char *end = output == OUTPUT_SYSLOG ? memchr(text, '\n', limit) : NULL;
    return end ? (size_t)(end - text) + 1 : whole_lines(text, limit) ?: limit;
}

/* Returns the bytes written, or -errno. */
static ssize_t write_chunk(int fd, enum output output, char *text, size_t length) {
    if (output == OUTPUT_SYSLOG) {
        /* Each message names the socket's path, so it finds a syslog daemon that has restarted. */
        struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = _PATH_LOG};
        char header[32];
        snprintf(header, sizeof header, "<%d>culvertd[%d]: ", LOG_DAEMON | LOG_INFO, getpid());
        struct iovec parts[] = {{header, strlen(header)}, {text, length - 1}};
        const struct msghdr message = {
            .msg_name = &address, .msg_namelen = sizeof address, .msg_iov = parts, .msg_iovlen = 2};
        return sendmsg(fd, &message, MSG_DONTWAIT) < 0 ? -errno : (ssize_t)length;
    }

    const ssize_t count = write(fd, text, length);
    if (count <= 0)
        return count < 0 ? -errno : -EIO;
    if (output != OUTPUT_FILE || (size_t)count == length)
        return count;

    /* A full disk cut the write short. Remove the partial line. */
    const ssize_t kept = (ssize_t)whole_lines(text, (size_t)count);
    const off_t end = lseek(fd, 0, SEEK_CUR) - (count - kept);
    if (kept < count && end >= 0 && ftruncate(fd, end) == 0)
        lseek(fd, end, SEEK_SET);
    return kept ?: -ENOSPC;
}

/*
 * Called with the lock held. The thread waits for a slow reader in poll() and not in write(), so
 * that sink_suspend() knows how much was written.
 */
static void write_batch(struct sink *sink) {
    int backoff_ms = 0; /* for syslog: an unconnected socket polls as writable when it is not */
    while (sink->batch_length > 0) {
        pthread_mutex_unlock(&sink->lock);
        if (backoff_ms > 0)
            poll(NULL, 0, backoff_ms);
        const bool writable = is_writable(sink->fd, WAIT_MAX_MS);
        pthread_mutex_lock(&sink->lock);
        if (!writable || sink->suspended)
            return;

        const enum output output = sink->output;
        const size_t length = chunk_length(output, sink->batch, sink->batch_length);
        sink->in_flight = length;
        pthread_mutex_unlock(&sink->lock);
        const ssize_t result = write_chunk(sink->fd, output, sink->batch, length);
        pthread_mutex_lock(&sink->lock);

        size_t done = (size_t)MAX(result, 0);
        if (result < 0 && result != -EAGAIN && result != -EINTR && output == sink->output) {
            sink_count_dropped(sink, count_lines(sink->batch, length));
            done = length;
        }
        backoff_ms = result == -EAGAIN ? MIN(2 * backoff_ms + 1, WAIT_MAX_MS) : 0;
        sink->batch += done;
        sink->batch_length -= done;
        sink->in_flight = 0;
        pthread_cond_broadcast(&sink->write_done);
    }
}

static void run_writer(struct thread *writer) {
    struct sink *sink = container_of(writer, struct sink, writer);
    pthread_mutex_lock(&sink->lock);
    for (;;) {
        sink->writer_idle = true;
        while (sink->suspended || sink->batch_length + sink->queue_length == 0)
            pthread_cond_wait(&sink->wake_writer, &sink->lock);
        sink->writer_idle = false;
        if (sink->batch_length == 0) {
            sink->batch = sink->queue;
            sink->batch_length = sink->queue_length;
            sink->queue = sink->buffers[sink->queue == sink->buffers[0]];
            sink->queue_length = 0;
        }
        write_batch(sink);
        if (sink->batch_length == 0 && sink->queue_length < SINK_CAPACITY / 4)
            wait_until(&sink->wake_writer, &sink->lock, clock_now() + GATHER_TIME);
    }
}

struct sink *sink_new(int fd, const char *thread_name) {
    cleanup_free struct sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return NULL;
    sink->fd = fd;
    sink->output = output_of(fd);
    sink->queue = sink->buffers[0];
    sink->batch = sink->buffers[1];
    pthread_mutex_init(&sink->lock, NULL);
    pthread_cond_init(&sink->wake_writer, NULL);
    pthread_cond_init(&sink->write_done, NULL);
    sink->writer.run = run_writer;
    return thread_start(&sink->writer, thread_name, NULL) == 0 ? take_pointer(sink) : NULL;
}

void sink_write(struct sink *sink, const char *line, size_t length) {
    pthread_mutex_lock(&sink->lock);
    if (sink->batch_length + sink->queue_length + length > SINK_CAPACITY) {
        sink_count_dropped(sink, 1);
    } else {
        memcpy(sink->queue + sink->queue_length, line, length);
        sink->queue_length += length;
    }
    const bool wake = sink->writer_idle || sink->queue_length >= SINK_CAPACITY / 4;
    pthread_mutex_unlock(&sink->lock);
    if (wake)
        pthread_cond_signal(&sink->wake_writer);
}

int sink_redirect(struct sink *sink, int fd) {
    const enum output output = output_of(fd);
    /* Closing a file can block, so the old one's last reference must outlast the lock. */
    const int old = fcntl(sink->fd, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_lock(&sink->lock);
    const int result = dup3(fd, sink->fd, O_CLOEXEC) < 0 ? -errno : 0;
    if (result == 0)
        sink->output = output;
    pthread_mutex_unlock(&sink->lock);
    if (old >= 0)
        close(old);
    return result;
}

void sink_flush(struct sink *sink, nanos deadline) {
    pthread_mutex_lock(&sink->lock);
    while (sink->batch_length + sink->queue_length > 0) {
        pthread_cond_signal(&sink->wake_writer);
        if (wait_until(&sink->write_done, &sink->lock, deadline) < 0)
            break;
    }
    pthread_mutex_unlock(&sink->lock);
}

struct sink_backlog sink_suspend(struct sink *sink) {
    const nanos deadline = clock_now() + SUSPEND_TIMEOUT;
    pthread_mutex_lock(&sink->lock);
    sink->suspended = true;
    while (sink->in_flight > 0 && wait_until(&sink->write_done, &sink->lock, deadline) == 0)
        continue;
    struct sink_backlog backlog = {
        .parts = {{sink->batch + sink->in_flight, sink->batch_length - sink->in_flight},
                  {sink->queue, sink->queue_length}},
        .dropped = sink->dropped,
    };
    /* A write that is merely slow will finish. One that has no room is lost in the exec. */
    if (sink->in_flight > 0 && !is_writable(sink->fd, 0))
        backlog.dropped += count_lines(sink->batch, sink->in_flight);
    pthread_mutex_unlock(&sink->lock);
    return backlog;
}

void sink_resume(struct sink *sink) {
    pthread_mutex_lock(&sink->lock);
    sink->suspended = false;
    pthread_mutex_unlock(&sink->lock);
    pthread_cond_signal(&sink->wake_writer);
}

void sink_adopt(struct sink *sink, const struct sink_backlog *backlog) {
    pthread_mutex_lock(&sink->lock);
    char *at = sink->queue;
    for (size_t i = 0; i < ARRAY_SIZE(backlog->parts); i++) {
        const char *text = backlog->parts[i].iov_base;
        const size_t length = backlog->parts[i].iov_len;
        if (length == 0)
            continue;
        const size_t kept = whole_lines(text, MIN(length, BUFFER_SIZE - sink->queue_length));
        memmove(at + kept, at, (size_t)(sink->queue + sink->queue_length - at));
        at = mempcpy(at, text, kept);
        sink->queue_length += kept;
        sink_count_dropped(sink, count_lines(text + kept, length - kept));
    }
    sink_count_dropped(sink, backlog->dropped);
    pthread_mutex_unlock(&sink->lock);
    pthread_cond_signal(&sink->wake_writer);
}

int sink_fd(const struct sink *sink) {
    return sink->fd;
}

uint64_t sink_dropped(const struct sink *sink) {
    return sink->dropped;
}

void sink_count_dropped(struct sink *sink, uint64_t lines) {
    sink->dropped += lines;
}
