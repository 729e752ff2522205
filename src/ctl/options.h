/* culvertctl's command line. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"

struct options {
    const char *socket_path; /* NULL to look for one */
    nanos timeout;
    bool has_timeout;
    bool json;
    bool help;
    bool version;
    struct buffer request; /* the other words, on one line; the caller frees it */
};

/* Its own options may stand anywhere. Returns 0, or -EINVAL after appending one line. */
int options_parse(int argc, char *const argv[], struct options *options, struct buffer *errors);
