/* The commonest set-up: one daemon, whose listener "front" leads to a server that the test plays.
 */
#pragma once

#include "support/rig.h"

struct proxied {
    struct culvertd *daemon;
    const char *address;
    struct server server;
    const struct rig *rig; /* NULL on loopback */
    bool offload;
};

/* `settings` are top-level lines of the file and `keys` are the listener's, in flow style. Either
 * may be "". In a test's offloaded case, these two make a rig. */
struct proxied proxied_start(const char *settings, const char *keys);
struct proxied proxied_start_with(const struct culvertd_options *options, const char *settings,
                                  const char *keys);

struct proxied proxied_start_in(const struct rig *rig, bool offload,
                                const struct culvertd_options *options, const char *settings,
                                const char *keys);

/* A new connection through it. With `offload`, it has been handed over. */
struct link proxied_link(const struct proxied *proxied);
