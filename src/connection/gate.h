/* Holds the whole process to `max_connections`. Any thread may use it. */
#pragma once

#include <stdatomic.h>

#include "base/util.h"

struct gate {
    _Atomic size_t inside;
    _Atomic size_t limit;
    _Atomic bool has_turned_away;

    /* There may be room again for those who were turned away. Called on any thread. */
    void (*reopened)(struct gate *gate);
};

static inline void gate_leave(struct gate *gate) {
    gate->inside--;
    if (gate->has_turned_away && atomic_exchange(&gate->has_turned_away, false))
        gate->reopened(gate);
}

static inline bool gate_try(struct gate *gate) {
    size_t inside = gate->inside;
    while (inside < gate->limit)
        if (atomic_compare_exchange_weak(&gate->inside, &inside, inside + 1))
            return true;
    return false;
}

/* The second try covers one who left just before the flag went up. */
static inline bool gate_enter(struct gate *gate) {
    if (gate_try(gate))
        return true;
    gate->has_turned_away = true;
    return gate_try(gate);
}
