#include "base/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#define SINK_CAPACITY MIB

/* After a write the thread lets lines gather this long, so a busy log costs few wake-ups. */
#define GATHER_TIME (20 * MILLISECOND)

struct sink {
    int fd;
    _Atomic uint64_t dropped;
    pthread_mutex_t lock;
    pthread_cond_t wake_writer;
    pthread_cond_t drained;
    bool writer_idle;
    bool writing;
    size_t length;
    char *filling; /* one of `halves`; the thread writes from the other */
    char halves[2][SINK_CAPACITY];
};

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

/* Takes back the start of a line that a full disk cut short. */
static void retract(int fd, size_t length) {
    const off_t start = lseek(fd, 0, SEEK_CUR) - (off_t)length;
    if (length > 0 && start >= 0 && ftruncate(fd, start) == 0)
        lseek(fd, start, SEEK_SET);
}

static void write_lines(struct sink *sink, const char *text, size_t length) {
    struct stat status;
    const bool is_file = fstat(sink->fd, &status) == 0 && S_ISREG(status.st_mode);
    size_t done = 0;
    while (done < length) {
        /* A pipe takes PIPE_BUF bytes whole or not at all, whoever else writes to it. */
        const size_t atomic = is_file ? 0 : whole_lines(text + done, MIN(length - done, PIPE_BUF));
        const ssize_t count = write(sink->fd, text + done, atomic > 0 ? atomic : length - done);
        if (count > 0)
            done += (size_t)count;
        else if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = sink->fd, .events = POLLOUT}, 1, -1);
        else if (count == 0 || errno != EINTR)
            break;
    }
    if (done < length && is_file)
        retract(sink->fd, done - whole_lines(text, done));
    sink_count_dropped(sink, count_lines(text + done, length - done));
}

static int wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, nanos deadline) {
    const struct timespec until = clock_timespec(deadline);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}

/* Called with the lock held, which it lets go of meanwhile. */
static void write_filled_half(struct sink *sink) {
    const char *text = sink->filling;
    const size_t length = sink->length;
    sink->filling = sink->halves[text == sink->halves[0]];
    sink->length = 0;
    sink->writing = true;
    pthread_mutex_unlock(&sink->lock);
    write_lines(sink, text, length);
    pthread_mutex_lock(&sink->lock);
    sink->writing = false;
    pthread_cond_broadcast(&sink->drained);
}

static void *run_writer(void *argument) {
    struct sink *sink = argument;
    pthread_mutex_lock(&sink->lock);
    for (;;) {
        sink->writer_idle = true;
        while (sink->length == 0)
            pthread_cond_wait(&sink->wake_writer, &sink->lock);
        sink->writer_idle = false;
        write_filled_half(sink);
        if (sink->length < SINK_CAPACITY / 4)
            wait_until(&sink->wake_writer, &sink->lock, clock_now() + GATHER_TIME);
    }
    return NULL;
}

struct sink *sink_new(int fd, const char *thread_name) {
    cleanup_free struct sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return NULL;
    sink->fd = fd;
    sink->filling = sink->halves[0];
    pthread_mutex_init(&sink->lock, NULL);
    pthread_cond_init(&sink->wake_writer, NULL);
    pthread_cond_init(&sink->drained, NULL);

    pthread_t thread;
    if (pthread_create(&thread, NULL, run_writer, sink) != 0)
        return NULL;
    pthread_setname_np(thread, thread_name);
    pthread_detach(thread);
    return take_pointer(sink);
}

void sink_write(struct sink *sink, const char *line, size_t length) {
    pthread_mutex_lock(&sink->lock);
    if (length > SINK_CAPACITY - sink->length) {
        sink_count_dropped(sink, 1);
    } else {
        memcpy(sink->filling + sink->length, line, length);
        sink->length += length;
    }
    const bool wake = sink->writer_idle || sink->length >= SINK_CAPACITY / 4;
    pthread_mutex_unlock(&sink->lock);
    if (wake)
        pthread_cond_signal(&sink->wake_writer);
}

int sink_redirect(struct sink *sink, int fd) {
    return dup3(fd, sink->fd, O_CLOEXEC) < 0 ? -errno : 0;
}

void sink_flush(struct sink *sink, nanos deadline) {
    pthread_mutex_lock(&sink->lock);
    while (sink->length > 0 || sink->writing) {
        pthread_cond_signal(&sink->wake_writer);
        if (wait_until(&sink->drained, &sink->lock, deadline) == ETIMEDOUT)
            break;
    }
    pthread_mutex_unlock(&sink->lock);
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
