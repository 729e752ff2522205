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

static struct cidr host_numbered(size_t number) {
    return (struct cidr){ip_from_v4((uint8_t[]){10, 0, (uint8_t)(number >> 8), (uint8_t)number}),
                         128};
}

static void fill(nanos expires) {
    int result = 0;
    for (size_t i = 0; i < BLOCKLIST_MAX; i++)
        result |= blocklist_add(&list, &(struct block){host_numbered(i), expires});
    cr_assert_eq(result, 0);
}

Test(blocklist, a_full_list_refuses_only_new_sources) {
    fill(NEVER);
    cr_expect_eq(block("11.0.0.1", 0), -E2BIG);
    cr_expect_eq(block("10.0.0.1", MINUTE), 0);
    cr_expect(is_blocked("10.0.20.20") && !is_blocked("11.0.0.1"));
}

Test(blocklist, filling_and_emptying_it_takes_little_cpu) {
    const clock_t before = clock();
    fill(simulated_now + MINUTE);
    for (size_t i = 0; i < BLOCKLIST_MAX; i += 2) {
        const struct cidr source = host_numbered(i);
        blocklist_remove(&list, &source);
    }
    cr_assert_eq(list.count, BLOCKLIST_MAX / 2);
    while (list.count > 0)
        pass_time(MINUTE);
    cr_expect_lt(clock() - before, CLOCKS_PER_SEC);
}

Test(blocklist, blocks_are_listed_in_the_order_they_were_added) {
    block("10.0.0.3", 0);
    block("10.0.0.1", 0);
    block("10.0.0.4", 0);
    block("10.0.0.2", 0);
    unblock("10.0.0.4");
    int order = 0;
    hash_for_each (entry, list.entries)
        order = 10 * order + entry->block.source.network.bytes[15];
    cr_expect_eq(order, 312);
}

Test(blocklist, every_prefix_length_matches_as_a_range_does) {
    const char *const addresses[] = {"255.255.255.255", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"};
    for (size_t family = 0; family < ARRAY_SIZE(addresses); family++) {
        const struct ip ones = ip_of(addresses[family]);
        struct cidr range = {ones, 128};
        for (int bit = 127; bit >= (ip_is_v4(&ones) ? 96 : 0); bit--) {
            cr_assert_eq(blocklist_add(&list, &(struct block){range, NEVER}), 0);
            struct cidr wider = {range.network, (uint8_t)bit};
            wider.network.bytes[bit / 8] ^= 0x80 >> bit % 8;
            cr_assert(blocklist_contains(&list, &ones), "/%d", range.bits);
            cr_assert_not(blocklist_contains(&list, &wider.network), "/%d", range.bits);
            cr_assert_eq(blocklist_remove(&list, &range), 0);
            range = wider;
        }
    }
}

Test(blocklist, a_range_covers_only_its_own_family) {
    block("::/0", 0);
    cr_expect(is_blocked("2001:db8::1") && !is_blocked("10.0.0.1"));
    unblock("::/0");
    block("0.0.0.0/0", 0);
    cr_expect(!is_blocked("2001:db8::1") && is_blocked("10.0.0.1"));
}
