/* Bytes arrive whole, in order, at once, and only where they belong. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "support/harness.h"
#include "support/offloaded.h"

#define ONE_WORKER "threads: {workers: 1}"

StreamTest(relay, carries_every_size_both_ways) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    size_t total = offload_hand_over_bytes();
    for (size_t size = 1; size < 4 * MIB; total += size, size = size * 3 + 1) {
        payload_transfer(link.client, link.server, size, size);
        payload_transfer(link.server, link.client, ~size, size);
    }
    send_text(link.client, "!");
    expect_stat(proxy.daemon, "totals.bytes_in", total + 1);
    expect_stat(proxy.daemon, "listeners.front.bytes_out", total);
    expect_stat(proxy.daemon, "listeners.front.active", 1);
}

DataPathTest(relay, echoes_a_bulk_stream_and_then_its_end) {
    const struct culvertd *daemon = culvertd_start("listeners: {echo: {listen: 0, mode: echo}}");
    const int client = client_connect(culvertd_address(daemon, "echo"));
    struct sender *sender = sender_start(client, 1, 16 * MIB, THEN_HALF_CLOSE);
    payload_expect(client, &(struct payload){.seed = 1}, 16 * MIB);
    expect_eof(client);
    cr_assert_eq(sender_finish(sender), 0);
    expect_stat(daemon, "totals.closed.finished", 1);
}

DataPathTest(relay, splices_a_bulk_stream_unless_told_not_to) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    const bool splice = harness_data_path().splice;
    /* More than once, because other tests may be holding the user's pipe budget. */
    eventually((payload_transfer(link.server, link.client, 1, 4 * MIB),
                (stat_number(proxy.daemon, "io.spliced_bytes") > 0) == splice));
    cr_assert_eq(stat_number(proxy.daemon, "io.splice"), splice);
}

DataPathTest(relay, batches_sockets_that_are_ready_together_unless_told_not_to) {
    const struct proxied proxy = proxied_start(ONE_WORKER, "");
    struct link links[8];
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        expect_relayed(links[i] = proxied_link(&proxy));

    process_freeze(proxy.daemon->process);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        send_text(links[i].client, format("message %zu", i));
    culvertd_signal(proxy.daemon, SIGCONT);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        expect_text(links[i].server, format("message %zu", i));

    const bool in_use = stat_number(proxy.daemon, "io.io_uring"); /* the kernel may refuse it */
    cr_assert(harness_data_path().io_uring || !in_use);
    eventually((stat_number(proxy.daemon, "io.batched_calls") > 0) == in_use);
}

DataPathTest(relay, passes_on_a_greeting_to_a_silent_client) {
    const struct proxied proxy = proxied_start("", "timeouts: {handshake: 1h}");
    const struct link link = proxied_link(&proxy);
    send_text(link.server, "220 ready\r\n");
    expect_text(link.client, "220 ready\r\n");
}

enum {
    URGENT_BYTES = 6,
    BETWEEN_URGENT = 1000003
};

static void *send_with_urgent_bytes(void *socket) {
    const int fd = *(const int *)socket;
    struct payload payload = {.seed = 1};
    for (int i = 0; i < URGENT_BYTES; i++) {
        char urgent;
        payload_try_send(fd, &payload, BETWEEN_URGENT);
        payload_peek(&payload, &urgent, 1);
        payload.offset += send(fd, &urgent, 1, MSG_OOB);
    }
    payload_try_send(fd, &payload, BETWEEN_URGENT);
    shutdown(fd, SHUT_WR);
    return NULL;
}

static void expect_urgent_bytes_in_line(int from, int to) {
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, send_with_urgent_bytes, &from), 0);
    struct payload received = {.seed = 1};
    cr_assert_eq(payload_expect_to_end(to, &received), 0);
    cr_assert_eq(received.offset, URGENT_BYTES * (BETWEEN_URGENT + 1) + BETWEEN_URGENT);
    pthread_join(thread, NULL);
}

