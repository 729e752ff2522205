/*
 * Tries a new program in a child process before the daemon becomes it. The child loads the file and
 * a copy of the state, and has none of the sockets. Only this catches a program that dies before
 * main(), as one that lacks a library does.
 */
#pragma once

#include "base/json.h"
#include "loop/loop.h"

struct rehearsal {
    /* Gets the program's {"version", "config"}, to keep; or NULL and the cause, as lines. */
    void (*done)(struct rehearsal *rehearsal, json_t *verdict, const char *cause);

    struct loop *loop;
    pid_t child;
    int output_fd;
    int errors_fd;
    struct timer deadline;
};

/* Returns 0, or -errno if the program could not be started; then `done` is not called. */
int rehearsal_start(struct rehearsal *rehearsal, int program_fd, char *const *argv, int state_fd);

/* Call it when `rehearsal->child` has been reaped. */
void rehearsal_end(struct rehearsal *rehearsal, int status);

/* Kills the child, if it runs. */
void rehearsal_abandon(const struct rehearsal *rehearsal);
