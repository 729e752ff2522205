/* Handshakes with clients: what comes before them, what they yield, and how they fail. */
#include <openssl/ssl.h>

#include "connection/handshake_queue.h"
#include "support/harness.h"
#include "support/openings.h"
#include "support/programs.h"
#include "support/tls_proxied.h"

static struct process *s_client(const char *address, const char *flags) {
    return process_start("openssl s_client -quiet -connect %s %s < /dev/null", address, flags);
}

static const char *mutual_tls_keys(const struct test_certificate *ca) {
    return format("client_ca: '%s', alpn: [mqtt]", ca->path);
}

SystemTest(tls_accept, the_clients_identity_reaches_connections_the_log_and_haproxy) {
    const struct test_certificate *ca = authority_make("ca");
    const char *alice = certificate_issue("alice", .issuer = ca)->path;
    const struct server server = server_listen(LOOPBACK);
    const struct program haproxy = haproxy_start(
        format("accept-proxy\n tcp-request session reject unless { fc_pp_authority a.test }\n"
               " server back %s",
               server.address));
    const char *log = scratch_path("access.log");
    const struct culvertd *daemon =
        culvertd_start("log: {format: json, access: '%s'}\n"
                       "listeners: {front: {listen: 0, tls: {certificate: '%s', %s}, "
                       "to: {servers: ['%s'], send_proxy: v2}}}",
                       log, certificate_issue("a.test", .names = "DNS:a.test")->path,
                       mutual_tls_keys(ca), haproxy.address);
    struct process *client = s_client(culvertd_address(daemon, "front"),
                                      format("-servername A.test. -alpn mqtt -cert %s", alice));
    const int accepted = server_accept(&server);
    json_t *listed = json_at(control_ok(daemon, "connections"), "connections.0");
    close(accepted);
    process_wait(client);
    json_t *const records[] = {listed, tls_proxied_logged(1)};
    for (size_t i = 0; i < ARRAY_SIZE(records); i++) {
        cr_assert_str_eq(json_text_at(records[i], "tls_version"), "TLSv1.3");
        cr_assert_str_eq(json_text_at(records[i], "server_name"), "a.test");
        cr_assert_str_eq(json_text_at(records[i], "alpn"), "mqtt");
        cr_assert_str_eq(json_text_at(records[i], "client_subject"), "CN=alice");
    }
}

static void expect_tlvs(const struct tls_proxied *proxy, const char *flags, struct bytes tlvs) {
    struct process *client = s_client(proxy->address, flags);
    const int server = server_accept(&proxy->server);
    uint8_t start[28];
    receive_bytes(server, start, sizeof start);
    cr_assert_eq(start[15], 12 + tlvs.size);
    expect_opening(server, tlvs);
    close(server);
    process_wait(client);
}

SystemTest(tls_accept, the_tlvs_are_as_the_specification_has_them_also_after_resumption) {
    const struct test_certificate *ca = authority_make("ca");
    const struct tls_proxied mutual =
        tls_proxied_start(TLS_IN, .tls_keys = mutual_tls_keys(ca), .pool_keys = "send_proxy: v2");
    const char *common = "-tls1_2 -servername a.test -alpn mqtt", *saved = scratch_path("session");
    expect_tlvs(&mutual,
                format("%s -cert %s -sess_out %s", common,
                       certificate_issue("alice", .issuer = ca)->path, saved),
                BYTES("\1\0\4mqtt\2\0\6a.test\x20\0\x17\7\0\0\0\0\x21\0\7TLSv1.2\x22\0\5alice"));
    expect_tlvs(&mutual, format("%s -sess_in %s", common, saved),
                BYTES("\1\0\4mqtt\2\0\6a.test\x20\0\x17\5\0\0\0\0\x21\0\7TLSv1.2\x22\0\5alice"));
    expect_stat(mutual.daemon, "totals.tls_handshakes", 2);
    expect_stat(mutual.daemon, "totals.tls_resumed", 1);

    const struct tls_proxied open = tls_proxied_start(TLS_IN, .pool_keys = "send_proxy: v2");
    for (const char *const *flags = STRINGS("-noservername", "-servername 'a\033b'"); *flags;
         flags++)
        expect_tlvs(&open, *flags, BYTES("\x20\0\x0f\1\0\0\0\1\x21\0\7TLSv1.3"));
}

