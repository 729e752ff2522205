/* culvertd's command line. The flags are kept for the life of the process: reloads apply them. */
#pragma once

#include "config/config.h"
#include "config/inputs.h"

enum flags_action {
    ACTION_RUN,
    ACTION_CHECK,
    ACTION_PRINT_CONFIG,
    ACTION_HELP,
    ACTION_VERSION,
};

struct flags;

/*
 * Uses getopt, so main thread only. `argv` is unchanged, and must outlive the result, which is for
 * free(). Returns NULL after appending to `errors`.
 */
struct flags *flags_parse(int argc, char *const argv[], struct buffer *errors);

enum flags_action flags_action(const struct flags *flags);
void flags_help(struct buffer *out);

/* The main file, or NULL if the flags call for none. */
const char *flags_file(const struct flags *flags);

/*
 * Reads the file and its includes, if the flags call for one, and overrides it with the flags. It
 * may block, and any thread may call it. Returns NULL after appending one line per error to
 * `errors`. Either way, `inputs` gets what was read.
 */
struct config *flags_load_config(const struct flags *flags, struct inputs *inputs,
                                 struct buffer *errors);

/* Only as much of that as it takes to fill `inputs`. */
void flags_read_files(const struct flags *flags, struct inputs *inputs);
