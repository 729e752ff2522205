/* The harness's own parts, with no daemon: other tests are only as good as these. */
#include "support/harness.h"

SystemTest(support, a_payload_notices_a_lost_changed_or_foreign_byte) {
    char bytes[10000];
    payload_peek(&(struct payload){.seed = 1}, bytes, sizeof bytes);
    cr_assert(payload_matches(&(struct payload){.seed = 1}, bytes, sizeof bytes));
    cr_assert(payload_matches(&(struct payload){.seed = 1, .offset = 77}, bytes + 77, 9000));
    cr_assert_not(payload_matches(&(struct payload){.seed = 1}, bytes + 1, 9000));
    cr_assert_not(payload_matches(&(struct payload){.seed = 2}, bytes, sizeof bytes));
    bytes[9999] ^= 1;
    cr_assert_not(payload_matches(&(struct payload){.seed = 1}, bytes, sizeof bytes));
}

SystemTest(support, a_reserved_port_refuses_until_it_is_served) {
    const char *address = reserve_address();
    expect_refused(address);
    struct background_server *server = echo_server_start(address, "");
    cr_assert_geq(traffic_finish(traffic_start(address, 2, 2)).connections, 4);
    background_server_stop(server);
    expect_refused(address);
}

SystemTest(support, leftover_connections_are_reset) {
    const struct server server = server_listen(LOOPBACK);
    const struct link link = link_open(server.address, &server);
    expect_relayed(link);
    sockets_reset_all();
    expect_reset(link.server);
}

SystemTest(support, a_program_gets_its_options) {
    const struct process_options options = {.environment = STRINGS("WORD=two words"),
                                            .max_descriptors = 50};
    const struct outcome outcome =
        process_wait(process_start_with(&options, "sh -c 'echo $WORD; ulimit -n >&2; exit 3'"));
    cr_assert_eq(outcome.status, 3);
    cr_assert_str_eq(outcome.output, "two words\n");
    cr_assert_str_eq(outcome.errors, "50\n");
}
