/* Health checks. Most tests answer each check by hand: the next one comes only once the last has
 * been counted, so nothing depends on timing. */
#include "support/checks.h"
#include "support/harness.h"
#include "support/openings.h"
#include "support/programs.h"
#include "support/visits.h"

#define BY_HAND "interval: 10ms, timeout: 60s"

struct checked {
    struct culvertd *daemon;
    const char *front;
    const char *server;   /* named a */
    struct server doctor; /* where its checks go */
    int probe;            /* the check that waits for its answer */
};

static struct checked start(const char *pool_keys, const char *check_keys) {
    struct checked checked = {.server = named_server('a'), .doctor = server_listen(LOOPBACK)};
    checked.daemon =
        culvertd_start("listeners: {front: {listen: 0, to: main, timeouts: {connect: 60s}}}\n"
                       "pools: {main: {servers: ['%s'], check: {port: %d, " BY_HAND ", %s}, %s}}",
                       checked.server, address_port(checked.doctor.address), check_keys, pool_keys);
    checked.front = culvertd_address(checked.daemon, "front");
    checked.probe = server_accept(&checked.doctor);
    return checked;
}

/* Returns the server's state once the answer has been counted. */
static const char *answer(struct checked *checked, const char *reply) {
    send_text(checked->probe, reply);
    shutdown(checked->probe, SHUT_WR);
    const int next = server_accept(&checked->doctor);
    close(checked->probe);
    checked->probe = next;
    return json_text_at(server_entry(checked->daemon, checked->server), "state");
}

static const char *last_check(const struct culvertd *daemon, const char *server) {
    return json_text_at(server_entry(daemon, server), "last_check");
}

SystemTest(checks, clients_wait_for_the_first_result_which_decides_alone) {
    struct checked checked = start("", "expect: ok, rise: 5");
    const int client = client_connect(checked.front);
    expect_connection(checked.daemon, client, "state", "waiting");
    expect_server_state(checked.daemon, checked.server, "checking");
    cr_assert_str_eq(answer(&checked, "ok"), "up");
    expect_text(client, "a");
}

SystemTest(checks, a_bad_first_result_resets_the_clients_that_waited) {
    struct checked checked = start("", "expect: ok, fall: 5");
    const int client = client_connect(checked.front);
    expect_connection(checked.daemon, client, "state", "waiting");
    cr_assert_str_eq(answer(&checked, "no"), "down");
    expect_reset(client);
    expect_stat(checked.daemon, "totals.closed.no_server", 1);
}

SystemTest(checks, the_wait_for_a_first_result_ends_at_the_connect_timeout) {
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: main, timeouts: {connect: 100ms}}}\n"
                       "pools: {main: {servers: ['%s'], check: {expect: never, " BY_HAND "}}}",
                       named_server('a'));
    expect_turned_away(culvertd_address(daemon, "front"));
    expect_stat(daemon, "totals.closed.no_server", 1);
}

SystemTest(checks, rise_and_fall_count_results_in_a_row_and_each_change_is_logged_once) {
    struct checked checked = start("", "expect: y"); /* fall is 3 and rise 2 */
    const char *results = "ynnynnnnynyyy";
    const char *states = "uuuuuuddddduu";
    for (size_t i = 0; results[i]; i++) {
        const char *state = answer(&checked, format("%c", results[i]));
        cr_assert_eq(state[0], states[i], "%s after %.*s", state, (int)i + 1, results);
        expect_visits(checked.front, states[i] == 'u' ? "a" : "-");
    }
    const char *up = format("server main/%s is up: ", checked.server);
    eventually(culvertd_log_count(checked.daemon, up) == 2);
    cr_assert_eq(culvertd_log_count(checked.daemon, " is down"), 1);
    culvertd_expect_log(checked.daemon, "is down: the reply lacks the expected text");
}

