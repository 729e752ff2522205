/* A local file that is read again only when it may have changed. */
#pragma once

#include "base/buffer.h"
#include "base/file_stamp.h"

/* Starts out zeroed. */
struct cached_file {
    struct buffer text; /* empty if there is no such file */
    unsigned version;   /* 0 until it has been read; goes up whenever the text changes */
    struct file_stamp seen;
};

/* After an error, the text stays as it was. */
int cached_file_refresh(struct cached_file *file, const char *path);
