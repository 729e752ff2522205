/* Strings and files that last as long as the test. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

/* Any thread may call these two. */
printf_like(1, 2) char *format(const char *pattern, ...);
printf_like(1, 0) char *format_list(const char *pattern, va_list values);

/* Inside a printf-like function: the text that its last named parameter and `...` make. */
#define format_arguments(pattern)                                                                  \
    ({                                                                                             \
        va_list values;                                                                            \
        va_start(values, pattern);                                                                 \
        char *formatted = format_list(pattern, values);                                            \
        va_end(values);                                                                            \
        formatted;                                                                                 \
    })

/* Zeroed memory; never NULL. */
void *allocate(size_t size);

size_t count_occurrences(const char *text, const char *part);

#define expect_contains(text, part)                                                                \
    do {                                                                                           \
        const char *whole_text = (text), *wanted_part = (part);                                    \
        cr_assert(strstr(whole_text, wanted_part), "no \"%s\" in:\n%s", wanted_part, whole_text);  \
    } while (0)

/* The test's private folder, made on first use, and a path inside it. */
const char *scratch_folder(void);
char *scratch_path(const char *name);
void scratch_remove(void);

/* Replaces the file in one step, so that no reader sees half of it. Returns `path`. */
printf_like(2, 3) const char *file_write(const char *path, const char *pattern, ...);

/* The whole file, or "" if there is none. */
char *file_read(const char *path);
