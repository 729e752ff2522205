/* The real OpenSSH server. */
#pragma once

#include "support/process.h"

/* Returns once it listens. `key` is both the host's and that of the user "guest", who has no shell.
 */
struct process *sshd_start(const char *address, const char *key);

/* A session as "guest" that forwards the address `tunnel` to `target`. Returns once that listens.
 */
struct process *ssh_tunnel_start(const char *address, const char *key, const char *tunnel,
                                 const char *target);
