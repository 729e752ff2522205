/*
 * Tells whether files have changed, without reading them. Comparing what stat() says sees through
 * links and works on any file system, which inotify does not.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* File times advance in ticks, so a second write within this long may leave them as they are. */
#define FILE_TIME_RESOLUTION (20 * MILLISECOND)

/* Starts out zeroed. */
struct file_stamp {
    uint64_t hash;  /* differs once any of the files was changed, replaced, added or removed */
    bool is_recent; /* one of them changed so lately that its next change may not show */
};

/* Call it before reading the file, so that a write in between shows next time. */
void file_stamp_add(struct file_stamp *stamp, const char *path);
