#include "base/cidr.h"

#include <criterion/criterion.h>

static bool contains(const char *range, const char *address) {
    struct cidr cidr;
    struct ip ip;
    cr_assert(cidr_parse(range, &cidr, NULL) == 0 && ip_parse(address, &ip, NULL) == 0);
    return cidr_contains(&cidr, &ip);
}

Test(cidr, spellings) {
    const char *const cases[][2] = {
        {"10.0.0.0/8", "10.0.0.0/8"},
        {"10.1.2.3", "10.1.2.3/32"},
        {"0.0.0.0/0", "0.0.0.0/0"},
        {"::/0", "::/0"},
        {"2001:DB8:0::/32", "2001:db8::/32"},
        {"::1", "::1/128"},
        {"::ffff:10.0.0.0/104", "10.0.0.0/8"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct cidr cidr;
        cr_assert_eq(cidr_parse(cases[i][0], &cidr, NULL), 0, "%s", cases[i][0]);
        cr_assert_str_eq(cidr_format(&cidr, (char[ADDRESS_TEXT_MAX]){0}), cases[i][1]);
    }
}

Test(cidr, mistakes) {
    const char *const bad[] = {
        "",       "/8",         "10/8",        "10.0.0.0/",   "10.0.0.0/33",  "10.0.0.0/264",
        "::/129", "10.1.2.3/8", "010.0.0.0/8", "example.com", "::ffff:0:0/8", "10.0.0.0/8/8"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_assert_lt(cidr_parse(bad[i], &(struct cidr){0}, NULL), 0, "%s", bad[i]);
}

Test(cidr, edges_and_families) {
    cr_assert(contains("10.0.0.0/9", "10.127.255.255"));
    cr_assert_not(contains("10.0.0.0/9", "10.128.0.0"));
    cr_assert_not(contains("10.0.0.0/9", "9.255.255.255"));
    cr_assert(contains("10.0.0.0/8", "::ffff:10.0.0.1"));
    cr_assert(contains("::/0", "ffff::1"));
    cr_assert_not(contains("::/0", "10.0.0.1"));
    cr_assert_not(contains("0.0.0.0/0", "::1"));
}

/* Few bits vary, so that ranges nest, touch and repeat. */
static struct ip random_ip(unsigned *seed) {
    struct ip ip = rand_r(seed) % 2 ? ip_from_v4((uint8_t[4]){10}) : (struct ip){0};
    ip.bytes[15] = (uint8_t)rand_r(seed);
    ip.bytes[14] = (uint8_t)(rand_r(seed) % 2);
    return ip;
}

static struct cidr random_range(unsigned *seed) {
    if (rand_r(seed) % 50 == 0)
        return (struct cidr){0};
    struct cidr cidr = {random_ip(seed), (uint8_t)(128 - rand_r(seed) % 8)};
    cidr.network.bytes[15] &= (uint8_t)(0xff << (128 - cidr.bits));
    return cidr;
}

Test(cidr, a_set_agrees_with_asking_each_range) {
    for (unsigned round = 0; round < 200; round++) {
        unsigned seed = round;
        struct cidr ranges[40];
        const size_t count = round % ARRAY_SIZE(ranges);
        for (size_t i = 0; i < count; i++)
            ranges[i] = random_range(&seed);
        cleanup_free struct cidr_set *set = cidr_set_new(ranges, count);
        size_t wrong = 0;
        for (int probe = 0; probe < 300; probe++) {
            const struct ip ip = random_ip(&seed);
            bool expected = false;
            for (size_t i = 0; i < count; i++)
                expected |= cidr_contains(&ranges[i], &ip);
            wrong += cidr_set_contains(set, &ip) != expected;
        }
        cr_assert_eq(wrong, 0, "seed %u", round);
    }
}