DataPathTest(relay, an_urgent_byte_neither_stalls_nor_ends_a_bulk_stream) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    expect_urgent_bytes_in_line(link.client, link.server);
    expect_urgent_bytes_in_line(link.server, link.client);
}

/* The receiver holds its ACK back, so Nagle's algorithm or a cork would hold the second write for
 * 40 ms or more in every try. Load only makes some tries slow. */
static bool tiny_writes_pass_at_once(int from, int to) {
    payload_transfer(from, to, 1, 512 * KIB);
    const double started = now_seconds();
    char byte;
    for (int i = 0; i < 4; i++) {
        setsockopt(to, IPPROTO_TCP, TCP_QUICKACK, &(int){0}, sizeof(int));
        if (try_send(from, "x", 1) < 0 || try_receive(to, &byte, 1) != 1)
            cr_assert_fail("a tiny write was lost");
    }
    return now_seconds() - started < 0.035;
}

DataPathTest(relay, tiny_writes_after_a_burst_wait_for_no_timer) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    eventually(tiny_writes_pass_at_once(link.client, link.server));
    eventually(tiny_writes_pass_at_once(link.server, link.client));
}

StreamTest(relay, an_aborted_download_leaves_nothing_in_the_next) {
    const struct proxied proxy = proxied_start(ONE_WORKER, "");
    const struct link stalled = proxied_link(&proxy);
    payload_send_until_blocked(stalled.server, &(struct payload){.seed = 1});
    abort_connection(stalled.client);
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);

    const struct link next = proxied_link(&proxy);
    payload_transfer(next.server, next.client, 2, 4 * MIB);
    half_close(next.server);
    expect_eof(next.client);
}

/* The new connections take over the descriptor numbers of those that died in the same turn. */
static void replace_connections_in_one_wake_up(const char *threads) {
    const struct proxied proxy = proxied_start(threads, "");
    struct link old[50];
    int clients[ARRAY_SIZE(old)];
    for (size_t i = 0; i < ARRAY_SIZE(old); i++)
        expect_relayed(old[i] = proxied_link(&proxy));

    process_freeze(proxy.daemon->process);
    for (size_t i = 0; i < ARRAY_SIZE(old); i++) {
        send_text(old[i].client, "stale request\n");
        send_text(old[i].server, "stale reply\n");
        abort_connection(old[i].client);
        abort_connection(old[i].server);
        clients[i] = client_connect(proxy.address);
        send_text(clients[i], format("client %zu\n", i));
    }
    culvertd_signal(proxy.daemon, SIGCONT);

    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        const int server = server_accept(&proxy.server);
        send_text(server, receive_line(server));
        close(server);
    }
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        cr_assert_str_eq(receive_to_eof(clients[i]), format("client %zu\n", i));
}

DataPathTest(relay, resets_and_arrivals_in_one_wake_up_do_not_mix) {
    replace_connections_in_one_wake_up("threads: {boss: 0, workers: 1}");
    replace_connections_in_one_wake_up("threads: {boss: 1, workers: 1}");
}

DataPathTest(relay, a_server_that_never_reads_holds_back_only_its_own_clients) {
    const struct proxied proxy = proxied_start(ONE_WORKER, "");
    struct link links[4];
    size_t sent[ARRAY_SIZE(links)];
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        links[i] = proxied_link(&proxy);
        sent[i] = payload_send_until_blocked(links[i].client, &(struct payload){.seed = i});
    }
    expect_quiet(proxy.daemon);
    cr_assert_leq(stat_number(proxy.daemon, "buffers.bytes_held"), (long)(4 * MIB));
    cr_assert_leq(stat_number(proxy.daemon, "buffers.pipes_held"), 4);
    expect_relayed(proxied_link(&proxy));

    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        payload_expect(links[i].server, &(struct payload){.seed = i}, sent[i]);
    /* They are still open, but with nothing unsent they hold nothing. */
    expect_stat(proxy.daemon, "buffers.bytes_held", 0);
    expect_stat(proxy.daemon, "buffers.pipes_held", 0);
}
