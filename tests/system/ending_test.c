/* How streams end: an orderly end stays orderly, and a cut one never looks complete. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "support/harness.h"
#include "support/visits.h"

static void ask_then_answer_late(int asker, int answerer, size_t size, double delay) {
    struct sender *question = sender_start(asker, 1, size, THEN_HALF_CLOSE);
    payload_expect(answerer, &(struct payload){.seed = 1}, size);
    expect_eof(answerer);
    cr_assert_eq(sender_finish(question), 0);

    expect_silence(asker, delay);
    struct sender *answer = sender_start(answerer, 2, MIB, THEN_CLOSE);
    payload_expect(asker, &(struct payload){.seed = 2}, MIB);
    expect_eof(asker);
    cr_assert_eq(sender_finish(answer), 0);
}

StreamTest(ending, a_client_that_half_closes_gets_a_late_reply) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    ask_then_answer_late(link.client, link.server, MIB, 2);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
}

StreamTest(ending, a_server_that_half_closes_gets_a_late_reply) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    ask_then_answer_late(link.server, link.client, MIB, 2);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
}

StreamTest(ending, a_half_close_needs_no_bytes_before_it) {
    const struct proxied proxy = proxied_start("", "");
    const struct link first = proxied_link(&proxy), second = proxied_link(&proxy);
    ask_then_answer_late(first.client, first.server, 0, 0.1);
    ask_then_answer_late(second.server, second.client, 0, 0.1);
    expect_stat(proxy.daemon, "totals.closed.finished", 2);
}

static void half_close_while_connecting(const char *request) {
    const struct server server = server_unresponsive();
    const struct culvertd *daemon = culvertd_start_proxy(server.address, "timeouts: {connect: 1m}");
    const int client = client_connect(culvertd_address(daemon, "front"));
    send_text(client, request);
    half_close(client);
    expect_stat(daemon, "totals.active", 1);
    expect_quiet(daemon);

    server_accept(&server); /* makes room in the backlog for the next SYN */
    const int accepted = server_accept(&server);
    cr_assert_str_eq(receive_to_eof(accepted), request);
    send_text(accepted, "reply");
    close(accepted);
    cr_assert_str_eq(receive_to_eof(client), "reply");
}

DataPathTest(ending, a_half_close_may_come_before_the_server_is_reached) {
    half_close_while_connecting("request");
    half_close_while_connecting("");
}

StreamTest(ending, a_slow_reader_gets_eof_only_after_the_last_byte) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    half_close(link.client); /* so that the daemon is done while its kernel still holds bytes */
    struct sender *sender = sender_start(link.server, 1, 8 * MIB, THEN_CLOSE);
    struct payload received = {.seed = 1};
    while (received.offset < 8 * MIB) {
        pause_seconds(0.005);
        payload_expect(link.client, &received, 64 * KIB);
    }
    expect_eof(link.client);
    cr_assert_eq(sender_finish(sender), 0);
}

static void expect_bytes_then_reset(int aborter, int survivor, size_t size) {
    payload_send(aborter, &(struct payload){.seed = 1}, size);
    wait_until_delivered(aborter);
    abort_connection(aborter);
    pause_seconds(0.1); /* a survivor that reads at once would hide a reset that comes too soon */
    payload_expect(survivor, &(struct payload){.seed = 1}, size);
    expect_reset(survivor);
}

StreamTest(ending, an_abort_is_passed_on_after_the_bytes_before_it) {
    const struct proxied proxy = proxied_start("", "");
    const struct link first = proxied_link(&proxy), second = proxied_link(&proxy);
    expect_relayed(first);
    expect_bytes_then_reset(first.server, first.client, KIB);
    expect_stat(proxy.daemon, "totals.closed.server_reset", 1);
    expect_bytes_then_reset(second.client, second.server, KIB);
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);
}

/* More than the survivor's receive buffer holds, so some is still in the daemon's send queue. */
DataPathTest(ending, an_abort_waits_for_a_survivor_that_is_behind) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    expect_bytes_then_reset(link.server, link.client, 512 * KIB);
}

/* The write towards the dead side consumes its error, and the next read looks like an end. */
StreamTest(ending, a_failed_write_does_not_turn_an_abort_into_eof) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    process_freeze(proxy.daemon->process);
    send_text(link.client, "more");
    send_text(link.server, "last words");
    wait_until_delivered(link.server);
    abort_connection(link.server);
    culvertd_signal(proxy.daemon, SIGCONT);
    expect_text(link.client, "last words");
    expect_reset(link.client);
}

