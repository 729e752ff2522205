/*
 * The state of one load: its memory, its limits and the errors so far. One thread uses it.
 *
 * Running out of memory is remembered here and reported by loader_finish(), so a step that gets
 * NULL from an allocation only has to return.
 */
#pragma once

#include "config/arena.h"
#include "config/config.h"
#include "config/inputs.h"
#include "config/names.h"

/* The limits that culvert.yaml(5) states. */
#define LIMIT_FILE_BYTES (32 * MIB) /* of all files together */
#define LIMIT_DEPTH 32
#define LIMIT_VALUES 4000000 /* with aliases and defaults written out */
#define LIMIT_ERRORS 1000

/* A long scalar counts as one more value for each this many bytes. */
#define BYTES_PER_VALUE 64

#define ORIGIN_TEXT_MAX 512
#define REASON_MAX 512 /* of why one value was refused */

struct loader {
    struct config *config;    /* what is being built */
    struct arena *store;      /* lives as long as the config */
    struct arena scratch;     /* lives as long as the load */
    struct inputs *inputs;    /* NULL if no file may be read */
    struct names value_files; /* the text of each ${file:}, by its path */
    size_t bytes_left;
    size_t values_left;
    const struct node *pool_defaults; /* the pool keys of `defaults`, if it has any */
    bool reading_defaults;            /* a listener may still supply what they lack */
    bool out_of_memory;
    struct buffer problems; /* of struct problem */
    struct names reported;
};

/* Returns 0 or -ENOMEM. Either way, loader_finish() must follow. */
int loader_init(struct loader *loader, struct inputs *inputs);

/* Frees the loader. Returns the config, or NULL after appending the errors in file order. */
struct config *loader_finish(struct loader *loader, struct buffer *errors);

/*
 * Records an error and returns -EINVAL. The whole message is escaped, so it may quote user input.
 * A value that is read many times, through an alias or as a default, is reported once.
 */
int loader_error(struct loader *loader, const struct origin *origin, const char *format, ...)
    printf_like(3, 4);

/* Counts values against LIMIT_VALUES, and reports going over it. */
int loader_count_values(struct loader *loader, const struct origin *origin, size_t values);

/* Notes that variables gave the secret at `value`, and how a file would say so in YAML. */
void loader_note_reference(struct loader *loader, const void *value, const struct buffer *yaml);

/* What was noted for that value of a loaded config, or NULL. */
const char *config_find_reference(const struct config *config, const void *value);

/* "FILE:LINE:COLUMN" or "the command line". Returns `text`. */
const char *origin_format(const struct origin *origin, char text[static ORIGIN_TEXT_MAX]);
