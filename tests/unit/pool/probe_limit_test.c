/* Checks of servers that never reply, so that each lasts until its timeout. */
#include "unit/pool/one_pool.h"

static unsigned ports[3];

static void set_up(void) {
    one_pool_start();
    for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
        struct address address;
        listen_on_loopback(&address);
        ports[i] = address_port(&address);
    }
    configure("servers: [%u, %u, %u], check: {interval: 1h, timeout: 5s, expect: pong}", ports[0],
              ports[1], ports[2]);
    probe_limit = 2;
    pools_start(&pools);
    pass_time(SECOND);
}

TestSuite(probe_limit, .init = set_up);

Test(probe_limit, a_check_past_the_limit_starts_when_another_ends) {
    const struct server *last = pool->set->sources[2].members.items[0].server;
    cr_expect(pools.probe_count == 2 && !last->probe);
    for (int i = 0; i < 5; i++)
        pass_time(SECOND);
    turn();
    cr_expect(pools.probe_count == 1 && last->probe);
    cr_expect_eq(last->health, HEALTH_UNKNOWN, "its time in the queue is no failure");
}

Test(probe_limit, removed_servers_leave_the_queue_and_free_their_places) {
    configure("servers: [%u]", ports[0]);
    turn();
    cr_expect(pools.probe_count == 0 && TAILQ_EMPTY(&pools.checks_due));
}
