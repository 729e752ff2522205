/* Times and durations, both in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

typedef int64_t nanos;

#define MICROSECOND ((nanos)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX

static inline nanos clock_read(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The monotonic clock. It runs on across an exec, so stamps stay valid through an upgrade. */
static inline nanos clock_now(void) {
    return clock_read(CLOCK_MONOTONIC);
}

/* When a timeout that began at `start` expires. A timeout of 0 is off. */
static inline nanos clock_deadline(nanos start, nanos timeout) {
    return timeout == 0 ? NEVER : start + timeout;
}

static inline double clock_seconds(nanos duration) {
    return (double)duration / (double)SECOND;
}

static inline struct timespec clock_timespec(nanos time) {
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}
