/* A connection in each state is saved and restored, and then carries on. */
#include <errno.h>

#include "support/scratch.h"
#include "unit/connection/one_worker.h"
#include "unit/handler/resets.h"

#define BEHIND_PROXY "accept_proxy: [127.0.0.1], "

/* Each test runs twice: on the inherited epoll set, and on a new one. */
#define TestUpgrade(name)                                                                          \
    static void name(bool keeps_loop);                                                             \
    Test(worker_state, name##_on_the_same_loop, .fini = scratch_remove) {                          \
        name(true);                                                                                \
    }                                                                                              \
    Test(worker_state, name##_on_a_new_loop, .fini = scratch_remove) {                             \
        name(false);                                                                               \
    }                                                                                              \
    static void name(bool keeps_loop)

static void upgrade_in_state(const char *state, bool keeps_loop) {
    turn_until(is_in_state(state));
    const struct connection *old = newest();
    const uint64_t accepted = count(COUNT_ACCEPTED);
    simulated_now += MILLISECOND;
    upgrade_worker(keeps_loop);
    struct connection *copy = newest();
    while (copy && copy->id != old->id)
        copy = LIST_NEXT(copy, link);
    cr_assert(copy && copy != old && copy->stage == old->stage && copy->holders == old->holders);
    cr_expect(copy->started == old->started && copy->connect_time == old->connect_time);
    cr_expect(ip_equal(&copy->client.ip, &old->client.ip) && copy->retries == old->retries);
    cr_expect(!old->setup || copy->setup->behind_proxy == old->setup->behind_proxy);
    cr_expect_eq(connection_bytes_in(copy), connection_bytes_in(old));
    cr_expect_eq(connection_bytes_out(copy), connection_bytes_out(old));
    cr_expect(count(COUNT_ACCEPTED) == accepted && worker->workers->last_id == accepted);
    cr_expect(worker->load == old->worker->load && worker->workers->limit.open == worker->load);
}

static void relay_text(int from, int to, const char *text) {
    put_text(from, text);
    turn_until(poll(&(struct pollfd){.fd = to, .events = POLLIN}, 1, 0) == 1);
    expect_text(to, text);
}

TestUpgrade(half_a_proxy_header_is_completed) {
    start_listener(BEHIND_PROXY "mode: echo");
    const int client = open_unix_client();
    put_text(client, "PROXY TCP4 192.0.");
    upgrade_in_state("proxy_header", keeps_loop);
    put_text(client, "2.1 192.0.2.2 77 2\r\n");
    relay_text(client, client, "hello");
    cr_expect_eq(newest()->client.port, 77);
}

TestUpgrade(a_partial_hello_keeps_its_deadline) {
    start_listener("routes: {a.example: server}, timeouts: {handshake: 3s}");
    put_text(open_unix_client(), "\x16\x03\x01");
    let_pass(2 * SECOND);
    upgrade_in_state("routing", keeps_loop);
    let_pass(SECOND - 2 * MILLISECOND);
    cr_expect(is_in_state("routing"));
    let_pass(MILLISECOND);
    cr_expect_eq(count(CLOSED_HANDSHAKE_TIMEOUT), 1);
}

TestUpgrade(waiting_clients_keep_their_order) {
    start_listener("to: single");
    open_unix_client();
    int server = accept_server();
    for (const char *name = "abc"; *name; name++) {
        pass_time(MILLISECOND);
        put_text(open_unix_client(), (char[]){*name, '\0'});
    }
    upgrade_in_state("waiting", keeps_loop);
    turn();
    for (uint64_t id = 1; id <= 3; id++) {
        struct connection *connection;
        LIST_FOREACH (connection, &worker->connections, link)
            cr_assert_eq(connection->server != NULL, connection->id == id);
        close_with_reset(server);
        turn_until(count(COUNT_BYTES_IN) == id);
        server = accept_next_server();
        turn();
        expect_text(server, (char[]){(char)('a' + id - 1), '\0'});
    }
}

