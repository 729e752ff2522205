/* Upgrades from a release that writes version 1 of the state. README.md has that format. */
#pragma once

#include "upgrade/verdict.h"

/* Writes what follows the version number as records of version 2. */
int version1_convert(struct state_record bytes, struct state_writer *writer, struct buffer *errors);

/* Answers a rehearsal as such a release expects. `converted` is what the above has written. */
int version1_print_verdict(const struct verdict *verdict, const struct state_writer *converted,
                           struct buffer *errors);
