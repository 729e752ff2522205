/*
 * The daemon's half of a rehearsal: it tries a new program in a child process before it becomes it.
 * The child (rehearsal_child.h) gets a copy of the state, and none of the sockets. Only this
 * catches a program that dies before main(), as one that lacks a library does.
 */
#pragma once

#include "upgrade/verdict.h"

/* Fill in the first three fields, set `output_fd` to -1, and zero the rest. */
struct rehearsal {
    void (*done)(struct rehearsal *rehearsal, int result);
    struct loop *loop;
    struct buffer *errors; /* gets the cause of a failure, as lines */

    struct state_record output; /* these two last until rehearsal_clear() */
    struct verdict verdict;
    pid_t child;
    int state_fd; /* this and the output hold private keys, and are wiped */
    int output_fd;
    int errors_fd;
    struct timer deadline;
};

/* Takes over `state_fd`. Returns 0, or -errno if it could not start; then `done` is not called. */
int rehearsal_start(struct rehearsal *rehearsal, int program_fd, char *const *argv, int state_fd);

/* Call it when `rehearsal->child` has been reaped. */
void rehearsal_end(struct rehearsal *rehearsal, int status);

/* Kills the child, if it runs. */
void rehearsal_abandon(const struct rehearsal *rehearsal);

void rehearsal_clear(struct rehearsal *rehearsal);
