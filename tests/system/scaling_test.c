/* Work that a client or an operator repeats must cost the same each time. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "support/harness.h"
#include "support/openings.h"

/* The daemon's CPU time for the last bytes of a hello in 1-byte records, sent one at a time. */
static double cost_of_slow_hello(const struct culvertd *daemon, const struct server *server,
                                 size_t padding) {
    const size_t slow = 3000;
    const struct bytes hello = client_hello_shaped("a.test", padding, 1);
    const int client = client_connect(culvertd_address(daemon, "front"));
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    const double before = process_cpu_seconds(daemon->process);
    send_bytes(client, hello.data, hello.size - slow);
    for (size_t at = hello.size - slow; at < hello.size; at++) {
        send_bytes(client, hello.data + at, 1);
        pause_seconds(0.0004); /* so that each byte is a read of its own */
    }
    expect_opening(server_accept(server), hello);
    return process_cpu_seconds(daemon->process) - before;
}

SystemTest(scaling, a_byte_of_a_hello_costs_the_same_however_many_came_before) {
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, routes: {a.test: '%s'}, "
                       "timeouts: {handshake: 2m}}}",
                       server.address);
    const double small = cost_of_slow_hello(daemon, &server, 500);
    const double large = cost_of_slow_hello(daemon, &server, 21000);
    cr_assert_lt(large, 2 * small + 0.1, "%.2f s of CPU against %.2f s", large, small);
}

SystemTest(scaling, a_block_or_unblock_lists_only_the_newest_hundred) {
    const int count = 4000;
    const struct culvertd *daemon = culvertd_start("listeners: {echo: {listen: 0, mode: echo}}");
    for (int i = 0; i < count; i++) {
        cleanup_json json_t *reply = control_ok(daemon, "block 10.0.%d.%d", i / 256, i % 256);
        cr_assert_eq(json_array_size(json_at(reply, "blocks")), (size_t)MIN(i + 1, 100));
        cr_assert_str_eq(json_text_at(reply, format("blocks.%d.source", MIN(i, 99))),
                         format("10.0.%d.%d/32", i / 256, i % 256));
        cr_assert_eq(json_number_at(reply, "total"), i + 1);
    }
    cr_assert_eq(json_array_size(json_at(control_ok(daemon, "blocks"), "blocks")), count);
    cr_assert_eq(json_array_size(json_at(control_ok(daemon, "unblock 10.0.0.0"), "blocks")), 100);
    const char *shown = run_ok(CULVERTCTL " -s %s unblock 10.0.0.1", daemon->control_path);
    expect_contains(shown, "there are other blocks");
}
