/* Puts several documents and the `defaults` together into one tree that stands alone. */
#pragma once

#include "config/node.h"

/*
 * The first of the documents in the list gives the settings; the others add listeners and pools.
 * Returns NULL if there is nothing to go on with.
 */
const struct node *assemble(struct loader *loader, const struct node *documents);
