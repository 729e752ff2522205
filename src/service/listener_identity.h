#pragma once

#include "service/snapshot.h"

/*
 * Gives each of the snapshot's listeners its stats. One keeps its counters if it keeps its name or,
 * failing that, one of its sockets.
 */
int listeners_match(struct snapshot *snapshot, struct listeners *listeners);
