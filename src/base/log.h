/* The daemon's log, on standard error. Any thread may write to it. */
#pragma once

#include "base/clock.h"
#include "base/util.h"

enum log_level {
    LEVEL_ERROR,
    LEVEL_WARNING,
    LEVEL_INFO,
    LEVEL_DEBUG,
};

enum log_format {
    FORMAT_TEXT,
    FORMAT_JSON,
};

/* Indexed by level, and ended by NULL. */
extern const char *const log_level_names[];

/* Until this is called, lines are written directly and may block. Returns 0 or -ENOMEM. */
int log_start(void);

/* NULL before log_start(). */
struct sink *log_sink(void);

void log_set_level(enum log_level level);
enum log_level log_get_level(void);
void log_set_format(enum log_format format);
enum log_format log_get_format(void);

/* Whatever the values hold, the message stays one line of text. */
void log_write(enum log_level level, const char *format, ...) printf_like(2, 3);

/* Logs each line of `lines` as a message of its own, after `prefix`. */
void log_lines(enum log_level level, const char *prefix, const char *lines);

/* Whether `period` has passed since this last returned true for `*next`. */
bool log_is_due(_Atomic nanos *next, nanos period);

#define log_error(...) log_write(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LEVEL_INFO, __VA_ARGS__)

/* For a warning that traffic can trigger at any rate: this call site logs once per period. */
#define log_warning_every(period, ...)                                                             \
    do {                                                                                           \
        static _Atomic nanos next_warning;                                                         \
        if (log_is_due(&next_warning, period))                                                     \
            log_warning(__VA_ARGS__);                                                              \
    } while (0)

#define log_warning_limited(...) log_warning_every(10 * SECOND, __VA_ARGS__)
#define log_warning_once(...) log_warning_every(3650 * DAY, __VA_ARGS__)
