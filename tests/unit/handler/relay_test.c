/* How a reset is passed on. */
#include "unit/connection/one_worker.h"
#include "unit/handler/resets.h"

Test(relay, a_reset_is_passed_on_after_the_bytes_before_it) {
    size_t due = 0;
    const int client = reset_behind_a_stalled_client(&due);
    let_pass(4 * SECOND);
    expect_reset_after(client, due);
}

Test(relay, a_reset_waits_only_so_long_for_a_client_that_does_not_read) {
    size_t due = 0;
    reset_behind_a_stalled_client(&due);
    let_pass(4 * SECOND);
    cr_expect(newest());
    let_pass(8 * SECOND);
    cr_expect_eq(count(CLOSED_SERVER_RESET), 1);
    cr_expect(worker->buffers.bytes_held == 0 && worker->buffers.pipes_held == 0);
}