SystemTest(checks, a_connect_check_follows_the_server_and_names_the_cause) {
    const char *address = reserve_address();
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: {servers: ['%s', '%s'], "
                       "check: {" BRISK_CHECK "}}}}",
                       address, named_server('b'));
    const char *front = culvertd_address(daemon, "front");
    culvertd_expect_log(daemon, format("front/%s is down: Connection refused", address));
    expect_visits(front, "bbb");
    expect_stat(daemon, "totals.retries", 0);

    named_server_start(address, 'a');
    expect_server_state(daemon, address, "up");
    cr_assert_eq(count_occurrences(visit_in_turn(front, 4), "a"), 2);
}

SystemTest(checks, a_connect_check_is_never_accepted) {
    netns_create();
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon = checker_start(server.address, "", "");
    wait_for_checks(20);
    expect_check_result(daemon, "up: connected");
    cr_assert_not(server_has_client(&server));
}

SystemTest(checks, a_connect_check_that_must_be_accepted_closes_in_order) {
    const struct server local = server_listen(unix_address("server"));
    struct culvertd *daemon = checker_start(local.address, "", "");
    expect_eof(server_accept(&local));
    culvertd_stop(daemon);

    const struct server proxied = server_listen(LOOPBACK);
    daemon = checker_start(proxied.address, "send_proxy: v1", "");
    const int probe = server_accept(&proxied);
    expect_contains(receive_line(probe), "PROXY TCP4 ");
    expect_eof(probe);
    culvertd_stop(daemon);
}

SystemTest(checks, a_server_that_says_nothing_fails_at_the_timeout) {
    const char *silent = server_listen(LOOPBACK).address, *deaf = server_unresponsive().address;
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: {servers: ['%s', '%s'], "
                       "check: {expect: ok, timeout: 100ms}}}}",
                       silent, deaf);
    expect_server_state(daemon, silent, "down");
    expect_server_state(daemon, deaf, "down");
    expect_contains(last_check(daemon, silent), "timed out");
    expect_contains(last_check(daemon, deaf), "timed out");
}

SystemTest(checks, send_goes_out_as_written_and_expect_is_found_across_reads) {
    struct checked checked = start("", "send: \"INFO\\0\\r\\n\", expect: 'role:master'");
    expect_opening(checked.probe, BYTES("INFO\0\r\n"));
    send_opening(checked.probe, BYTES("role:\0role:role:mas"));
    expect_silence(checked.probe, 0.05);
    cr_assert_str_eq(answer(&checked, "ter"), "up");
}

SystemTest(checks, an_endless_reply_fails_the_check) {
    struct checked checked = start("", "expect: 'never sent'");
    cr_assert_lt(payload_try_send(checked.probe, &(struct payload){.seed = 1}, 256 * MIB), 0);
    expect_server_state(checked.daemon, checked.server, "down");
}

SystemTest(checks, a_reply_stays_text_in_the_log_and_in_stats) {
    struct checked checked = start("", "expect: ok");
    cr_assert_str_eq(answer(&checked, "\033[2J\xff\xfe\"\nforged line"), "down");
    culvertd_expect_log(checked.daemon, " is down");
    cr_assert_eq(culvertd_log_count(checked.daemon, "\033"), 0);
    cr_assert_eq(culvertd_log_count(checked.daemon, "\nforged"), 0);
}

