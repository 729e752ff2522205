/* The commonest set-up: one daemon, whose listener "front" leads to a server that the test plays.
 */
#pragma once

#include "support/culvertd.h"
#include "support/sockets.h"

struct proxied {
    struct culvertd *daemon;
    const char *address;
    struct server server;
};

/* `settings` are top-level lines of the file and `keys` are the listener's, in flow style. Either
 * may be "". */
struct proxied proxied_start(const char *settings, const char *keys);
struct proxied proxied_start_with(const struct culvertd_options *options, const char *settings,
                                  const char *keys);

/* A new connection through it. */
struct link proxied_link(const struct proxied *proxied);
