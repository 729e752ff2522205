/*
 * A log's output queue. It takes whole lines from any thread without ever blocking it, and writes
 * them from a thread of its own. Lines that do not fit, or that the descriptor refuses, are dropped
 * and counted. A sink lasts as long as the process: its thread may be stuck in a write for ever.
 */
#pragma once

#include <sys/uio.h>

#include "base/clock.h"
#include "base/util.h"

struct sink;

/*
 * Takes over `fd` if it succeeds. An unconnected Unix datagram socket stands for syslog: each line
 * goes to /dev/log as one message. Returns NULL when out of memory or threads.
 */
struct sink *sink_new(int fd, const char *thread_name);

/* `line` ends with a newline. */
void sink_write(struct sink *sink, const char *line, size_t length);

/* Sends what is not yet written to `fd`, which stays the caller's. Returns 0 or -errno. */
int sink_redirect(struct sink *sink, int fd);

/* Waits until everything is written, or until the deadline. */
void sink_flush(struct sink *sink, nanos deadline);

/* What an upgrade carries from one process image's sink to the next. */
struct sink_backlog {
    struct iovec parts[2]; /* the bytes not yet written, oldest first */
    uint64_t dropped;
};

/*
 * Stops writing, within 2 ms whatever the reader does. The parts are valid until sink_resume().
 * Later lines are queued, but are not in this backlog.
 */
struct sink_backlog sink_suspend(struct sink *sink);
void sink_resume(struct sink *sink);

/* Copies the backlog in ahead of the lines that are queued, and adds its count. */
void sink_adopt(struct sink *sink, const struct sink_backlog *backlog);

int sink_fd(const struct sink *sink);
uint64_t sink_dropped(const struct sink *sink);
void sink_count_dropped(struct sink *sink, uint64_t lines);
