/* What the parsers have in common. */
#pragma once

#include <stdint.h>

enum wire_result {
    WIRE_DONE,
    WIRE_MORE,     /* valid so far; call again with more bytes */
    WIRE_INVALID,  /* no further byte could make it right */
    WIRE_TOO_LONG, /* past the parser's limit */
};

/* A 16-bit number in network byte order, at any alignment. */
static inline uint16_t wire_get_u16(const uint8_t bytes[static 2]) {
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}
