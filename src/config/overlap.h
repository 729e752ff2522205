/* Finds listening addresses that could not all be bound together, without binding any. */
#pragma once

#include "config/loader.h"

/* The origins say where `control` and `metrics` were set, which the config does not keep. */
void overlap_check(struct loader *loader, struct origin control_origin,
                   struct origin metrics_origin);
