/* Gathers the evidence for a diagnosis, from the workers and the pools. Main loop only. */
#pragma once

#include "control/diagnosis.h"
#include "control/request.h"

struct service;

/* `diagnosis` lasts only for the call, and is NULL if memory ran out. */
typedef void why_done(void *context, const struct diagnosis *diagnosis);

/* Returns 0, and calls `done` later; or -ENOMEM. A filter's strings must last until then. */
int why_ask(struct service *service, const struct filter *filter_or_null, why_done *done,
            void *context);
