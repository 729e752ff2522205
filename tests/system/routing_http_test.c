/* `protocol: http`. The servers are named, and echo what reaches them. */
#include "support/harness.h"
#include "support/openings.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define GET "GET / HTTP/1.1\r\n"

/* a.test leads to a, *.test to w, and everything else to f. */
static struct culvertd *start(const char *keys) {
    return culvertd_start("listeners: {front: {listen: 0, protocol: http, to: '%s', "
                          "routes: {a.test: '%s', '*.test': '%s'}, %s}}",
                          named_server('f'), named_server('a'), named_server('w'), keys);
}

static int ask(const struct culvertd *daemon, const char *request) {
    return client_open_with(culvertd_address(daemon, "front"), bytes_of_text(request));
}

SystemTest(routing_http, the_first_host_picks_the_server_which_gets_every_byte) {
    const struct culvertd *daemon = start("timeouts: {handshake: 60s}");
    static const char *const cases[][2] = {
        {GET "host:  A.test:80\r\n\r\n" GET "Host: b.test\r\n\r\n", "a"},
        {"PUT / HTTP/1.1\r\nHost: b.test\r\nContent-Length: 9\r\n\r\npart", "w"},
        {GET "Host: other\r\n\r\n", "f"},
        {"GET / HTTP/1.0\r\n\r\n", "f"},
        {"SSH-2.0-client\r\n", "f"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const int client = ask(daemon, cases[i][0]);
        expect_text(client, format("%s%s", cases[i][1], cases[i][0]));
        if (i == 0)
            expect_connection(daemon, client, "server_name", "a.test");
        hang_up(client);
    }
}

SystemTest(routing_http, a_doubtful_or_huge_request_reaches_no_server) {
    const struct culvertd *daemon = start("timeouts: {handshake: 60s}");
    expect_reset(ask(daemon, GET "Host: a.test\r\nHost: b.test\r\n\r\n"));
    expect_reset(ask(daemon, format("%-65536s", GET "Cookie: x")));
    expect_stat(daemon, "totals.closed.bad_hello", 2);
}

SystemTest(routing_http, a_client_that_has_not_asked_yet_is_not_sent_to_the_fallback) {
    const struct culvertd *daemon = start("timeouts: {handshake: 50ms}");
    expect_turned_away(culvertd_address(daemon, "front"));
    expect_stat(daemon, "totals.closed.handshake_timeout", 1);
}

SystemTest(routing_http, half_a_host_lives_through_an_upgrade) {
    const struct culvertd *daemon = start("timeouts: {handshake: 60s}");
    const int client = ask(daemon, GET "Host: a.t");
    wait_until_read(daemon, strlen(GET "Host: a.t"));
    upgrade(daemon);
    send_text(client, "est\r\n\r\n");
    expect_text(client, "a" GET "Host: a.test\r\n\r\n");
}
