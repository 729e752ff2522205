/* The address rules and the listener's limits, which depend on each other's order. */
#include "unit/connection/one_worker.h"

static bool gets_in(const char *from) {
    const size_t before = worker->load;
    open_tcp_client(from);
    return worker->load > before;
}

Test(admission, deny_wins_over_allow_and_the_denied_use_up_no_limit) {
    start_listener("mode: echo, allow: [10.0.0.0/8], deny: [10.9.0.0/16], "
                   "limits: {accept_rate: 1/s}");
    cr_expect(!gets_in("10.9.0.1") && !gets_in("11.0.0.1") && gets_in("10.8.0.1"));
    cr_expect_eq(count(REJECTED_DENIED), 2);
}

Test(admission, places_come_back_when_connections_end) {
    start_listener("mode: echo, limits: {connections: 3, per_source: 2}");
    cr_expect(gets_in("10.0.0.1") && gets_in("10.0.0.1") && !gets_in("10.0.0.1"));
    cr_expect(gets_in("10.0.0.2") && !gets_in("10.0.0.3"));
    cr_expect(count(REJECTED_PER_SOURCE) == 1 && count(REJECTED_CONNECTIONS) == 1);
    while (newest())
        connection_close(newest(), CLOSED_KILLED);
    cr_expect(!listener->terms->stats->sources && listener->terms->stats->admitted == 0);
    cr_expect(worker->workers->limit.open == 0 && listener->reference.count == 1);
    turn();
    cr_expect_eq(listener->terms->reference.count, 1);
    cr_expect(gets_in("10.0.0.1"));
}

Test(admission, the_accept_rate_allows_a_burst_of_one_second) {
    start_listener("mode: echo, limits: {accept_rate: 2/s}");
    pass_time(HOUR);
    cr_expect(gets_in("10.0.0.1") && gets_in("10.0.0.1") && !gets_in("10.0.0.1"));
    pass_time(SECOND / 2);
    cr_expect(gets_in("10.0.0.1") && !gets_in("10.0.0.1"));
    cr_expect_eq(count(REJECTED_ACCEPT_RATE), 2);
}
