/* Handshakes with servers. */
#include "support/databases.h"
#include "support/harness.h"
#include "support/openings.h"
#include "support/programs.h"
#include "support/tls_proxied.h"

#define SSL_REQUEST "\0\0\0\x08\x04\xd2\x16\x2f"

SystemTest(tls_dial, the_proxy_header_comes_first_and_either_side_may_speak_first) {
    const struct tls_proxied proxy = tls_proxied_start(TLS_OUT, .pool_keys = "send_proxy: v1");
    for (enum tls_suite suite = TLS13_AES128; suite <= TLS12_AES128; suite++) {
        const int client = client_open_with(proxy.address, BYTES("early"));
        const int fd = server_accept(&proxy.server);
        expect_text(fd, proxy_v1_line(socket_local_address(client), proxy.address));
        struct tls_stream *server = tls_stream_accept(fd, suite, proxy.certificate);
        tls_send_text(server, "greeting");
        expect_text(client, "greeting");
        tls_expect_text(server, "early");
    }
}

/* The first server sends `fail_with` and ends, or if that is NULL stays silent. */
static void expect_next_server(const char *fail_with, const char *connect_timeout,
                               const char *cause) {
    const struct test_certificate *good = certificate_issue("good", .names = "IP:127.0.0.1");
    const struct server first = server_listen(LOOPBACK), second = server_listen(LOOPBACK);
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, timeouts: {connect: %s}, to: {tls: {ca: '%s'}, "
        "servers: ['%s', {address: '%s', backup: true}]}}}",
        connect_timeout, good->path, first.address, second.address);
    const int client = client_open_with(culvertd_address(daemon, "front"), BYTES("request"));
    const int failing = server_accept(&first);
    expect_text(failing, "\x16\x03");
    if (fail_with) {
        send_text(failing, fail_with);
        shutdown(failing, SHUT_WR); /* the daemon may have reset it already */
    }
    struct tls_stream *server = tls_stream_accept(server_accept(&second), TLS13_AES128, good);
    tls_expect_text(server, "request");
    tls_send_text(server, "reply");
    expect_text(client, "reply");
    culvertd_expect_log(daemon, format("%s: TLS: %s", first.address, cause));
    expect_stat(daemon, "totals.server_tls_failures", 1);
    expect_stat(daemon, "totals.retries", 1);
}

SystemTest(tls_dial, a_failed_handshake_is_a_failed_connect_and_the_next_server_is_tried) {
    expect_next_server("220 mail ready\r\n", "30s", "wrong version number");
    expect_next_server("", "30s", "the server closed the connection");
    expect_next_server(NULL, "3s", "timed out waiting for the handshake");
}

SystemTest(tls_dial, a_refused_certificate_is_named_in_the_access_log) {
    const struct test_certificate *other = certificate_issue("other", .names = "DNS:other.test");
    const struct culvertd *daemon = culvertd_start(
        "log: {format: json, access: '%s'}\n"
        "listeners: {front: {listen: 0, to: {tls: {ca: '%s'}, retries: 0, servers: ['%s']}}}",
        scratch_path("access.log"), other->path, tls_server_start(other->path).address);
    expect_turned_away(culvertd_address(daemon, "front"));
    json_t *line = tls_proxied_logged(1);
    cr_assert_str_eq(json_text_at(line, "reason"), "connect_failed");
    expect_contains(json_text_at(line, "tls_error"), "the certificate is not for 127.0.0.1");
}

SystemTest(tls_dial, a_server_that_wants_a_certificate_is_named_in_the_log) {
    const struct test_certificate *own = certificate_issue("own", .names = "IP:127.0.0.1");
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: {tls: {ca: '%s'}, servers: ['%s']}}}",
                       own->path, tls_server_start(format("%s -Verify 1", own->path)).address);
    expect_turned_away(culvertd_address(daemon, "front"));
    culvertd_expect_log(daemon, "has failed: certificate required");
}

SystemTest(tls_dial, postgres_is_asked_first_and_nothing_in_the_clear_follows_its_answer) {
    const struct tls_proxied proxy = tls_proxied_start(
        TLS_OUT, .listener_keys = "protocol: postgres", .pool_keys = "retries: 0");
    const struct bytes startup = BYTES("\0\0\0\x10\0\3\0\0user\0a\0\0");
    const char *const answers[] = {"N", "Sforged reply"};
    const char *const causes[] = {"the server does not accept TLS", "wrong version number"};
    for (size_t i = 0; i < ARRAY_SIZE(answers); i++) {
        const int client = client_open_with(proxy.address, startup);
        const int server = server_accept(&proxy.server);
        expect_opening(server, BYTES(SSL_REQUEST));
        control_ok(proxy.daemon, "upgrade");
        send_text(server, answers[i]);
        expect_reset(client);
        cr_assert_str_eq(json_text_at(tls_proxied_logged(i + 1), "tls_error"), causes[i]);
    }
}

SystemTest(tls_dial, psql_reaches_postgres_over_tls_of_ours) {
    const struct test_certificate *own = certificate_issue("db", .names = "IP:127.0.0.1");
    const struct program postgres = postgres_start_with_tls(own->path);
    const struct culvertd *daemon =
        culvertd_start("listeners: {plain: {listen: 0, protocol: postgres, to: db}, "
                       "ended: {listen: 0, protocol: postgres, tls: {certificate: '%s'}, to: db}}\n"
                       "pools: {db: {servers: ['%s'], tls: {ca: '%s'}}}",
                       own->path, postgres.address, own->path);
    for (const char *const *name = STRINGS("plain", "ended"); *name; name++)
        cr_assert_str_eq(run_ok("psql -XtA -h 127.0.0.1 -p %d -U postgres -c "
                                "'select ssl from pg_stat_ssl where pid = pg_backend_pid()'",
                                address_port(culvertd_address(daemon, *name))),
                         "t\n");
    expect_stat(daemon, "totals.tls_handshakes", 1);
    postgres_stop(&postgres);
}
