/* Wraps a handshake message in TLS records, for the unit tests and the fuzzer. */
#pragma once

#include "base/buffer.h"

#define RECORD_HEAD 5
#define RECORD_MAX 16384

/* Appends the message as records of `size` bytes each; the last may be shorter. */
static inline void records_append(struct buffer *out, const void *message, size_t length,
                                  size_t size) {
    for (size_t at = 0; at < length; at += size) {
        const size_t part = MIN(size, length - at);
        const uint8_t head[RECORD_HEAD] = {22, 3, 1, (uint8_t)(part >> 8), (uint8_t)part};
        buffer_append(out, head, sizeof head);
        buffer_append(out, (const uint8_t *)message + at, part);
    }
}
