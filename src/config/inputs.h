/*
 * The files that one load reads. Every read and every match of a pattern goes through here, so that
 * a later change to any of them can be seen, and a draft can stand in for one. All of this blocks.
 */
#pragma once

#include <glob.h>

#include "base/buffer.h"
#include "base/file_stamp.h"

/* Starts out zeroed, but for the first three, which are optional. */
struct inputs {
    const char *replaced; /* this file counts as holding the text of `draft` */
    const char *draft;
    bool only_regular; /* a pipe is an error, and is not waited for or drained */

    struct buffer entries; /* each is a byte for its kind, a path or a pattern, and a NUL */
    struct file_stamp stamp;
    uint64_t digest;    /* see inputs_digest() */
    bool is_incomplete; /* there was a pipe, or a lack of memory or descriptors */
    bool has_read_draft;
};

struct input_entry {
    const char *path;
    bool is_pattern;
};

void inputs_free(struct inputs *inputs);

/* Appends the file's text. Returns 0, -EFBIG past `limit` bytes, -ESPIPE for a pipe, or -errno. */
int inputs_read(struct inputs *inputs, const char *path, size_t limit, struct buffer *text);

/* Lists the matches in name order. Returns as glob() does, and `matches` is for globfree(). */
int inputs_match(struct inputs *inputs, const char *pattern, glob_t *matches);

/* The same for any two loads that read the same texts from the same paths. 0 if it is not known. */
uint64_t inputs_digest(const struct inputs *inputs);

/* Whether another load might read something else. This reads no file. */
bool inputs_may_have_changed(const struct inputs *inputs);

/* Steps to the first input if `input` is zeroed, and otherwise to the next. False after the last.
 */
bool inputs_next(const struct inputs *inputs, struct input_entry *input);
