#include <errno.h>

#include "pool/host_name.h"
#include "unit/pool/one_pool.h"
#include "unit/saving.h"

static struct state_writer writer = {.fd = -1};
static struct state_reader reader;
static struct pools restored;
static struct client client;

TestSuite(pool_state, .init = one_pool_start);

static int restore(void) {
    read_back(&writer, &reader);
    pools_init(&restored, simulated_loop, pools.hooks);
    return pools_restore(&restored, &reader);
}

/* Afterwards `pool` is the restored one. */
static void save_and_restore(void) {
    pools_save_settings(&pools, &writer);
    pools_save_servers(&pools, &writer);
    cr_assert_eq(restore(), 0);
    pool = pools_find(&restored, "db");
    cr_assert(pool);
}

Test(pool_state, settings_health_marks_and_counts_carry_on) {
    configure("servers: [1, 2, 3, 4], check: true, retries: 7");
    set_health("ac", HEALTH_UP);
    set_health("b", HEALTH_DOWN);
    set_drained('c', true);
    arrive(&client);
    fail_and_retry(&client);
    save_and_restore();
    cr_expect(server('a')->connections == 1 && server('a')->failures == 1);
    cr_expect(pool->set->config->retries == 7 && restored.checked_count == 4 && !pool->is_removed);
    cr_expect_str_eq(server_state_name(server('b')), "down");
    cr_expect_str_eq(server_state_name(server('c')), "drained");
    cr_expect_str_eq(server_state_name(server('d')), "checking");
    cr_expect_str_eq(visits(3), "aaa");
}

Test(pool_state, a_name_keeps_its_answer_and_its_drain_mark) {
    configure("servers: ['db.example:1', 4]");
    answer_with("127.0.0.1:1", "127.0.0.2:1");
    pool->host_names->drained = true;
    save_and_restore();
    cr_expect(pool->listed_count == 3 &&
              server_named("127.0.0.2:1")->host_name == pool->host_names);
    answer_with("127.0.0.1:3", NULL);
    cr_expect_str_eq(visits(2), "dd");
}

Test(pool_state, a_failover_pool_stays_on_its_server) {
    configure("servers: [1, 2], check: true, balance: failover");
    set_health("a", HEALTH_DOWN);
    set_health("ba", HEALTH_UP);
    save_and_restore();
    cr_expect_str_eq(visits(2), "bb");
}

Test(pool_state, an_enable_outlasts_the_file_that_an_upgrade_applies) {
    configure("servers: [{address: 1, drain: true}]");
    set_drained('a', false);
    save_and_restore();
    configure("servers: [{address: 1, drain: true}]");
    cr_expect_str_eq(visits(1), "a");
}

Test(pool_state, clients_still_wait_for_a_name_without_an_answer) {
    configure("servers: ['db.example:1']");
    save_and_restore();
    cr_expect_str_eq(visits(1), "?");
}

Test(pool_state, a_removed_server_is_there_for_its_connections_only) {
    configure("servers: [1]");
    arrive(&client);
    configure("servers: [2]");
    save_and_restore();
    cr_assert(server('a'));
    cr_expect_eq(state_object(&reader, STATE_SERVER, client.request.server->number), server('a'));
    cr_expect_str_eq(visits(2), "bb");
}

Test(pool_state, a_pool_without_users_comes_back_removed_and_empty) {
    configure("servers: [1, 2]");
    arrive(&client);
    pool->is_removed = true;
    pool_put(pool);
    save_and_restore();
    cr_expect(pool->is_removed && pool->listed_count == 0 && server('a') && !server('b'));
}

Test(pool_state, a_server_without_its_pool_is_refused) {
    configure("servers: [1]");
    pools_save_servers(&pools, &writer);
    cr_expect_eq(restore(), -EBADMSG);
}
