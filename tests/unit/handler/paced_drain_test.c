#include <string.h>

#include "pool/server.h"
#include "unit/connection/one_worker.h"

static int client, server;

static void client_says(const char *text) {
    const uint64_t before = count(COUNT_BYTES_IN);
    put_text(client, text);
    turn_until(count(COUNT_BYTES_IN) > before);
    expect_text(server, text);
}

static void server_says(const char *text) {
    const uint64_t before = count(COUNT_BYTES_OUT);
    put_text(server, text);
    turn_until(count(COUNT_BYTES_OUT) > before);
    expect_text(client, text);
}

/* Its turn comes while it waits for a reply. */
static void set_up(void) {
    start_listener("to: server");
    client = open_unix_client();
    server = accept_server();
    client_says("request");
    server_set_drained(newest()->server, &(struct selector){0}, true, 100 * SECOND);
    connection_set_drain(newest(), simulated_now);
    let_pass(SECOND);
}

TestSuite(paced_drain, .init = set_up);

Test(paced_drain, the_reply_arrives_and_the_next_request_never_reaches_the_server) {
    server_says("reply");
    put_text(client, "next");
    let_pass(40 * MILLISECOND);
    cr_assert(newest());
    let_pass(20 * MILLISECOND);
    cr_expect_eq(count(CLOSED_DRAINED), 1);
    cr_expect_eq(count(COUNT_BYTES_IN), strlen("request"));
}

Test(paced_drain, a_client_whose_server_keeps_sending_is_held_only_for_a_moment) {
    server_says(".");
    put_text(client, "more");
    for (int i = 0; i < 12; i++) {
        let_pass(20 * MILLISECOND);
        server_says(".");
    }
    cr_assert_eq(count(COUNT_BYTES_IN), strlen("requestmore"));
    expect_text(server, "more");
}
