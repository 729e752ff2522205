/* Streams over TLS: their bytes, their counts and their endings. */
#include "support/harness.h"
#include "support/tls_proxied.h"

static struct tls_stream *stream_of(struct tls_link link, bool is_client) {
    return is_client ? link.client : link.server;
}

static void transfer(struct tls_stream *from, struct tls_stream *to, size_t size) {
    struct payload sent = {.seed = size}, received = sent;
    while (sent.offset < size) {
        const size_t piece = MIN(size - sent.offset, 100 * KIB + 1);
        tls_stream_seal(from, &sent, piece);
        tls_stream_flush_all(from);
        tls_stream_expect(to, &received, piece);
    }
}

SystemTest(tls_relay, every_suite_carries_streams_and_only_their_bytes_count) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_BOTH);
    for (enum tls_suite suite = 0; suite < TLS_SUITES; suite++) {
        const struct tls_link link = tls_proxied_link(&proxy, suite);
        transfer(link.client, link.server, 300001);
        transfer(link.server, link.client, 500002);
        for (int is_client = 1; is_client >= 0; is_client--) {
            tls_stream_seal_close_notify(stream_of(link, is_client));
            tls_send_queued(stream_of(link, is_client), 0);
            tls_expect_ending(stream_of(link, !is_client), ENDS_WITH_CLOSE_NOTIFY);
        }
        json_t *line = tls_proxied_logged(suite + 1);
        cr_assert_str_eq(json_text_at(line, "reason"), "finished");
        cr_assert_eq(json_number_at(line, "bytes_in"), 300001);
        cr_assert_eq(json_number_at(line, "bytes_out"), 500002);
        cr_assert_str_eq(json_text_at(line, "tls_version"), suite % 2 ? "TLSv1.2" : "TLSv1.3");
        cr_assert_str_eq(json_text_at(line, "server_tls_version"),
                         json_text_at(line, "tls_version"));
    }
    expect_stat(proxy.daemon, "totals.bytes_in", TLS_SUITES * 300001);
    expect_stat(proxy.daemon, "totals.bytes_out", TLS_SUITES * 500002);
}

SystemTest(tls_relay, close_notify_is_a_half_close_and_waits_behind_a_full_socket) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN);
    const struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
    tls_seal_text(link.client, "ask");
    tls_stream_seal_close_notify(link.client);
    tls_send_queued(link.client, 0);
    cr_assert_str_eq(receive_to_eof(link.sockets.server), "ask");

    struct payload sent = {.seed = 1}, received = sent;
    const size_t size = payload_send_until_blocked(link.sockets.server, &sent);
    half_close(link.sockets.server);
    tls_stream_expect(link.client, &received, size);
    tls_expect_ending(link.client, ENDS_WITH_CLOSE_NOTIFY);
    expect_eof(link.sockets.client);
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
    expect_stat(proxy.daemon, "totals.bytes_out", size);
}

SystemTest(tls_relay, a_bare_fin_is_passed_on_but_never_as_close_notify) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_BOTH);
    for (int is_client = 0; is_client <= 1; is_client++) {
        const struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
        tls_send_text(stream_of(link, is_client), "whole");
        half_close(stream_of(link, is_client)->fd);
        tls_expect_text(stream_of(link, !is_client), "whole");
        tls_expect_ending(stream_of(link, !is_client), ENDS_WITH_BARE_FIN);
        transfer(stream_of(link, !is_client), stream_of(link, is_client), 10);
    }
}

SystemTest(tls_relay, a_fin_inside_a_record_is_a_cut_after_the_whole_records) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_BOTH);
    for (int is_client = 0; is_client <= 1; is_client++) {
        const struct tls_link link = tls_proxied_link(&proxy, TLS12_AES128);
        tls_seal_text(stream_of(link, is_client), "whole");
        tls_seal_text(stream_of(link, is_client), "partial");
        tls_send_queued(stream_of(link, is_client), 1);
        half_close(stream_of(link, is_client)->fd);
        tls_expect_text(stream_of(link, !is_client), "whole");
        tls_expect_ending(stream_of(link, !is_client), ENDS_WITH_RESET);
    }
    expect_stat(proxy.daemon, "totals.closed.client_reset", 1);
    expect_stat(proxy.daemon, "totals.closed.server_reset", 1);
}

SystemTest(tls_relay, a_paced_drain_waits_for_the_rest_of_a_record_and_ends_as_a_cut) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_BOTH);
    /* The newest connection has the first turn, and many make the turns come soon. */
    struct tls_link idle;
    for (size_t i = 0; i < 50; i++)
        idle = tls_proxied_link(&proxy, TLS13_AES128);
    const struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
    tls_send_text(link.client, "ask");
    tls_expect_text(link.server, "ask");
    tls_seal_text(link.server, "first");
    tls_seal_text(link.server, "last");
    tls_send_queued(link.server, 1);
    tls_expect_text(link.client, "first");
    control_ok(proxy.daemon, "drain %s --over 60s", proxy.server.address);
    tls_expect_ending(idle.client, ENDS_WITH_RESET);
    tls_send_queued(link.server, 0);
    tls_expect_text(link.client, "last");
    tls_expect_ending(link.client, ENDS_WITH_RESET);
    eventually(stat_number(proxy.daemon, "totals.closed.drained") >= 2);
}

