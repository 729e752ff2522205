/* The last step of a load: what concerns several listeners or pools at once. */
#pragma once

#include "config/loader.h"

/* Names the pools that were written in place, and points every target into the config's pools. */
void link_pools(struct loader *loader);

/* Reports addresses that could not all be bound together. */
void link_addresses(struct loader *loader);
