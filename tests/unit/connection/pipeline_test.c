/* The handlers before the relay: which a listener has, and what they let through. */
#include "connection/pipeline.h"

#include <string.h>

#include "unit/connection/one_worker.h"

static int handlers_for(const char *keys) {
    cleanup_config struct config *config = config_of("listeners: {a: {listen: 0, %s}}", keys);
    return __builtin_popcount(pipeline_stages(&config->listeners[0]));
}

Test(pipeline, a_listener_has_only_the_handlers_that_it_needs) {
    const int for_echo = handlers_for("mode: echo");
    cr_expect_eq(handlers_for("to: 1"), for_echo + 1);
    cr_expect_eq(handlers_for("routes: {a.example: 1}"), for_echo + 2);
    cr_expect_eq(handlers_for("mode: echo, accept_proxy: [10.0.0.0/8]"), for_echo + 2);
}

static bool gets_in(const char *from) {
    const size_t before = worker->load;
    open_tcp_client(from);
    return worker->load > before;
}

Test(pipeline, deny_wins_over_allow_and_the_denied_use_up_no_limit) {
    start_listener("mode: echo, allow: [10.0.0.0/8], deny: [10.9.0.0/16], "
                   "limits: {accept_rate: 1/s}");
    cr_expect(!gets_in("10.9.0.1") && !gets_in("11.0.0.1") && gets_in("10.8.0.1"));
    cr_expect_eq(count(REJECTED_DENIED), 2);
}

Test(pipeline, places_come_back_when_connections_end) {
    start_listener("mode: echo, limits: {connections: 3, per_source: 2}");
    cr_expect(gets_in("10.0.0.1") && gets_in("10.0.0.1") && !gets_in("10.0.0.1"));
    cr_expect(gets_in("10.0.0.2") && !gets_in("10.0.0.3"));
    cr_expect(count(REJECTED_PER_SOURCE) == 1 && count(REJECTED_CONNECTIONS) == 1);
    while (newest())
        connection_close(newest(), CLOSED_KILLED);
    cr_expect(!listener.account->sources && listener.account->admitted == 0);
    cr_expect(workers.gate.inside == 0 && listener.lease->holders == 1);
    cr_expect(gets_in("10.0.0.1"));
}

Test(pipeline, the_accept_rate_allows_a_burst_of_one_second) {
    start_listener("mode: echo, limits: {accept_rate: 2/s}");
    pass_time(HOUR);
    cr_expect(gets_in("10.0.0.1") && gets_in("10.0.0.1") && !gets_in("10.0.0.1"));
    pass_time(SECOND / 2);
    cr_expect(gets_in("10.0.0.1") && !gets_in("10.0.0.1"));
    cr_expect_eq(count(REJECTED_ACCEPT_RATE), 2);
}

Test(pipeline, a_dribbled_header_is_cut_at_the_handshake_timeout) {
    start_listener("mode: echo, accept_proxy: [127.0.0.1], timeouts: {handshake: 3s}");
    const int client = open_unix_client();
    for (const char *letter = "PRO"; *letter; letter++) {
        cr_assert(newest());
        put_text(client, (char[]){*letter, '\0'});
        let_pass(SECOND);
    }
    cr_expect(count(CLOSED_HANDSHAKE_TIMEOUT) == 1 && worker->buffers.bytes_held == 0);
}

Test(pipeline, a_route_is_the_exact_name_then_the_longest_wildcard_then_any) {
    static const char *const cases[][2] = {
        {"api.example.com", "front:api.example.com"},
        {"x.api.example.com", "front:*.api.example.com"},
        {"x.y.z.example.com", "front:*.example.com"},
        {"example.com", "front:*"},
        {"notexample.com", "front:*"},
        {"", "front:*"},
    };
    start_listener("to: server, routes: {'*': 1, '*.example.com': 2, '*.api.example.com': 3, "
                   "api.example.com: 4}");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        cr_expect_str_eq(listener_route(&listener, cases[i][0])->name, cases[i][1]);
}

Test(pipeline, the_longest_name_without_a_route_gets_none) {
    start_listener("to: server, routes: {'*.example.com': 2}");
    char name[HOST_MAX + 1] = "";
    memset(name, '.', HOST_MAX);
    cr_expect_null(listener_route(&listener, name));
}
