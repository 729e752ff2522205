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
        cr_expect_str_eq(listener_route(listener, cases[i][0])->name, cases[i][1]);
}

Test(listener, the_longest_name_without_a_route_gets_none) {
    start_listener("to: server, routes: {'*.example.com': 2}");
    char name[HOST_MAX + 1] = "";
    memset(name, '.', HOST_MAX);
    cr_expect_null(listener_route(listener, name));
}
