/*
 * Reads or writes little-endian numbers and counted bytes. One function that names a record's
 * fields serves both directions, so the two cannot drift apart.
 */
#pragma once

#include "base/buffer.h"

struct codec {
    struct buffer *out; /* NULL when reading */
    const char *in;
    size_t left;
    bool failed; /* the input ran out, or was wrong; from then on everything reads as zero */
};

/* Writes `value` and returns it, or returns what it has read. */
static inline uint64_t codec_number(struct codec *codec, uint64_t value, size_t size) {
    uint8_t bytes[8];
    if (codec->out) {
        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)(value >> 8 * i);
        buffer_append(codec->out, bytes, size);
        return value;
    }
    codec->failed |= codec->left < size;
    if (codec->failed)
        return 0;
    value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)(uint8_t)codec->in[i] << 8 * i;
    codec->in += size;
    codec->left -= size;
    return value;
}

#define codec_field(codec, field, size)                                                            \
    ((field) = (__typeof__(field))codec_number(codec, (uint64_t)(field), size))

/* Writes `*length` bytes of `data` and returns it, or sets `*length` and returns what it has read.
 */
static inline const char *codec_bytes(struct codec *codec, const char *data, size_t *length) {
    codec_field(codec, *length, 4);
    if (codec->out) {
        buffer_append(codec->out, data, *length);
        return data;
    }
    codec->failed |= codec->left < *length;
    if (codec->failed)
        *length = 0;
    data = codec->in;
    codec->in += *length;
    codec->left -= *length;
    return data;
}

static inline void codec_require(struct codec *codec, bool condition) {
    codec->failed |= !condition;
}
