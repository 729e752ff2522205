#include "base/address.h"

#include <string.h>

#include "unit/fixtures.h"

static char text[ADDRESS_TEXT_MAX];

Test(address, a_mapped_client_is_the_same_as_a_plain_one) {
    const struct ip plain = ip_of("10.1.2.3");
    const struct ip mapped = ip_of("::ffff:10.1.2.3");
    cr_expect(ip_equal(&plain, &mapped));
    cr_expect_str_eq(ip_format(&mapped, text), "10.1.2.3");

    struct address accepted = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(80)}};
    memcpy(&accepted.v6.sin6_addr, mapped.bytes, sizeof mapped.bytes);
    const struct peer peer = address_peer(&accepted);
    cr_expect_str_eq(peer_format(&peer, text), "10.1.2.3:80");
    cr_expect_eq(address_from_ip(&peer.ip, 80).any.sa_family, AF_INET);
}

Test(address, kinds_of_ip) {
    static const struct {
        const char *text;
        bool is_v4, is_loopback, is_wildcard;
    } cases[] = {
        {"127.0.0.1", true, true, false},  {"127.255.0.9", true, true, false},
        {"128.0.0.1", true, false, false}, {"0.0.0.0", true, false, true},
        {"::1", false, true, false},       {"::", false, false, true},
        {"::7f00:1", false, false, false}, {"2001:db8::1", false, false, false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct ip ip = ip_of(cases[i].text);
        cr_expect(ip_is_v4(&ip) == cases[i].is_v4 && ip_is_loopback(&ip) == cases[i].is_loopback &&
                      ip_is_wildcard(&ip) == cases[i].is_wildcard,
                  "%s", cases[i].text);
    }
}

Test(address, only_plain_spellings_parse) {
    static const char *const wrong[] = {"",           "10.1",      "010.0.0.1", "0x7f.0.0.1",
                                        "10.0.0.256", "10.0.0.1 ", "[::1]",     "1::2::3"};
    struct ip ip;
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        cr_expect(ip_parse(wrong[i], &ip, NULL) < 0, "%s", wrong[i]);
}

Test(address, each_spelling_comes_back_and_equals_only_itself) {
    static const char *const spellings[] = {
        "10.0.0.1:80",    "10.0.0.1:81",    "10.0.0.2:80",
        "[::1]:80",       "unix:/run/a",    "[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff]:65535",
        "unix:/run/ab",   "[fe80::1]:80",   "[fe80::1%a]:80",
        "[fe80::1%b]:80", "[fe80::1%1]:80", "[fe80::1%2]:80"};
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        const struct address address = address_of(spellings[i]);
        cr_expect_str_eq(address_format(&address, text), spellings[i]);
        for (size_t j = 0; j < ARRAY_SIZE(spellings); j++) {
            const struct address other = address_of(spellings[j]);
            cr_expect_eq(address_equal(&address, &other), i == j);
        }
    }
}

Test(address, a_path_without_a_terminator_is_shown_whole) {
    struct address address = {.local.sun_family = AF_UNIX};
    memset(address.local.sun_path, 'p', sizeof address.local.sun_path);
    cr_expect_eq(strlen(address_format(&address, text)), 5 + sizeof address.local.sun_path);
    const struct peer peer = address_peer(&address);
    cr_expect_str_eq(peer_format(&peer, text), "unix");
}

Test(address, another_port_keeps_the_host_and_the_zone) {
    static const char *const cases[][2] = {
        {"10.0.0.1:80", "10.0.0.1:81"},
        {"[fe80::2%eth0]:80", "[fe80::2%eth0]:81"},
        {"[fe80::2%7]:80", "[fe80::2%7]:81"},
        {"unix:/run/a", "unix:/run/a"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct address before = address_of(cases[i][0]),
                             after = address_with_port(&before, 81);
        cr_expect_str_eq(address_format(&after, text), cases[i][1]);
    }
}

Test(address, a_resolved_zone_equals_both_its_name_and_its_index) {
    cleanup_close int fd = socket(AF_INET, SOCK_STREAM, 0);
    const struct address forms[] = {address_of("[fe80::2%lo]:80"), address_of("[fe80::2%1]:80")};
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        struct address resolved = forms[i];
        cr_assert_eq(address_resolve_zone(&resolved, fd), 0);
        cr_expect(address_equal(&resolved, &forms[0]) && address_equal(&resolved, &forms[1]));
    }
    struct address missing = address_of("[fe80::2%nowhere0]:80");
    cr_expect_eq(address_resolve_zone(&missing, fd), -ENODEV);
}
