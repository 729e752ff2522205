/* One health check of one server: connect, PROXY header, TLS, request, reply. Main loop only. */
#pragma once

#include "pool/pool.h"

enum probe_result {
    PROBE_HEALTHY,
    PROBE_FAILED,
    PROBE_NO_VERDICT, /* this host or the server was short of something */
};

typedef void probe_callback(struct server *server, enum probe_result result, const char *cause);

/*
 * Checks by the pool's present settings. `done` runs once, and never from within this call; the
 * probe is no longer the caller's by then. If it still has a connection to close in order, it
 * counts itself in `pools->probe_count` meanwhile. Returns NULL when out of memory.
 */
struct probe *probe_start(struct server *server, probe_callback *done);

/* Ends a probe without a result. */
void probe_cancel(struct probe *probe);