/* Both have happened by the time that the daemon learns that its connect worked. */
DataPathTest(ending, a_server_may_speak_and_abort_as_soon_as_it_accepts) {
    const struct server server = server_unresponsive();
    const struct culvertd *daemon = culvertd_start_proxy(server.address, "timeouts: {connect: 1m}");
    const int client = client_connect(culvertd_address(daemon, "front"));
    eventually(*run_ok("ss -Htn state syn-sent dst %s", server.address));
    process_freeze(daemon->process);
    server_accept(&server);
    const int accepted = server_accept(&server);
    send_text(accepted, "421 too busy");
    wait_until_delivered(accepted);
    abort_connection(accepted);
    culvertd_signal(daemon, SIGCONT);
    expect_text(client, "421 too busy");
    expect_reset(client);
}

RelayTest(ending, an_abort_does_not_wait_for_ever_on_a_survivor_that_never_reads) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    payload_send_until_blocked(link.server, &(struct payload){.seed = 1});
    abort_connection(link.server);
    expect_stat(proxy.daemon, "totals.closed.server_reset", 1);
    cr_assert_eq(payload_expect_to_end(link.client, &(struct payload){.seed = 1}), ECONNRESET);
}

StreamTest(ending, an_uploader_gets_the_refusal_of_a_server_that_stopped_reading) {
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    struct sender *upload = sender_start(link.client, 1, SIZE_MAX, THEN_STAY);
    payload_expect(link.server, &(struct payload){.seed = 1}, 2 * MIB);
    send_text(link.server, "413 too large");
    wait_until_delivered(link.server);
    close(link.server);

    const int error = sender_finish(upload);
    cr_assert(error == -ECONNRESET || error == -EPIPE, "the upload got: %s", strerror(-error));
    expect_text(link.client, "413 too large");
}

static void answer_a_client_that_has_left(const struct proxied *proxy, size_t size) {
    const struct link link = proxied_link(proxy);
    send_text(link.client, "QUIT\r\n");
    close(link.client);
    cr_assert_str_eq(receive_to_eof(link.server), "QUIT\r\n");
    send_text(link.server, format("%*s", (int)size, "221 Bye\r\n"));
}

RelayTest(ending, a_lost_answer_to_quit_is_no_cut_but_a_lost_reply_is) {
    const struct proxied proxy = proxied_start("", "");
    answer_a_client_that_has_left(&proxy, 9);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
    answer_a_client_that_has_left(&proxy, KIB);
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);
}

/* The server closes with the client's last record unread, which resets. */
static void close_after_records(const struct proxied *proxy, const char *header, size_t length) {
    char record[64] = {0};
    memcpy(record, header, 3);
    record[4] = (char)length;
    const struct link link = proxied_link(proxy);
    send_bytes(link.client, record, 5 + length);
    eventually(socket_is_readable(link.server));
    send_bytes(link.server, record, 5 + length);
    close(link.server);
    expect_bytes(link.client, record, 5 + length);
    expect_reset(link.client);
}

SystemTest(ending, a_reset_after_both_sides_tls_alerts_is_passed_on_and_is_no_cut) {
    const struct proxied proxy = proxied_start("", "");
    close_after_records(&proxy, "\x17\3\3", 19);
    close_after_records(&proxy, "\x15\3\3", 26);
    close_after_records(&proxy, "\x15\3\3", 18);
    expect_stat(proxy.daemon, "totals.closed.finished", 3);
    close_after_records(&proxy, "\x17\3\3", 26);
    expect_stat(proxy.daemon, "totals.closed.server_reset", 1);
}

/* In TLS 1.3, two bytes of data make a record of an alert's length. */
SystemTest(ending, a_reset_after_records_that_only_look_like_alerts_is_a_cut) {
    static const char ping[24] = "\x17\3\3\0\x13";
    const struct proxied proxy = proxied_start("", "");
    const struct link asking = proxied_link(&proxy), idle = proxied_link(&proxy);
    send_bytes(asking.client, ping, sizeof ping);
    expect_bytes(asking.server, ping, sizeof ping);
    abort_connection(asking.client);
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);

    send_bytes(idle.client, ping, sizeof ping);
    expect_bytes(idle.server, ping, sizeof ping);
    send_bytes(idle.server, ping, sizeof ping);
    expect_bytes(idle.client, ping, sizeof ping);
    eventually(json_at(control_ok(proxy.daemon, "connections idle=1500ms"), "connections.0"));
    abort_connection(idle.server);
    expect_stat(proxy.daemon, "totals.closed.server_reset", 1);
}

