/* For work that is asked for at any time but runs once at a time. Starts out zeroed. */
#pragma once

#include <stdbool.h>

struct rerun {
    unsigned requests; /* since the present run began, with the one that began it */
};

/* Returns whether to start a run. */
static inline bool rerun_request(struct rerun *rerun) {
    return rerun->requests++ == 0;
}

/* Returns whether to start another, which serves every request that came during this one. */
static inline bool rerun_finish(struct rerun *rerun) {
    rerun->requests = rerun->requests > 1;
    return rerun->requests > 0;
}
