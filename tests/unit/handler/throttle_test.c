#include "unit/connection/one_worker.h"

Test(throttle, bandwidth_is_one_burst_and_then_the_rate_and_the_wait_is_not_idleness) {
    start_listener("mode: echo, limits: {bandwidth: 10KiB/s}, timeouts: {idle: 20ms}");
    stream_send(open_unix_client(), &(size_t){0}, 100 * KIB);
    turn();
    cr_expect_eq(count(COUNT_BYTES_IN), 10 * KIB);
    let_pass(5 * SECOND);
    cr_expect(newest());
    cr_expect(count(COUNT_BYTES_IN) > 59 * KIB && count(COUNT_BYTES_IN) <= 60 * KIB);
}
