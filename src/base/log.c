#include "base/log.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>

#include "base/record.h"
#include "base/sink.h"
#include "base/text.h"

/* Short enough that a line stays under PIPE_BUF even if every byte needs an escape. */
#define MESSAGE_MAX 768

const char *const log_level_names[] = {"error", "warning", "info", "debug", NULL};
static const int journal_priorities[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};

static _Atomic enum log_level current_level = LEVEL_INFO;
static _Atomic enum log_format current_format = FORMAT_TEXT;
static struct sink *sink;
static bool to_journal;

/* JOURNAL_STREAM is inherited, so it counts only if it names our own standard error. */
__attribute__((constructor)) static void detect_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return;
    char own[48];
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    to_journal = strcmp(stream, own) == 0;
}

int log_start(void) {
    sink = sink_new(STDERR_FILENO, "log");
    return sink ? 0 : -ENOMEM;
}

struct sink *log_sink(void) {
    return sink;
}

void log_set_level(enum log_level level) {
    current_level = level;
}

enum log_level log_get_level(void) {
    return current_level;
}

void log_set_format(enum log_format format) {
    current_format = format;
}

enum log_format log_get_format(void) {
    return current_format;
}

void log_write(enum log_level level, const char *format, ...) {
    if (level > current_level)
        return;
    char message[MESSAGE_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);

    char storage[PIPE_BUF];
    struct buffer line = BUFFER_OVER(storage);
    char time[TIMESTAMP_MAX];
    if (to_journal)
        buffer_printf(&line, "<%d>", journal_priorities[level]);
    if (current_format == FORMAT_JSON) {
        struct record record = record_begin(&line, FORMAT_JSON);
        record_text(&record, "time", timestamp_format(time));
        record_text(&record, "level", log_level_names[level]);
        record_text(&record, "message", message);
        record_end(&record);
    } else {
        if (!to_journal)
            buffer_printf(&line, "%s %s ", timestamp_format(time), log_level_names[level]);
        text_escape(&line, message, strlen(message));
    }
    buffer_puts(&line, "\n");

    if (!sink)
        fputs(buffer_text(&line), stderr);
    else if (line.failed)
        sink_count_dropped(sink, 1);
    else
        sink_write(sink, line.data, line.length);
}

void log_lines(enum log_level level, const char *prefix, const char *lines) {
    while (*lines) {
        const size_t length = strcspn(lines, "\n");
        log_write(level, "%s%.*s", prefix, (int)length, lines);
        lines += length + (lines[length] == '\n');
    }
}

bool log_is_due(_Atomic nanos *next, nanos period) {
    const nanos now = clock_now();
    nanos due = *next;
    return now >= due && atomic_compare_exchange_strong(next, &due, now + period);
}
