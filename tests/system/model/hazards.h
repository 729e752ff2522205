/* What may be wrong with the machine while the model upgrades its daemon. */
#pragma once

#include "support/culvertd.h"

enum hazard {
    HAZARD_NO_FOLDER,       /* that of a Unix listener is removed */
    HAZARD_SILENT_DNS,      /* no name resolves, and the file may have a new one */
    HAZARD_FEW_DESCRIPTORS, /* its limit is lowered to about what it has open */
    HAZARD_SIGSTOP,
    HAZARD_COUNT,
};

/* Enters private namespaces, so it comes before any socket is made. It needs root. */
void hazards_prepare(void);

/* Listeners for the hazards to act on, as lines under `listeners`. */
const char *hazards_listeners(bool with_new_name);

void hazard_begin(enum hazard hazard, const struct culvertd *daemon, uint64_t dice);
void hazard_end(enum hazard hazard, const struct culvertd *daemon);
