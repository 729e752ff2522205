/*
 * Takes whole lines from any thread without ever blocking it, and writes them from a thread of its
 * own. Lines that do not fit its buffer, or that the descriptor refuses, are dropped and counted.
 * A sink lasts as long as the process: its thread may be stuck in a write for ever.
 */
#pragma once

#include "base/clock.h"
#include "base/util.h"

struct sink;

/* Takes over `fd` if it succeeds. Returns NULL when out of memory or threads. */
struct sink *sink_new(int fd, const char *thread_name);

/* `line` ends with a newline. */
void sink_write(struct sink *sink, const char *line, size_t length);

/* Sends later lines to the file behind `fd`, which stays the caller's. Returns 0 or -errno. */
int sink_redirect(struct sink *sink, int fd);

/* Waits until everything is written, or until the deadline. */
void sink_flush(struct sink *sink, nanos deadline);

int sink_fd(const struct sink *sink);
uint64_t sink_dropped(const struct sink *sink);
void sink_count_dropped(struct sink *sink, uint64_t lines);
