/*
 * Falling back from a new image. Until it has restored everything, it has moved no byte, so the old
 * program can take the same state instead. That holds for a crash or a hang as well as for an
 * error.
 */
#pragma once

#include "base/util.h"

/* From here on, a crash or a hang falls back. It does nothing without `old_program_fd`. */
void fallback_arm(char *const *argv, int old_program_fd);
void fallback_disarm(void);

/* Runs the old program, telling it `cause`. Returns only if it was not armed or the exec fails. */
void fallback_now(const char *cause);
