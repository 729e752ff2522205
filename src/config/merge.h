/* Merges the main file, the included files and `defaults` into one tree. */
#pragma once

#include "config/node.h"

/*
 * The first of the documents in the list gives the settings; the others add listeners and pools.
 * Returns NULL after a fatal error.
 */
const struct node *merge_documents(struct loader *loader, const struct node *documents);
