/*
 * A token bucket that holds one second's worth, kept as a single time: the moment until which
 * what was spent is paid for. Zero is a full bucket.
 */
#pragma once

#include "base/clock.h"
#include "base/util.h"

static inline nanos rate_cost(uint64_t per_second, uint64_t amount) {
    return (nanos)((unsigned __int128)amount * SECOND / per_second);
}

static inline uint64_t rate_available(nanos paid_until, uint64_t per_second, nanos now) {
    const nanos credit = now + SECOND - MAX(paid_until, now);
    return credit <= 0 ? 0 : (uint64_t)((unsigned __int128)credit * per_second / SECOND);
}

/* Returns the new `paid_until`. */
static inline nanos rate_spend(nanos paid_until, uint64_t per_second, uint64_t amount, nanos now) {
    return MAX(paid_until, now) + rate_cost(per_second, amount);
}

/* When `amount` will be available. */
static inline nanos rate_ready_at(nanos paid_until, uint64_t per_second, uint64_t amount) {
    return paid_until - SECOND + rate_cost(per_second, amount) + 1;
}
