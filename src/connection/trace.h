/* Where a connection tells `culvertctl trace` what happens to it. control/trace.c listens. */
#pragma once

#include "connection/worker.h"

/* `detail` is the reason for a rejection or a close, the cause of a failure, or else NULL. */
static inline void trace_note(struct connection *connection, enum trace_event event,
                              const char *detail) {
    trace_listener *const listener =
        atomic_load_explicit(&connection->worker->workers->tracer, memory_order_relaxed);
    if (__builtin_expect(listener != NULL, false))
        listener(connection, event, detail);
}
