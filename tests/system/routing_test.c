/* Routing by the server name in a ClientHello. The servers are named, and echo what reaches them.
 */
#include "support/harness.h"
#include "support/openings.h"
#include "support/visits.h"

#define PATIENT "timeouts: {handshake: 60s}"

struct router {
    struct culvertd *daemon;
    const char *address;
};

static printf_like(1, 2) struct router start(const char *keys, ...) {
    struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, %s}}", format_arguments(keys));
    return (struct router){daemon, culvertd_address(daemon, "front")};
}

/* api.test leads to a, and everything else to f. */
static struct router start_with_fallback(const char *keys) {
    return start("routes: {api.test: '%s'}, to: '%s', %s", named_server('a'), named_server('f'),
                 keys);
}

static void expect_arrival(int client, const char *server, struct bytes sent) {
    expect_text(client, server);
    expect_opening(client, sent);
    hang_up(client);
}

static void expect_route(const struct router *router, struct bytes opening, const char *server) {
    expect_arrival(client_open_with(router->address, opening), server, opening);
}

SystemTest(routing, exact_comes_first_then_the_longest_wildcard_then_the_star) {
    const struct router router =
        start("routes: {'*': '%s', '*.shop.test': '%s', '*.eu.shop.test': '%s', "
              "Api.EU.shop.test: '%s'}, to: '%s', " PATIENT,
              named_server('s'), named_server('w'), named_server('l'), named_server('e'),
              named_server('f'));
    static const struct {
        const char *name, *server;
    } cases[] = {
        {"api.eu.shop.test", "e"},
        {"API.eu.Shop.TEST", "e"},
        {"api.eu.shop.test.", "e"},
        {"x.eu.shop.test", "l"},
        {"x.api.eu.shop.test", "l"},
        {"eu.shop.test", "w"},
        {"x.y.z.shop.test", "w"},
        {"shop.test", "s"},
        {"myshop.test", "s"},
        {"x.shop.test.other", "s"},
        {NULL, "s"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_route(&router, client_hello(cases[i].name), cases[i].server);
    expect_route(&router, BYTES("SSH-2.0-client\r\n"), "f");
}

SystemTest(routing, a_route_leads_to_a_pool_by_name_or_in_place) {
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, routes: {one.test: main, two.test: ['%s', '%s']}}}\n"
        "pools: {main: {servers: ['%s']}}",
        named_server('x'), named_server('y'), named_server('a'));
    const char *front = culvertd_address(daemon, "front");
    expect_text(client_open_with(front, client_hello("two.test")), "x");
    expect_text(client_open_with(front, client_hello("two.test")), "y");
    const int client = client_open_with(front, client_hello("one.test"));
    expect_text(client, "a");
    expect_connection(daemon, client, "server_name", "one.test");
    expect_connection(daemon, client, "pool", "main");
}

SystemTest(routing, no_match_goes_to_the_fallback) {
    const struct router router = start_with_fallback(PATIENT);
    expect_route(&router, client_hello("other.test"), "f");
    expect_route(&router, client_hello(NULL), "f");
}

SystemTest(routing, without_a_fallback_the_rest_are_reset) {
    const struct router router = start("routes: {api.test: '%s'}, " PATIENT, named_server('a'));
    expect_reset(client_open_with(router.address, client_hello("other.test")));
    expect_reset(client_open_with(router.address, BYTES("GET / HTTP/1.1\r\n")));
    expect_stat(router.daemon, "totals.closed.no_route", 2);
}

SystemTest(routing, a_hello_may_be_split_at_every_offset) {
    const struct router router = start_with_fallback(PATIENT);
    const struct bytes hello = client_hello_shaped("api.test", 0, 40);
    int *clients = allocate(hello.size * sizeof *clients);
    size_t sent = 0;
    for (size_t split = 0; split < hello.size; sent += split++)
        clients[split] = client_open_with(router.address, (struct bytes){hello.data, split});
    wait_until_read(router.daemon, sent);
    for (size_t split = 0; split < hello.size; split++) {
        send_bytes(clients[split], hello.data + split, hello.size - split);
        expect_arrival(clients[split], "a", hello);
    }
}

DataPathTest(routing, a_large_hello_may_have_its_name_last_in_one_record_or_many) {
    const struct router router = start_with_fallback(PATIENT);
    const size_t paddings[] = {2 * KIB, 8 * KIB, 16 * KIB - 100, 60 * KIB};
    for (size_t i = 0; i < ARRAY_SIZE(paddings); i++) {
        expect_route(&router, client_hello_shaped("api.test", paddings[i], 16 * KIB), "a");
        expect_route(&router, client_hello_shaped("api.test", paddings[i], 509), "a");
    }
    expect_route(&router, client_hello_shaped("api.test", 0, 1), "a");
}

