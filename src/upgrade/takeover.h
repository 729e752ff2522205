/*
 * The new image's half of an upgrade, and the old one's fall-back, which are the same steps: take
 * over with the settings that were in force, using only what was handed over, and let traffic run.
 * A new image then applies the rehearsed file as a reload would.
 */
#pragma once

#include "service/reload.h"
#include "upgrade/handover.h"
#include "upgrade/upgrade.h"
#include "upgrade/verdict.h"

/* Fill in the first three fields. It must last as long as the process. */
struct takeover {
    struct upgrades *upgrades;
    void (*serving)(struct takeover *takeover); /* traffic runs, and clients are accepted */
    void (*done)(struct takeover *takeover);    /* later: the file is applied, or never will be */

    const char *failure; /* of the new program, if this is the old one again */
    struct saved_state state;
    struct verdict verdict;
    struct snapshot *running;
    struct buffer unused; /* descriptors to close once traffic runs */
    struct prepared prepared;
    struct change change;
    struct job warm_up;
    struct reload reload;
    size_t connections;
    nanos pause;
};

/* Until takeover_commit(), no byte has moved, and a crash or a hang runs the old program again. */
int takeover_open(struct takeover *takeover, struct buffer *errors);
int takeover_restore(struct takeover *takeover, struct buffer *errors);

/* Does the same after an error. Returns only if nothing is left to try. */
void takeover_fail(struct takeover *takeover, const char *cause);

/* The rest happens once the main loop runs. */
void takeover_commit(struct takeover *takeover);