SystemTest(tls_relay, a_reset_or_a_kill_brings_no_close_notify) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN);
    struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
    send_text(link.sockets.server, "last words");
    wait_until_delivered(link.sockets.server);
    abort_connection(link.sockets.server);
    tls_expect_text(link.client, "last words");
    tls_expect_ending(link.client, ENDS_WITH_RESET);

    link = tls_proxied_link(&proxy, TLS13_AES128);
    control_ok(proxy.daemon, "kill listener=front");
    tls_expect_ending(link.client, ENDS_WITH_RESET);
}

SystemTest(tls_relay, a_bad_record_gets_an_alert_and_the_server_a_reset_after_the_good_ones) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN);
    const struct tls_link link = tls_proxied_link(&proxy, TLS12_AES128);
    tls_seal_text(link.client, "good");
    tls_seal_text(link.client, "bad");
    process_freeze(proxy.daemon->process); /* so that one read has both */
    tls_send_queued(link.client, 8);
    send_text(link.sockets.client, "12345678");
    culvertd_signal(proxy.daemon, SIGCONT);
    expect_text(link.sockets.server, "good");
    expect_reset(link.sockets.server);
    expect_text(link.sockets.client, "\x15\x03\x03");
    json_t *line = tls_proxied_logged(1);
    cr_assert_str_eq(json_text_at(line, "reason"), "tls_error");
    cr_assert_str_eq(json_text_at(line, "tls_error"), "bad record mac");
}

/* Its unread ticket turns the close into a reset. */
SystemTest(tls_relay, a_client_that_says_all_and_closes_at_once_has_finished) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN);
    const struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
    eventually(socket_is_readable(link.sockets.client));
    process_freeze(proxy.daemon->process);
    tls_seal_text(link.client, "message");
    tls_stream_seal_close_notify(link.client);
    tls_send_queued(link.client, 0);
    wait_until_delivered(link.sockets.client);
    close(link.sockets.client);
    culvertd_signal(proxy.daemon, SIGCONT);
    cr_assert_str_eq(receive_to_eof(link.sockets.server), "message");
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
}

SystemTest(tls_relay, an_echo_listener_ends_tls) {
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, mode: echo, tls: {certificate: '%s'}}}",
                       certificate_issue("a.test", .names = "DNS:a.test")->path);
    struct tls_stream *client =
        tls_stream_connect(client_connect(culvertd_address(daemon, "front")), TLS13_CHACHA20);
    transfer(client, client, MIB);
    tls_stream_seal_close_notify(client);
    tls_send_queued(client, 0);
    tls_expect_ending(client, ENDS_WITH_CLOSE_NOTIFY);
    expect_stat(daemon, "totals.closed.finished", 1);
    expect_stat(daemon, "totals.bytes_out", MIB);
}

SystemTest(tls_relay, the_bandwidth_limit_holds) {
    const struct tls_proxied proxy =
        tls_proxied_start(TLS_IN, .listener_keys = "limits: {bandwidth: 100KiB/s}");
    const struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
    struct payload sent = {.seed = 1}, received = sent;
    const double started = now_seconds();
    tls_stream_seal(link.client, &sent, 200 * KIB);
    tls_stream_flush_all(link.client);
    payload_expect(link.sockets.server, &received, 200 * KIB);
    cr_assert_gt(now_seconds() - started, 0.8); /* a second's worth and one record may go at once */
}

SystemTest(tls_relay, an_idle_timeout_is_a_cut_and_a_quiet_stop_is_an_end) {
    const struct tls_proxied idle =
        tls_proxied_start(TLS_IN, .listener_keys = "timeouts: {idle: 200ms}");
    tls_expect_ending(tls_proxied_link(&idle, TLS13_AES128).client, ENDS_WITH_RESET);
    expect_stat(idle.daemon, "totals.closed.idle", 1);

    const struct tls_proxied proxy =
        tls_proxied_start(TLS_BOTH, .settings = "shutdown: {quiet_period: 50ms}");
    const struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
    transfer(link.client, link.server, 1);
    transfer(link.server, link.client, 2);
    culvertd_stop(proxy.daemon);
    tls_expect_ending(link.client, ENDS_WITH_CLOSE_NOTIFY);
    tls_expect_ending(link.server, ENDS_WITH_CLOSE_NOTIFY);
}

SystemTest(tls_relay, a_connection_is_not_quiet_while_the_rest_of_a_record_is_due) {
    const struct tls_proxied proxy =
        tls_proxied_start(TLS_OUT, .settings = "shutdown: {quiet_period: 50ms, timeout: 500ms}");
    const struct tls_link link = tls_proxied_link(&proxy, TLS13_AES128);
    tls_seal_text(link.server, "first");
    tls_seal_text(link.server, "second");
    tls_send_queued(link.server, 3);
    expect_text(link.sockets.client, "first");
    culvertd_stop(proxy.daemon);
    expect_reset(link.sockets.client);
}
