#include "base/record.h"

#include <string.h>

#include "base/json.h"

static void put_digits(struct buffer *out, uint64_t number, size_t min_digits) {
    char digits[20];
    size_t count = 0;
    do {
        digits[sizeof digits - ++count] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0 || count < min_digits);
    buffer_append(out, digits + sizeof digits - count, count);
}

static void put_key(struct record *record, const char *key) {
    const bool json = record->format == FORMAT_JSON;
    if (record->has_fields)
        buffer_puts(record->out, json ? ",\"" : " ");
    else if (json)
        buffer_puts(record->out, "\"");
    buffer_puts(record->out, key);
    buffer_puts(record->out, json ? "\":" : "=");
    record->has_fields = true;
}

enum quoting {
    BARE,
    QUOTED,
    ESCAPED,
};

static enum quoting quoting_of(const char *text) {
    enum quoting quoting = text[0] == '\0' || (text[0] == '-' && !text[1]) ? QUOTED : BARE;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            return ESCAPED;
        if (*at == ' ' || *at == '=')
            quoting = QUOTED;
    }
    return quoting;
}

struct record record_begin(struct buffer *out, enum log_format format) {
    if (format == FORMAT_JSON)
        buffer_puts(out, "{");
    return (struct record){.out = out, .format = format};
}

void record_end(struct record *record) {
    if (record->format == FORMAT_JSON)
        buffer_puts(record->out, "}");
}

void record_text(struct record *record, const char *key, const char *text) {
    const enum quoting quoting = text ? quoting_of(text) : BARE;
    put_key(record, key);
    if (!text) {
        buffer_puts(record->out, record->format == FORMAT_JSON ? "null" : "-");
    } else if (quoting == ESCAPED) {
        cleanup_json json_t *string = json_text(text);
        json_write(record->out, string);
    } else if (record->format == FORMAT_TEXT && quoting == BARE) {
        buffer_puts(record->out, text);
    } else {
        buffer_puts(record->out, "\"");
        buffer_puts(record->out, text);
        buffer_puts(record->out, "\"");
    }
}

void record_number(struct record *record, const char *key, uint64_t number) {
    put_key(record, key);
    put_digits(record->out, number, 1);
}

void record_flag(struct record *record, const char *key, bool flag) {
    put_key(record, key);
    buffer_puts(record->out, flag ? "true" : "false");
}

void record_seconds(struct record *record, const char *key, nanos duration) {
    if (duration < 0) {
        record_text(record, key, NULL);
        return;
    }
    record_number(record, key, (uint64_t)(duration / SECOND));
    buffer_puts(record->out, ".");
    put_digits(record->out, (uint64_t)(duration % SECOND / MICROSECOND), 6);
}

const char *timestamp_format(char text[static TIMESTAMP_MAX]) {
    /* gmtime_r() takes a process-wide lock, so each thread calls it once a second at most. */
    static _Thread_local struct {
        time_t second;
        char text[TIMESTAMP_MAX];
    } cached;

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (now.tv_sec != cached.second) {
        struct tm parts;
        strftime(cached.text, sizeof cached.text, "%FT%T.", gmtime_r(&now.tv_sec, &parts));
        cached.second = now.tv_sec;
    }
    struct buffer out = {.data = text, .capacity = TIMESTAMP_MAX, .borrowed = true};
    buffer_puts(&out, cached.text);
    put_digits(&out, (uint64_t)(now.tv_nsec / MILLISECOND), 3);
    buffer_puts(&out, "Z");
    return text;
}
