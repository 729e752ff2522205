/* Drives one daemon with seeded, random actions on many connections; end.h does the judging.
 * The seed fixes the actions. How they interleave with the daemon's threads is left to chance. */
#pragma once

#include "support/rig.h"
#include "system/model/end.h"
#include "system/model/hazards.h"

#define MODEL_CONNECTIONS 24

enum model_upgrades {
    UPGRADES_NONE,
    UPGRADES_PLAIN,
    UPGRADES_WITH_HAZARDS, /* call hazards_prepare() first; these upgrades may be refused */
};

struct model_options {
    enum model_upgrades upgrades;
    const struct rig *rig; /* NULL: on loopback */
    bool offload;          /* needs a rig */
    bool has_tls_clients, has_tls_server;
};

struct model {
    struct model_options options;
    struct culvertd *daemon;
    struct server server;
    const struct test_certificate *certificate; /* of the daemon and the server alike */
    const char *steady_address;                 /* its connections are never cut */
    const char *hasty_address;                  /* its connections time out, and are killed */

    uint64_t random;
    unsigned bosses, workers;
    int request; /* a control request that is under way, or -1 */
    struct end connections[MODEL_CONNECTIONS][2];
};

struct model *model_start(uint64_t seed, struct model_options options);
void model_run(struct model *model, unsigned steps);

/* One upgrade with these hazards, a bit for each, and steps that go on meanwhile. */
void model_upgrade_with(struct model *model, unsigned hazards);

/* Ends every connection, and brings back the threads that the daemon started with. */
void model_settle(struct model *model);