SystemTest(checks, http_takes_2xx_and_3xx_for_healthy) {
    struct checked checked = start("", "http: '/primary?lag=1', rise: 1, fall: 1");
    expect_text(checked.probe, "GET /primary?lag=1 HTTP/1.1\r\nHost: 127.0.0.1:");
    static const struct {
        const char *reply, *state;
    } cases[] = {
        {"HTTP/1.1 200 OK\r\n\r\n", "up"},
        {"HTTP/1.1 503 Service Unavailable\r\n\r\n200 OK", "down"},
        {"HTTP/1.0 204 No Content\r\n\r\n", "up"},
        {"HTTP/1.1 400 Bad Request\r\n\r\n", "down"},
        {"HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n", "up"},
        {"SSH-2.0- 200 OK\r\n", "down"},
        {"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", "up"},
        {"", "down"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_assert_str_eq(answer(&checked, cases[i].reply), cases[i].state, "%s", cases[i].reply);
    culvertd_expect_log(checked.daemon, "is down: HTTP status 503");
}

SystemTest(checks, http_expects_its_text_in_the_decoded_body) {
    struct checked checked = start("", "http: /health, expect: OK, rise: 1, fall: 1");
    cr_assert_str_eq(answer(&checked, "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nFAILING"),
                     "down");
    cr_assert_str_eq(answer(&checked, "HTTP/1.1 200 Fine\r\nTransfer-Encoding: chunked\r\n\r\n"
                                      "1\r\nO\r\n1\r\nK\r\n0\r\n\r\n"),
                     "up");
}

SystemTest(checks, http_takes_the_host_and_the_statuses_that_it_is_given) {
    struct checked checked =
        start("", "http: /, host: api.test, status: [200, 429], rise: 1, fall: 1");
    expect_text(checked.probe, "GET / HTTP/1.1\r\nHost: api.test\r\n");
    cr_assert_str_eq(answer(&checked, "HTTP/1.1 429 Standby\r\n\r\n"), "up");
    cr_assert_str_eq(answer(&checked, "HTTP/1.1 204 No Content\r\n\r\n"), "down");
}

/* The result must follow from `first`, and `rest` must still be read. */
static void expect_orderly_close(const char *keys, const char *first, const char *rest,
                                 const char *result) {
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: {servers: ['%s'], "
                       "check: {%s, interval: 24h, timeout: 60s}}}}",
                       server.address, keys);
    const int probe = server_accept(&server);
    send_text(probe, first);
    expect_check_result(daemon, result);
    send_text(probe, rest);
    half_close(probe);
    receive_to_eof(probe);
    expect_no_more_descriptors(daemon);
    cr_assert_eq(tcp_counter("OutRsts"), 0, "after %s", first);
}

SystemTest(checks, the_rest_of_a_reply_is_read_after_the_result) {
    netns_create();
    expect_orderly_close("http: /", "HTTP/1.0 200 OK\r\n\r\n", "{}", "up: ");
    expect_orderly_close("http: /", "HTTP/1.1 503 No\r\nContent-Length: 2\r\n\r\n", "{}", "down: ");
    expect_orderly_close("http: /, expect: a", "HTTP/1.0 200 OK\r\n\r\na", "b", "up: ");
    expect_orderly_close("send: ping, expect: pong", "pong", "more", "up: ");
    expect_orderly_close("send: ping", "", "pong", "up: ");
}

SystemTest(checks, a_server_that_never_closes_is_still_checked) {
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon = checker_start(server.address, "", "expect: ok, timeout: 300ms");
    for (int i = 0; i < 50; i++)
        try_send(server_accept(&server), "ok", 2);
    culvertd_reload(daemon, "listeners: {front: {listen: 0, to: '%s'}}", server.address);
    expect_no_more_descriptors(daemon);
}

SystemTest(checks, a_server_is_down_once_this_host_loses_its_address_family) {
    netns_create();
    skip_unless_ipv6();
    const struct culvertd *daemon = checker_start(server_listen(LOOPBACK6).address, "", "");
    expect_check_result(daemon, "up: ");
    netns_sysctl("net/ipv6/conf/all/disable_ipv6", "1");
    expect_check_result(daemon, "down: ");
}

SystemTest(checks, on_down_keeps_connections_unless_told_otherwise) {
    struct checked checked = start("", "expect: ok, fall: 1");
    answer(&checked, "ok");
    const struct visit visit = visit_open(checked.front);
    cr_assert_str_eq(answer(&checked, "no"), "down");
    expect_echo(visit.fd, "kept");
}

SystemTest(checks, on_down_close_resets_only_that_servers_connections) {
    struct background_server *a = named_server_start(reserve_address(), 'a');
    const char *b = named_server('b');
    const struct culvertd *daemon =
        culvertd_start("threads: {workers: 3}\n"
                       "listeners: {front: {listen: 0, to: {servers: ['%s', '%s'], "
                       "on_down: close, check: {" BRISK_CHECK "}}}}",
                       a->address, b);
    expect_server_state(daemon, a->address, "up");
    expect_server_state(daemon, b, "up");
    struct visit visits[6];
    for (size_t i = 0; i < ARRAY_SIZE(visits); i++)
        visits[i] = visit_open(culvertd_address(daemon, "front"));

    background_server_stop(a);
    expect_stat(daemon, "totals.closed.server_down", 3);
    for (size_t i = 0; i < ARRAY_SIZE(visits); i++)
        if (visits[i].server == 'a')
            expect_reset(visits[i].fd);
        else
            expect_echo(visits[i].fd, "spared");
}

/* The first check of a pool that sends PROXY headers. */
static int accept_check(const char *version) {
    const struct server server = server_listen(LOOPBACK);
    culvertd_start("listeners: {front: {listen: 0, to: {servers: ['%s'], send_proxy: %s, "
                   "check: {send: ping, expect: pong, " BY_HAND "}}}}",
                   server.address, version);
    return server_accept(&server);
}

SystemTest(checks, they_send_the_pools_proxy_header) {
    const int v1 = accept_check("v1");
    expect_text(v1, proxy_v1_line(socket_peer_address(v1), socket_local_address(v1)));
    expect_text(v1, "ping");
    expect_opening(accept_check("v2"), BYTES(PROXY_V2_SIGNATURE_TEXT "\x20\0\0\0ping"));
}

SystemTest(checks, those_on_a_port_of_their_own_send_no_proxy_header) {
    expect_text(start("send_proxy: v2", "send: ping, expect: pong").probe, "ping");
}

static const char *check_over_tls(const char *server, const char *check_keys) {
    return check_once(server, "", format("tls: true, %s", check_keys));
}

SystemTest(checks, tls_without_a_ca_trusts_any_certificate_but_needs_tls) {
    const struct program server = tls_server_start(certificate_make("api", "DNS:api.test"));
    expect_contains(check_over_tls(server.address, ""), "up: ");
    expect_contains(check_over_tls(server.address, "http: /readyz"), "up: HTTP status 200");
    const char *plain = echo_server_start(LOOPBACK, "220 not TLS\r\n")->address;
    expect_contains(check_over_tls(plain, ""), "down: TLS: ");
}

SystemTest(checks, tls_with_a_ca_verifies_the_issuer) {
    const char *own = certificate_make("api", "IP:127.0.0.1");
    const char *foreign = certificate_make("foreign", "IP:127.0.0.1");
    const char *server = tls_server_start(own).address;
    expect_contains(check_over_tls(server, format("ca: %s", own)), "up: ");
    expect_contains(check_over_tls(server, format("ca: %s", foreign)), "down: TLS: self");
}

SystemTest(checks, tls_with_a_ca_verifies_the_name_as_it_is_written) {
    const char *certificate = certificate_make("api", "DNS:api.test");
    const struct program server = tls_server_start(certificate);
    const char *ca = format("ca: %s", certificate);
    expect_contains(check_over_tls(format("api.test:%d", server.port), ca), "up: ");
    expect_contains(check_over_tls(format("other.test:%d", server.port), ca), "mismatch");
    expect_contains(check_over_tls(server.address, ca), "mismatch");
}

SystemTest(checks, a_ca_that_cannot_be_read_fails_the_start_and_the_check) {
    struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.no_wait = true},
        "listeners: {front: {listen: 0, to: {servers: ['%s'], check: {tls: true, ca: %s}}}}",
        reserve_address(), scratch_path("absent.pem"));
    cr_assert_eq(culvertd_wait(daemon), 1);
    cr_assert_eq(run(CULVERTD " --check -c %s", daemon->config_path).status, 2);
    expect_contains(culvertd_log(daemon), "absent.pem");
}