DataPathTest(routing, what_is_not_tls_reaches_the_fallback_whole) {
    const struct router router = start_with_fallback(PATIENT);
    const struct bytes stream = {allocate(64 * KIB), 64 * KIB};
    payload_peek(&(struct payload){.seed = 1}, stream.data, stream.size);
    stream.data[0] = 'x';
    expect_route(&router, stream, "f");
    expect_route(&router, BYTES("x"), "f");
    expect_route(&router, BYTES("\x16not TLS after all"), "f");
}

SystemTest(routing, a_silent_client_reaches_the_fallback_at_the_handshake_timeout) {
    const struct router router = start_with_fallback("timeouts: {handshake: 200ms}");
    const double started = now_seconds();
    const struct visit visit = visit_open(router.address);
    cr_assert_eq(visit.server, 'f');
    cr_assert_geq(now_seconds() - started, 0.19);
    expect_echo(visit.fd, "SSH-2.0-client\r\n");
}

SystemTest(routing, a_client_that_only_half_closes_reaches_the_fallback) {
    const int client = client_connect(start_with_fallback(PATIENT).address);
    half_close(client);
    cr_assert_str_eq(receive_to_eof(client), "f");
}

SystemTest(routing, the_handshake_timeout_cuts_a_dribbled_hello_and_nothing_after_one) {
    const struct router router = start_with_fallback("timeouts: {handshake: 1s}");
    const struct bytes hello = client_hello_shaped("api.test", KIB, 16 * KIB);
    process_freeze(router.daemon->process); /* so that their first bytes are there in time */
    const int talker = client_open_with(router.address, hello);
    const int dribbler = client_open_with(router.address, (struct bytes){hello.data, 10});
    culvertd_signal(router.daemon, SIGCONT);

    dribble_until_reset(dribbler, (struct bytes){hello.data + 10, hello.size - 10});
    expect_stat(router.daemon, "totals.closed.handshake_timeout", 1);
    send_text(talker, "later");
    expect_arrival(talker, "a", bytes_join(hello, BYTES("later")));
}

static struct bytes hello_with_byte(size_t offset_from_end, char value) {
    const struct bytes hello = client_hello("api.test");
    hello.data[hello.size - offset_from_end] = value;
    return hello;
}

SystemTest(routing, a_broken_hello_ends_that_connection_alone) {
    const struct router router = start_with_fallback(PATIENT);
    const struct bytes openings[] = {
        hello_with_byte(strlen("api.test") + 1, 100), /* the name runs past the end */
        hello_with_byte(strlen(".test"), '\0'),
        BYTES("\x16\3\1\xff\xff\1\0\0\x40"),   /* a record that is too long */
        BYTES("\x16\3\1\x40\0\1\xff\xff\xff"), /* a hello of 16 MiB */
    };
    for (size_t i = 0; i < ARRAY_SIZE(openings); i++)
        expect_reset(client_open_with(router.address, openings[i]));

    const int cut_short =
        client_open_with(router.address, (struct bytes){client_hello("api.test").data, 30});
    half_close(cut_short);
    expect_reset(cut_short);
    expect_stat(router.daemon, "totals.closed.bad_hello", ARRAY_SIZE(openings) + 1);
    expect_route(&router, client_hello("api.test"), "a");
}

DataPathTest(routing, a_header_a_hello_and_a_stream_pass_through_the_whole_pipeline) {
    const struct router router = start("accept_proxy: [127.0.0.1], " PATIENT ", "
                                       "routes: {api.test: {servers: ['%s'], send_proxy: v1}}",
                                       named_server('a'));
    const struct bytes rest = bytes_join(client_hello("api.test"), BYTES("early data"));
    const int client = client_open_with(
        router.address, bytes_join(proxy_v2_header("192.0.2.1:1", "192.0.2.2:2", 0), rest));
    expect_text(client, "aPROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n");
    expect_opening(client, rest);
    payload_transfer(client, client, 1, 2 * MIB);
}

SystemTest(routing, a_strangers_proxy_header_does_not_reach_the_fallback) {
    const struct router router = start_with_fallback("accept_proxy: [127.0.1.1], " PATIENT);
    expect_reset(client_open_with(router.address, BYTES("PROXY UNKNOWN\r\n")));
    expect_stat(router.daemon, "totals.closed.untrusted_proxy_header", 1);
}
