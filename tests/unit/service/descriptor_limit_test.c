#include "service/descriptor_limit.h"

#include <criterion/criterion.h>
#include <sys/resource.h>

static struct descriptor_budget budget_under(rlim_t soft, struct descriptor_uses uses) {
    struct rlimit limit;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = soft;
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    return descriptor_budget(&uses);
}

Test(descriptor_limit, sockets_checks_and_servers_come_out_of_the_connections) {
    struct descriptor_uses uses = {.workers = 2, .bosses = 1};
    const size_t for_echo = budget_under(1024, uses).connections;
    cr_expect_eq(for_echo, 1024 - 96 - 2 - 2 * (3 + 2 * 16), "spares, a boss, workers and pipes");
    uses.sockets = 10;
    uses.checks = 20;
    cr_expect_eq(budget_under(1024, uses).connections, for_echo - 30);
    uses.has_pools = true;
    cr_expect_eq(budget_under(1024, uses).connections, (for_echo - 30) / 2);
}

Test(descriptor_limit, connections_get_half_of_what_sockets_leave_and_at_least_one) {
    struct descriptor_uses uses = {.workers = 64, .sockets = 24, .checks = 5000};
    cr_expect_eq(budget_under(1024, uses).connections, 500);
    uses.sockets = 2000;
    cr_expect_eq(budget_under(1024, uses).connections, 1);
    cr_expect_eq(descriptor_pipes_per_worker(64), 1);
}

Test(descriptor_limit, probes_get_what_connections_leave_and_always_a_few) {
    const struct descriptor_budget budget = {
        .shared = 900, .per_connection = 2, .connections = 400};
    cr_expect_eq(descriptor_budget_probes(&budget, 100, 0), 700);
    cr_expect_eq(descriptor_budget_probes(&budget, 5000, 0), 100);
    cr_expect_eq(descriptor_budget_probes(&budget, 5000, 430), 40);
    cr_expect_eq(descriptor_budget_probes(&budget, 5000, 5000), 8);
}
