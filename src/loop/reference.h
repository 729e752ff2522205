/* A reference count for an object that any thread may use, but that one loop must free. */
#pragma once

#include "loop/loop.h"

struct reference {
    _Atomic size_t count;
    struct loop *owner;
    struct task release; /* runs on `owner` after the last reference_put() */
};

static inline void reference_get(struct reference *reference) {
    reference->count++;
}

static inline void reference_put(struct reference *reference) {
    if (--reference->count == 0)
        loop_post(reference->owner, &reference->release);
}
