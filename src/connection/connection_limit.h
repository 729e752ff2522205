/* Holds the whole process to `max_connections`. Any thread may use it. */
#pragma once

#include <stdatomic.h>

#include "base/util.h"

struct connection_limit {
    _Atomic size_t open;
    _Atomic size_t max;
    _Atomic bool was_reached;

    /* Whoever stopped accepting may try again. Called on any thread. */
    void (*has_room)(struct connection_limit *limit);
};

static inline void connection_limit_notify(struct connection_limit *limit) {
    if (limit->was_reached && atomic_exchange(&limit->was_reached, false))
        limit->has_room(limit);
}

static inline void connection_limit_release(struct connection_limit *limit) {
    limit->open--;
    connection_limit_notify(limit);
}

/* Whether there is room for one more, which is then counted. */
static inline bool connection_limit_admits(struct connection_limit *limit) {
    /* The second try covers a connection that closed just before the flag was set. */
    for (int attempt = 0; attempt < 2; attempt++) {
        for (size_t open = limit->open; open < limit->max;)
            if (atomic_compare_exchange_weak(&limit->open, &open, open + 1))
                return true;
        if (attempt == 0)
            limit->was_reached = true;
    }
    return false;
}
