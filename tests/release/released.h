/* The last release, built in the folder that RELEASED_TREE names; `.ci/run release` sees to that.
 * Without the variable, each of these skips the test. */
#pragma once

#include "support/culvertd.h"

const char *released_path(const char *name);

/* Starts the released daemon, and puts the present build where its next upgrade will look. */
printf_like(2, 3) struct culvertd *released_start(struct culvertd_options options, const char *yaml,
                                                  ...);