SystemTest(tls_accept, failures_are_counted_by_cause_and_reach_no_server) {
    const struct test_certificate *ca = authority_make("ca");
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN, .tls_keys = mutual_tls_keys(ca));
    const struct {
        const char *flags, *reason, *error;
    } cases[] = {
        {"-tls1_1 -cipher DEFAULT@SECLEVEL=0", "tls_version", "unsupported protocol"},
        {"-tls1_2 -cipher AES128-SHA", "tls_cipher", "no shared cipher"},
        {"-alpn h2", "tls_alpn", "no application protocol"},
        {"", "tls_no_certificate", "did not return a certificate"},
        {format("-cert %s", certificate_issue("old", .issuer = ca, .expires_in = -60)->path),
         "tls_bad_certificate", "expired"},
        {"-verify_return_error", "tls_alert", "unknown ca"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct outcome client = process_wait(s_client(proxy.address, cases[i].flags));
        expect_contains(client.errors, i + 1 < ARRAY_SIZE(cases) ? "alert" : "verify failed");
        json_t *line = tls_proxied_logged(i + 1);
        cr_assert_str_eq(json_text_at(line, "reason"), cases[i].reason);
        expect_contains(json_text_at(line, "tls_error"), cases[i].error);
        cr_assert_eq(json_number_at(line, "bytes_in") + json_number_at(line, "bytes_out"), 0);
    }
    expect_reset(client_open_with(proxy.address, BYTES("GET / HTTP/1.0\r\n\r\n")));
    expect_stat(proxy.daemon, "totals.closed.not_tls", 1);
    close(client_open_with(proxy.address, BYTES("\x16\3\1\1")));
    expect_stat(proxy.daemon, "totals.closed.tls_abandoned", 1);
    close(client_connect(proxy.address));
    expect_stat(proxy.daemon, "totals.closed.finished", 1);
    cr_assert_not(server_has_client(&proxy.server));
}

SystemTest(tls_accept, a_silent_client_and_a_stalled_one_time_out) {
    const struct tls_proxied proxy =
        tls_proxied_start(TLS_IN, .listener_keys = "timeouts: {handshake: 200ms}");
    stalled_handshake_start(client_connect(proxy.address));
    expect_reset(client_connect(proxy.address));
    expect_stat(proxy.daemon, "totals.closed.handshake_timeout", 2);
}

SystemTest(tls_accept, a_client_that_has_left_before_its_turn_gets_no_handshake) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN);
    process_freeze(proxy.daemon->process);
    const int client = client_connect(proxy.address);
    stalled_handshake_start(client);
    half_close(client);
    wait_until_delivered(client);
    culvertd_signal(proxy.daemon, SIGCONT);
    expect_reset(client);
    expect_stat(proxy.daemon, "totals.closed.tls_abandoned", 1);
}

/* So the daemon, once it is continued, reads Finished and what the client writes next at once. */
static SSL *finish_while_frozen(const struct tls_proxied *proxy, int fd) {
    SSL *client = stalled_handshake_start(fd);
    eventually(socket_is_readable(fd));
    process_freeze(proxy->daemon->process);
    cr_assert(stalled_handshake_finish(client));
    return client;
}

SystemTest(tls_accept, data_in_the_packet_of_the_clients_finished_is_kept) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_BOTH);
    const int fd = client_connect(proxy.address);
    SSL *client = finish_while_frozen(&proxy, fd);
    cr_assert_eq(SSL_write(client, "early", 5), 5);
    cr_assert_geq(SSL_shutdown(client), 0);
    wait_until_delivered(fd);
    culvertd_signal(proxy.daemon, SIGCONT);
    struct tls_stream *server =
        tls_stream_accept(server_accept(&proxy.server), TLS13_AES128, proxy.certificate);
    tls_expect_text(server, "early");
    tls_expect_ending(server, ENDS_WITH_CLOSE_NOTIFY);
    expect_stat(proxy.daemon, "totals.bytes_in", 5);
}

