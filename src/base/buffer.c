#include "base/buffer.h"

#include <stdio.h>
#include <string.h>

void buffer_free(struct buffer *buffer) {
    if (!buffer->borrowed)
        free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_clear(struct buffer *buffer) {
    buffer->length = 0;
    buffer->failed = false;
}

/* Makes room for `extra` more bytes and the terminator. */
static int reserve(struct buffer *buffer, size_t extra) {
    const size_t needed = buffer->length + extra + 1;
    if (buffer->failed || needed <= buffer->capacity)
        return buffer->failed ? -ENOMEM : 0;

    const size_t capacity = MAX(needed, 2 * buffer->capacity + 128);
    char *data = buffer->borrowed ? NULL : realloc(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return -ENOMEM;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return 0;
}

void buffer_append(struct buffer *buffer, const void *data, size_t length) {
    if (length == 0 || reserve(buffer, length) < 0)
        return;
    memcpy(buffer->data + buffer->length, data, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void buffer_puts(struct buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list values) {
    if (reserve(buffer, 0) < 0)
        return;
    va_list again;
    va_copy(again, values);
    const size_t room = buffer->capacity - buffer->length;
    const size_t length = (size_t)vsnprintf(buffer->data + buffer->length, room, format, values);
    if (length >= room && reserve(buffer, length) == 0)
        vsnprintf(buffer->data + buffer->length, length + 1, format, again);
    va_end(again);
    if (!buffer->failed)
        buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list values;
    va_start(values, format);
    buffer_vprintf(buffer, format, values);
    va_end(values);
}

int buffer_fail(struct buffer *errors, int error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    if (errors)
        buffer_vprintf(errors, format, values);
    va_end(values);
    return error;
}

int buffer_read(struct buffer *buffer, int fd, size_t limit) {
    while (buffer->length <= limit) {
        if (reserve(buffer, 4 * KIB) < 0)
            return -ENOMEM;
        const size_t room = buffer->capacity - buffer->length - 1;
        const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer->data + buffer->length, room));
        if (count <= 0)
            return count < 0 ? -errno : 0;
        buffer->length += (size_t)count;
        buffer->data[buffer->length] = '\0';
    }
    return -EFBIG;
}

void buffer_close_descriptors(struct buffer *buffer) {
    int *fds = (void *)buffer->data;
    for (size_t i = 0; i < buffer->length / sizeof *fds; i++)
        fd_close(&fds[i]);
    buffer_free(buffer);
}

const char *buffer_text(const struct buffer *buffer) {
    return buffer->length > 0 ? buffer->data : "";
}
