#pragma once

#include "config/flags.h"

/*
 * The child's half of a rehearsal. It restores a copy of the state, tries the file against that as
 * a dry run would, and prints its verdict. The process must exit afterwards.
 */
int rehearsal_child_run(const struct flags *flags, struct buffer *errors);
