/* Looks at files about once a second, on a thread of its own, since a file server may hang it. */
#pragma once

#include "loop/blocking.h"

/* Fill in the fields up to `end`, and zero the rest. The main loop owns it. */
struct file_poll {
    const char *thread_name;
    struct loop *loop;
    nanos max_interval; /* with thousands of files it slows to this, to keep to 1% of a CPU */

    /* The steps of a round. Only `work` is on the thread, and it is left out if there is none. */
    void (*begin)(struct file_poll *poll);
    void (*work)(struct file_poll *poll);
    void (*end)(struct file_poll *poll);

    struct timer timer;
    struct job job;
    struct blocking *thread; /* made for the first round */
    bool is_enabled;
    bool is_in_round;
    nanos cost; /* the CPU time of the last round */
};

/* Begins a round at once, with more to follow. */
void file_poll_start(struct file_poll *poll);

/* Starts or stops the rounds. One that is under way still ends. */
void file_poll_enable(struct file_poll *poll, bool enabled);
