/* Upgrading a daemon, and the binary on disk that it upgrades to. */
#pragma once

#include "support/control.h"

/* Upgrades, which must work, and returns the reply. */
json_t *upgrade(const struct culvertd *daemon);

/* Each replaces the test's one installed binary, as a package manager would, and returns its path.
 * The second installs culvertd with a text in it changed to another of the same length. */
const char *binary_install(const char *source);
const char *binary_install_altered(const char *text, const char *replacement);