SystemTest(tls_accept, it_follows_a_proxy_header_and_an_untrusted_peer_cannot_hide_one_inside) {
    const struct tls_proxied proxy = tls_proxied_start(
        TLS_IN, .listener_keys = "accept_proxy: [127.0.0.1]", .pool_keys = "send_proxy: v1");
    const char *header = proxy_v1_line("127.0.0.9:1000", "127.0.0.8:443");
    struct tls_stream *trusted =
        tls_stream_connect(client_open_with(proxy.address, bytes_of_text(header)), TLS13_AES128);
    tls_send_text(trusted, "hello");
    expect_text(server_accept(&proxy.server), format("%shello", header));

    struct tls_stream *untrusted =
        tls_stream_connect(client_connect_from("127.0.0.2:0", proxy.address), TLS13_AES128);
    const int server = server_accept(&proxy.server);
    receive_line(server);
    tls_send_text(untrusted, "PRO");
    expect_text(server, "PRO");
    control_ok(proxy.daemon, "upgrade");
    tls_send_text(untrusted, header + strlen("PRO"));
    expect_reset(server);
    expect_stat(proxy.daemon, "totals.closed.untrusted_proxy_header", 1);
}

SystemTest(tls_accept, stalled_handshakes_are_capped_and_make_way_for_a_new_client) {
    enum {
        FLOOD = HANDSHAKES_MAX + 100
    };
    harness_need_descriptors(2 * FLOOD);
    const struct tls_proxied proxy =
        tls_proxied_start(TLS_IN, .listener_keys = "timeouts: {handshake: 10m}");
    const struct tls_link open = tls_proxied_link(&proxy, TLS13_AES128);
    const int first = client_connect(proxy.address);
    SSL *client = SSL_new(SSL_get_SSL_CTX(stalled_handshake_start(first)));
    BIO *written = BIO_new(BIO_s_mem());
    SSL_set_bio(client, BIO_new(BIO_s_mem()), written);
    SSL_connect(client);
    struct bytes hello;
    hello.size = (size_t)BIO_get_mem_data(written, &hello.data);

    int flood[FLOOD];
    for (size_t i = 0; i < FLOOD; i++)
        flood[i] = client_connect(proxy.address);
    expect_stat(proxy.daemon, "totals.active", FLOOD + 2);
    process_freeze(proxy.daemon->process);
    for (size_t i = 0; i < FLOOD; i++)
        send_opening(flood[i], hello);
    send_text(open.sockets.server, "behind the flood");
    culvertd_signal(proxy.daemon, SIGCONT);
    tls_expect_text(open.client, "behind the flood");

    tls_proxied_link(&proxy, TLS13_AES128);
    eventually(socket_is_readable(flood[FLOOD - 1]));
    cr_assert_geq(stat_number(proxy.daemon, "totals.closed.tls_overload"),
                  FLOOD + 1 - HANDSHAKES_MAX);
    cr_assert_leq(stat_number(proxy.daemon, "totals.closed.tls_overload"),
                  FLOOD + 2 - HANDSHAKES_MAX);
}

SystemTest(tls_accept, a_request_behind_finished_gets_its_ticket_even_without_a_reply) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN);
    const int fd = client_connect(proxy.address);
    SSL *client = finish_while_frozen(&proxy, fd);
    cr_assert_gt(SSL_write(client, "request", strlen("request")), 0);
    wait_until_delivered(fd);
    culvertd_signal(proxy.daemon, SIGCONT);
    expect_text(server_accept(&proxy.server), "request");

    eventually(socket_is_readable(fd));
    SSL_clear_mode(client, SSL_MODE_AUTO_RETRY); /* so that a read returns after the ticket */
    char byte;
    cr_assert_eq(SSL_get_error(client, SSL_read(client, &byte, 1)), SSL_ERROR_WANT_READ);
    cr_assert(SSL_SESSION_has_ticket(SSL_get_session(client)));
}
