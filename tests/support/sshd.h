/* The real OpenSSH server. */
#pragma once

#include "support/process.h"

/* Returns once it listens. `key` is both the host's and that of the user "guest", who has no shell.
 */
struct process *sshd_start(const char *address, const char *key);
