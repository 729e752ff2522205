/* A check binds and dials nothing, so these addresses are only compared. */
#include <errno.h>

#include "unit/service/one_service.h"

TestSuite(proxy_loop, .init = one_service_start, .fini = one_service_stop);

static bool loops(const char *listeners) {
    const int result = prepare(FOR_CHECK, "listeners: {%s}", listeners);
    cr_assert(result == 0 || result == -EDEADLK, "%s", buffer_text(&candidate_errors));
    return result == -EDEADLK;
}

Test(proxy_loop, a_server_that_leads_back_is_refused_by_name) {
    cr_assert(loops("a: {listen: 1, to: [2, 1]}"));
    expect_contains(buffer_text(&candidate_errors), "proxy loop: server 127.0.0.1:1 ");
}

Test(proxy_loop, it_is_found_through_other_listeners_routes_and_unix_sockets) {
    cr_expect(loops("a: {listen: 1, to: 2}, b: {listen: 2, to: 3}, c: {listen: 3, to: 2}"));
    cr_expect(loops("a: {listen: 1, to: 2}, b: {listen: 2, to: 9, routes: {x.example: 1}}"));
    cr_expect(loops("a: {listen: 'unix:/run/a', to: 'unix:/run/a'}"));
}

Test(proxy_loop, a_wildcard_covers_this_hosts_addresses_only) {
    cr_expect(loops("a: {listen: ':1', to: '127.0.0.9:1'}"));
    cr_expect_not(loops("a: {listen: ':1', to: '203.0.113.77:1'}"));
    cr_expect_not(loops("a: {listen: 1, to: '127.0.0.9:1'}"));
}

Test(proxy_loop, chains_that_end_elsewhere_are_fine) {
    cr_expect_not(
        loops("a: {listen: 1, to: [2, 3]}, b: {listen: 2, to: 3}, c: {listen: 3, mode: echo}"));
}
