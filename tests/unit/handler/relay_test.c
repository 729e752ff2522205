/* How a reset is passed on. */
#include <errno.h>

#include "unit/connection/one_worker.h"

/* The server resets while its last bytes are stuck behind a client that does not read. */
static int reset_behind_a_stalled_client(size_t *due) {
    start_listener("to: server");
    const int client = open_tcp_client("127.0.0.1");
    const int server = accept_server();
    while (!newest()->io.channels[CLIENT].output) {
        stream_send(server, due, *due + 64 * KIB);
        turn();
    }
    *due = newest()->io.channels[SERVER].bytes_read;
    close_with_reset(server);
    turn_until(is_in_state("resetting"));
    return client;
}

Test(relay, a_reset_is_passed_on_after_the_bytes_before_it) {
    size_t due = 0, received = 0;
    const int client = reset_behind_a_stalled_client(&due);
    let_pass(4 * SECOND);
    eventually((stream_receive(client, &received), pass_time(20 * MILLISECOND), !newest()));
    stream_receive(client, &received);
    cr_expect_geq(received, due);
    cr_expect(await_end(client) == ECONNRESET && count(CLOSED_SERVER_RESET) == 1);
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
