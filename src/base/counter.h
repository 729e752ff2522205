/* A statistic that one thread writes and any thread reads, at the cost of a plain variable. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef _Atomic uint64_t counter;

static inline uint64_t counter_get(const counter *value) {
    return atomic_load_explicit(value, memory_order_relaxed);
}

static inline void counter_set(counter *value, uint64_t to) {
    atomic_store_explicit(value, to, memory_order_relaxed);
}

static inline void counter_add(counter *value, uint64_t amount) {
    counter_set(value, counter_get(value) + amount);
}

static inline void counter_subtract(counter *value, uint64_t amount) {
    counter_set(value, counter_get(value) - amount);
}
