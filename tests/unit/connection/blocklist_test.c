#include "connection/blocklist.h"

#include <errno.h>

#include "unit/fixtures.h"
#include "unit/simulation.h"

static struct blocklist list;

static void set_up(void) {
    simulation_start();
    blocklist_init(&list, simulated_loop);
}

TestSuite(blocklist, .init = set_up, .fini = simulation_stop);

/* A duration of 0 is for ever. */
static int block(const char *source, nanos duration) {
    return blocklist_add(&list,
                         &(struct block){cidr_of(source), clock_deadline(simulated_now, duration)});
}

static int unblock(const char *text) {
    const struct cidr source = cidr_of(text);
    return blocklist_remove(&list, &source);
}

static bool is_blocked(const char *text) {
    const struct ip ip = ip_of(text);
    return blocklist_contains(&list, &ip);
}

Test(blocklist, a_block_is_lifted_only_as_it_was_written) {
    cr_assert(block("10.0.0.0/8", 0) == 0 && block("10.1.0.0/16", 0) == 0);
    cr_expect_eq(unblock("10.0.0.0/9"), -ENOENT);
    cr_expect(is_blocked("10.2.0.1") && !is_blocked("11.0.0.1"));
    cr_expect_eq(unblock("10.0.0.0/8"), 0);
    cr_expect(!is_blocked("10.2.0.1") && is_blocked("10.1.0.1"));
}

Test(blocklist, each_block_expires_on_time) {
    block("10.0.0.1", HOUR);
    block("10.0.0.2", MINUTE);
    pass_time(MINUTE - 1);
    cr_expect(is_blocked("10.0.0.2"));
    pass_time(1);
    cr_expect(!is_blocked("10.0.0.2") && is_blocked("10.0.0.1"));
    pass_time(HOUR);
    cr_expect(!is_blocked("10.0.0.1") && list.count == 0);
}

Test(blocklist, blocking_again_replaces_the_expiry) {
    block("10.0.0.1", MINUTE);
    block("10.0.0.1", 0);
    pass_time(DAY);
    cr_expect(is_blocked("10.0.0.1") && list.count == 1);
}

Test(blocklist, a_full_list_refuses_only_new_sources) {
    static struct block blocks[BLOCKLIST_MAX];
    for (size_t i = 0; i < BLOCKLIST_MAX; i++) {
        const uint8_t bytes[] = {10, 0, (uint8_t)(i >> 8), (uint8_t)i};
        blocks[i] = (struct block){{ip_from_v4(bytes), 128}, NEVER};
    }
    cr_assert_eq(blocklist_replace(&list, blocks, BLOCKLIST_MAX), 0);
    cr_expect_eq(block("11.0.0.1", 0), -E2BIG);
    cr_expect_eq(block("10.0.0.1", MINUTE), 0);
    cr_expect(is_blocked("10.0.20.20") && !is_blocked("11.0.0.1"));
}
