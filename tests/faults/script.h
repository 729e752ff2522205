/*
 * What a test and tests/faulty-culvertd share, in a file that both map.
 *
 * That program is culvertd with its allocations and system calls wrapped at link time. Once armed,
 * it fails the first call that has not failed yet in this way at this place in the code. So a test
 * repeats one action, arming each time, until it passes with no fault: by then each call on its
 * path has failed in turn, in whatever order the threads came to them.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "base/util.h"

/* The environment variable with the file's path. */
#define SCRIPT_VARIABLE "CULVERT_FAULT_SCRIPT"

#define SCRIPT_MAX_DEPTH 32
#define SCRIPT_MAX_FAULTS 65536

enum fault_scope {
    SCOPE_TRAFFIC,   /* bosses and workers */
    SCOPE_CONTROL,   /* every thread but the workers, so no stream is concerned */
    SCOPE_REHEARSAL, /* the same, in an upgrade's child */
    SCOPE_NEW_IMAGE, /* the same, after an upgrade's exec */
};

enum script_state {
    SCRIPT_IDLE,
    SCRIPT_ARMED,
    SCRIPT_FIRING,
    SCRIPT_FIRED,
};

struct script {
    _Atomic enum script_state state;

    /* The test sets these while it is idle. */
    _Atomic pid_t pid;
    _Atomic unsigned round;
    enum fault_scope scope;
    unsigned depth; /* how many callers tell one place from another */

    /* The daemon sets these as it fires. */
    bool is_harmless; /* no connection may be lost by it */
    char description[1024];
    _Atomic uint64_t done[SCRIPT_MAX_FAULTS]; /* a hash set of faults and places */
};
