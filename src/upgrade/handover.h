/*
 * How one image of the daemon starts another. These names are part of the state's format: every
 * later release must understand them. The arguments are the ones that the daemon was started with.
 */
#pragma once

#include <limits.h>

#include "base/state.h"
#include "loop/loop.h"

#define STATE_VERSION 2

/* The descriptor of a file that holds the state. */
#define HANDOVER_STATE "CULVERT_STATE_FD"

/* Set for a rehearsal, which prints its verdict and exits 0, or says why not on stderr. */
#define HANDOVER_REHEARSE "CULVERT_REHEARSE"

/* For a new image: the descriptors of the old program, to fall back to, and of its own. */
#define HANDOVER_OLD_PROGRAM "CULVERT_OLD_PROGRAM_FD"
#define HANDOVER_NEW_PROGRAM "CULVERT_NEW_PROGRAM_FD"

/* Empty for a new image. To fall back, it puts the cause there and runs the old program. */
#define HANDOVER_FAILURE "CULVERT_UPGRADE_FAILURE"

/* What the old image says of the upgrade itself. */
struct handover {
    char old_version[64];
    char program[PATH_MAX]; /* where later upgrades look */
    nanos paused_at;
    bool reload_due; /* these two were asked for by signals meanwhile */
    bool upgrade_due;
    struct loop_descriptors main_loop; /* a fresh one */
    int signal_fd;
    int access_log_fd; /* for a destination that the new file names */
};

#define HANDOVER_EMPTY                                                                             \
    { .main_loop = {-1, -1}, .signal_fd = -1, .access_log_fd = -1 }

extern const struct state_field handover_fields[];

/* A state as a new image finds it, in the present version whichever it was written in. */
struct saved_state {
    struct state_record mapping;
    uint32_t version;
    struct state_writer converted;
    struct state_reader reader;
    struct handover handover;
};

/* The descriptor that one of the variables above names, or -1. */
int handover_descriptor(const char *variable);

/* The environment without those variables, plus `extra`. Free only the array. NULL: no memory. */
char **handover_environment(char *const *extra, size_t extra_count);

/* An empty file in memory. Returns the descriptor or -errno. */
int handover_new_file(void);

/* All of such a file. An empty one is mapped as nothing. */
int handover_map(int fd, struct state_record *contents);
void handover_unmap(struct state_record *contents);

/* Overwrites such a file, as a state holds keys. It leaves any file that has a name alone. */
void handover_wipe(int fd);

/* Starts a state in a new file, which the caller closes. Finishing it flushes the writer. */
int handover_begin_state(struct state_writer *writer);
int handover_end_state(struct state_writer *writer, const struct handover *handover);

/* `bytes` must outlast the state; saved_state_open() maps those of HANDOVER_STATE. */
int saved_state_read(struct saved_state *state, struct state_record bytes, struct buffer *errors);
int saved_state_open(struct saved_state *state, struct buffer *errors);
void saved_state_close(struct saved_state *state);

/* Sets close-on-exec on every descriptor but the standard ones. */
void handover_seal_descriptors(void);
