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
