#include "unit/handler/resets.h"

#include <errno.h>

#include "unit/connection/one_worker.h"

int reset_behind_a_stalled_client(size_t *due) {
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

void expect_reset_after(int client, size_t due) {
    size_t received = 0;
    eventually((stream_receive(client, &received), pass_time(20 * MILLISECOND), !newest()));
    stream_receive(client, &received);
    cr_expect_geq(received, due);
    cr_expect(await_end(client) == ECONNRESET && count(CLOSED_SERVER_RESET) == 1);
}
