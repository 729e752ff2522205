/* What the parsers of handshakes have in common. */
#pragma once

enum wire_result {
    WIRE_DONE,
    WIRE_MORE,     /* right so far; call again with more bytes */
    WIRE_INVALID,  /* no further byte could make it right */
    WIRE_TOO_LONG, /* past the parser's limit */
};
