/* The new image's half of an upgrade, in a rehearsal or for real; and the old one's fall-back. */
#pragma once

#include "daemon/daemon.h"

/* Whether this process was started by an upgrade. */
bool resume_is_due(void);

/* `flag_errors` says why `daemon->flags` is NULL, if it is. */
enum exit_status resume(struct daemon *daemon, const char *flag_errors);
