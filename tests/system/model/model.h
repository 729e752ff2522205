/* Drives one daemon with seeded, random actions on many connections; end.h does the judging.
 * The seed fixes the actions. How they interleave with the daemon's threads is left to chance. */
#pragma once

#include "support/culvertd.h"
#include "system/model/end.h"

#define MODEL_CONNECTIONS 24

struct model {
    struct culvertd *daemon;
    struct server server;
    const char *steady_address; /* its connections are never cut */
    const char *hasty_address;  /* its connections time out, and are killed */
    bool upgrades;

    uint64_t random;
    unsigned bosses, workers;
    int request; /* a control request that is under way, or -1 */
    struct end connections[MODEL_CONNECTIONS][2];
};

struct model *model_start(uint64_t seed, bool upgrades);
void model_run(struct model *model, unsigned steps);

/* Ends every connection, and brings back the threads that the daemon started with. */
void model_settle(struct model *model);
