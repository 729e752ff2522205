#include "unit/connection/one_worker.h"

Test(listener, a_route_is_the_exact_name_then_the_longest_wildcard_then_any) {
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
        cr_expect_str_eq(listener_route(listener, cases[i][0], NULL)->pool->name, cases[i][1]);
}

Test(listener, the_longest_name_without_a_route_gets_none) {
    start_listener("to: server, routes: {'*.example.com': 2}");
    char name[HOST_MAX + 1] = "";
    memset(name, '.', HOST_MAX);
    cr_expect_null(listener_route(listener, name, NULL));
}

static const char *pool_for(const char *name, const char *protocols) {
    struct hello_alpn offered = {.length = strlen(protocols)};
    memcpy(offered.list, protocols, offered.length);
    return listener_route(listener, name, &offered)->pool->name;
}

Test(listener, the_first_route_that_fits_wins_and_none_leads_to_the_next_name) {
    start_listener("to: server, routes: {a.test: [{to: 1, alpn: h2}, {to: 2, alpn: [x, mqtt]}], "
                   "b.test: {to: 3, passthrough: true}, '*': 4}");
    cr_expect_str_eq(pool_for("a.test", "\4mqtt\2h2"), "front:a.test:1");
    cr_expect_str_eq(pool_for("a.test", "\3h2c\4mqtt"), "front:a.test:2");
    cr_expect_str_eq(pool_for("a.test", "\1h"), "front:*");
    cr_expect_str_eq(pool_for("b.test", ""), "front:b.test");
    cr_expect_str_eq(listener_route(listener, "b.test", NULL)->pool->name, "front:*");
}
