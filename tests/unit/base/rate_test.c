#include "base/rate.h"

#include <criterion/criterion.h>

static const uint64_t rates[] = {1, 3, 7, 500, 10 * MIB, 100000 * MIB};

Test(rate, a_bucket_holds_one_second_however_long_it_rested) {
    for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
        cr_expect_eq(rate_available(0, rates[i], 3650 * DAY), rates[i]);
        const nanos paid_until = rate_spend(0, rates[i], rates[i], DAY);
        cr_expect_eq(rate_available(paid_until, rates[i], DAY), 0);
        cr_expect_eq(rate_available(paid_until, rates[i], DAY + SECOND / 2), rates[i] / 2);
        cr_expect_eq(rate_available(paid_until, rates[i], DAY + HOUR), rates[i]);
    }
}

Test(rate, an_amount_is_there_when_promised_and_not_much_sooner) {
    for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
        const uint64_t amount = howmany(rates[i], 20);
        const nanos paid_until = rate_spend(0, rates[i], rates[i], DAY);
        const nanos ready = rate_ready_at(paid_until, rates[i], amount);
        cr_expect_geq(rate_available(paid_until, rates[i], ready), amount);
        cr_expect_lt(rate_available(paid_until, rates[i], ready - 2), amount);
    }
}

Test(rate, a_greedy_taker_gets_the_rate_and_one_burst) {
    nanos paid_until = 0;
    uint64_t taken = 0;
    for (nanos now = DAY; now <= DAY + MINUTE; now += MILLISECOND) {
        const uint64_t available = rate_available(paid_until, 333, now);
        paid_until = rate_spend(paid_until, 333, available, now);
        taken += available;
    }
    cr_expect_eq(taken, 333 * 61);
}
