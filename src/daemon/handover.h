/*
 * How one image of the daemon starts another. These names are part of the state's format: every
 * later release must understand them. The arguments are the ones that the daemon was started with.
 */
#pragma once

#include "base/buffer.h"

/* The descriptor of a file that holds the state. */
#define HANDOVER_STATE "CULVERT_STATE_FD"

/* Set for a rehearsal, which prints {"version", "config"} and exits 0, or says why not on stderr.
 */
#define HANDOVER_REHEARSE "CULVERT_REHEARSE"

/* For a new image: the descriptors of the old program, to fall back to, and of its own. */
#define HANDOVER_OLD_PROGRAM "CULVERT_OLD_PROGRAM_FD"
#define HANDOVER_NEW_PROGRAM "CULVERT_NEW_PROGRAM_FD"

/* Empty for a new image. To fall back, it puts the cause there and runs the old program. */
#define HANDOVER_FAILURE "CULVERT_UPGRADE_FAILURE"

/* The environment without the variables above, plus `extra`. Free only the array. NULL: no memory.
 */
char **handover_environment(char *const *extra, size_t extra_count);

/* A file in memory that holds `contents`. Returns the descriptor or -errno. */
int handover_file(const struct buffer *contents);

/* Appends all of such a file. Returns 0 or -errno. */
int handover_read(int fd, struct buffer *contents, size_t limit);

/* Undoes the clearing of close-on-exec, for every descriptor but the standard ones. */
void handover_seal_descriptors(void);