SystemTest(ending, a_last_request_that_a_closed_server_never_got_is_a_cut) {
    static const char alert[24] = "\x17\3\3\0\x13";
    char commit_and_alert[29 + sizeof alert] = "\x17\3\3\0\x18";
    memcpy(commit_and_alert + 29, alert, sizeof alert);
    const struct proxied proxy = proxied_start("", "");
    const struct link link = proxied_link(&proxy);
    send_bytes(link.server, alert, sizeof alert);
    close(link.server);
    expect_bytes(link.client, alert, sizeof alert);
    expect_eof(link.client);
    send_bytes(link.client, commit_and_alert, sizeof commit_and_alert);
    expect_stat(proxy.daemon, "totals.closed.server_reset", 1);
}

static void expect_closed_without_error(int fd) {
    int error = 0;
    cr_assert_eq(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}), 0);
    cr_assert_eq(error, 0, "a reset followed the end: %s", strerror(error));
    close(fd);
}

DataPathTest(ending, orderly_connections_see_no_reset) {
    const struct proxied proxy = proxied_start("", "");
    struct link links[100];
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        links[i] = proxied_link(&proxy);
        const int first = i % 2 ? links[i].client : links[i].server;
        const int second = i % 2 ? links[i].server : links[i].client;
        send_text(first, "question");
        half_close(first);
        cr_assert_str_eq(receive_to_eof(second), "question");
        send_text(second, "answer");
        half_close(second);
        cr_assert_str_eq(receive_to_eof(first), "answer");
    }
    expect_stat(proxy.daemon, "totals.closed.finished", ARRAY_SIZE(links));
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        expect_closed_without_error(links[i].client);
        expect_closed_without_error(links[i].server);
    }
}

/* The daemon starts with SIGPIPE at its default, and splice() cannot ask not to raise it. */
StreamTest(ending, a_client_that_leaves_mid_stream_does_not_kill_the_daemon) {
    const struct proxied proxy = proxied_start("", "");
    for (int round = 0; round < 4; round++) {
        const struct link link = proxied_link(&proxy);
        if (round % 2)
            half_close(link.client); /* the reset then shows as EPIPE */
        struct sender *download = sender_start(link.server, 1, SIZE_MAX, THEN_CLOSE);
        payload_expect(link.client, &(struct payload){.seed = 1}, 2 * MIB);
        close(link.client);
        const int error = sender_finish(download);
        cr_assert(error == -ECONNRESET || error == -EPIPE, "the server got: %s", strerror(-error));
    }
    expect_relayed(proxied_link(&proxy));
}

StreamTest(ending, a_killed_daemon_leaves_resets_not_eof) {
    const struct proxied proxy = proxied_start("", "");
    const struct link idle = proxied_link(&proxy), busy = proxied_link(&proxy);
    expect_relayed(idle);
    payload_send_until_blocked(busy.server, &(struct payload){.seed = 1});
    culvertd_signal(proxy.daemon, SIGKILL);
    cr_assert_eq(culvertd_wait(proxy.daemon), 128 + SIGKILL);
    expect_reset(idle.client);
    expect_reset(idle.server);
    cr_assert_eq(payload_expect_to_end(busy.client, &(struct payload){.seed = 1}), ECONNRESET);
}

/* The server's kernel forgets the closed socket, and answers the next probe with a reset. */
SystemTest(ending, keepalive_does_not_cut_a_finished_stream_whose_reader_has_paused) {
    const struct proxied proxy = proxied_start("", "keepalive: 1s");
    const struct link link = proxied_link(&proxy);
    cr_assert_eq(setsockopt(link.server, IPPROTO_TCP, TCP_LINGER2, &(int){1}, sizeof(int)), 0);
    cr_assert_eq(sender_finish(sender_start(link.server, 1, MIB, THEN_CLOSE)), 0);
    expect_connection(proxy.daemon, link.client, "state", "resetting");
    pause_seconds(6); /* longer than the survivor of a real reset gets */
    payload_expect(link.client, &(struct payload){.seed = 1}, MIB);
    expect_eof(link.client);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
}
