/*
 * Threads for work that may block, such as name look-ups and file reads. They start as they are
 * needed and last as long as the process, since nothing can interrupt a hung resolver.
 */
#pragma once

#include "loop/loop.h"

struct blocking;

/* From blocking_submit() until `done` runs, the job belongs to the blocking group. */
struct job {
    void (*work)(struct job *job); /* on a blocking thread */
    void (*done)(struct job *job); /* afterwards, on the loop that submitted it */

    TAILQ_ENTRY(job) link;
    struct task completion;
    struct loop *caller;
};

/* Returns NULL when out of memory. */
struct blocking *blocking_new(const char *thread_name, size_t max_threads);

/* Returns 0, or -errno if there is no thread and none can be started. */
int blocking_submit(struct blocking *blocking, struct job *job, struct loop *caller);
