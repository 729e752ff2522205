/* Joins listeners to their pools, once all of both have been read. */
#pragma once

#include "config/loader.h"

/* Names the pools that were written in place, and points every target into the config's pools. */
void link_pools(struct loader *loader);