TestUpgrade(a_connect_does_not_go_back_to_a_tried_server) {
    struct address full;
    cr_assert_eq(listen(listen_on_loopback(&full), 0), 0);
    connect_to(&full);
    start_listener(format("to: {servers: ['unix:%s', %u], retries: 1}, timeouts: {connect: 2s}",
                          scratch_path("missing"), address_port(&full)));
    open_unix_client();
    upgrade_in_state("connecting", keeps_loop);
    const struct server *missing = listener->to->servers;
    cr_expect(missing->tried_by == 1 && newest()->server->active == 1);
    let_pass(2 * SECOND);
    cr_expect(count(CLOSED_CONNECT_FAILED) == 1 && missing->connections == 1);
    cr_expect_eq(missing->tried_by, 0);
}

TestUpgrade(an_open_connection_relays_and_keeps_its_places) {
    start_listener("to: server, limits: {per_source: 1, connections: 1}");
    const int client = open_tcp_client("10.0.0.1"), server = accept_server();
    relay_text(client, server, "before");
    upgrade_in_state("open", keeps_loop);
    relay_text(client, server, "ping");
    relay_text(server, client, "pong");
    open_tcp_client("10.0.0.1");
    open_tcp_client("10.0.0.2");
    cr_expect(count(REJECTED_PER_SOURCE) == 1 && count(REJECTED_CONNECTIONS) == 1);
    cr_expect(count(COUNT_BYTES_IN) == 10 && newest()->server->active == 1);
}

static void carry_output(bool keeps_loop, bool is_pipe) {
    start_listener("mode: echo");
    worker->pump.may_splice = is_pipe;
    const int client = open_unix_client();
    size_t sent = 0, received = 0;
    for (; !newest()->io.channels[CLIENT].output; turn())
        stream_send(client, &sent, SIZE_MAX);
    upgrade_in_state("open", keeps_loop);
    cr_assert_eq(output_is_pipe(newest()->io.channels[CLIENT].output), is_pipe);
    turn_until((stream_receive(client, &received), received == sent));
    cr_expect(worker->buffers.bytes_held == 0 && worker->buffers.pipes_held == 0);
}

TestUpgrade(output_in_a_buffer_is_delivered) {
    carry_output(keeps_loop, false);
}

TestUpgrade(output_in_a_pipe_is_delivered) {
    carry_output(keeps_loop, true);
}

TestUpgrade(a_half_closed_connection_finishes) {
    start_listener("to: server");
    const int client = open_tcp_client("127.0.0.1"), server = accept_server();
    shutdown(client, SHUT_WR);
    upgrade_in_state("half_closed", keeps_loop);
    cr_expect(is_in_state("half_closed"));
    relay_text(server, client, "reply");
    close(server);
    turn_until(count(CLOSED_FINISHED) == 1);
    cr_expect_eq(await_end(client), 0);
}

TestUpgrade(a_reset_still_follows_the_bytes_before_it) {
    size_t due = 0;
    const int client = reset_behind_a_stalled_client(&due);
    upgrade_in_state("resetting", keeps_loop);
    expect_reset_after(client, due);
}

TestUpgrade(a_throttled_connection_gets_no_second_burst) {
    start_listener("mode: echo, limits: {bandwidth: 10KiB/s}");
    stream_send(open_unix_client(), &(size_t){0}, 100 * KIB);
    upgrade_in_state("open", keeps_loop);
    let_pass(SECOND);
    cr_expect(count(COUNT_BYTES_IN) > 19 * KIB && count(COUNT_BYTES_IN) < 21 * KIB);
}

TestUpgrade(a_signature_split_by_the_upgrade_is_refused) {
    start_listener(BEHIND_PROXY "mode: echo");
    const int client = open_tcp_client("10.0.0.1");
    relay_text(client, client, "PRO");
    upgrade_in_state("open", keeps_loop);
    put_text(client, "XY TCP4");
    turn_until(!newest() || count(COUNT_BYTES_OUT) > 3);
    cr_assert_eq(count(CLOSED_UNTRUSTED_PROXY_HEADER), 1);
    cr_expect_eq(await_end(client), ECONNRESET);
}
