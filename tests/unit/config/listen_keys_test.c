/* Port ranges, and a Unix listener's mode. */
#include "unit/config/loading.h"

#define MAPPED(listen, to) "listeners: {a: {listen: " listen ", to: " to "}}\n"
#define TWO(first, second)                                                                         \
    "listeners: {a: {listen: " first ", to: 1}, b: {listen: " second ", to: 1}}\n"

Test(config_port_ranges, have_one_spelling) {
    static const char *const cases[][2] = {{"8000-8010", "8000-8010"},
                                           {"*:1-65535", ":1-65535"},
                                           {"DB:080-81", "db:80-81"},
                                           {"[::1]:80-81", "[::1]:80-81"},
                                           {"10.0.0.1:80-80", "10.0.0.1:80"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct config *config = loaded_flags("--echo", cases[i][0]);
        cr_expect_str_eq(spelled(&config->listeners->listen->address), cases[i][1]);
    }
}

Test(config_port_ranges, mistakes) {
    expect_errors(
        {MAPPED("8010-8000", "1"), "runs upwards"}, {MAPPED("0-10", "1"), "runs upwards"},
        {MAPPED("8000-65536", "1"), "up to 65535"}, {MAPPED("8000-", "1"), "up to 65535"},
        {MAPPED("10-19", "20-30"), "10-19 has 10 ports, but its server 127.0.0.1:20-30 has 11"},
        {MAPPED("[10-19, 21]", "30-39"), "21 has 1 port,"},
        {MAPPED("10-19", "[20-29, 30-40]"), "the pool's first has 10"},
        {MAPPED("10-19", "20-29, routes: {a.test: 30-40}"), "has 11"},
        {MAPPED("10-19", "20-29, protocol: postgres"), "cancel requests"},
        {MAPPED("[10-19, 127.0.0.2:15-24]", "30-39"), "port 15 has another place"},
        {TWO("10-19", "':19-30'"), "overlaps 10-19"}, {TWO("15", "10-19"), "overlaps 15"},
        {TWO("0.0.0.0:10-19", "10.0.0.1:15-16"), "overlaps"},
        {TWO("10.0.0.1:1-40000", "10.0.0.2:1-40000"), "more than 65535 ports"},
        {"metrics: 90-91\n" ANY_LISTENER, "not a range"});
    loaded(TWO("10-19", "[20-29, 127.0.0.2:10-19]"));
}

Test(config_port_ranges, a_pool_may_be_named_like_one) {
    const struct config *config = loaded(MAPPED("1", "10-20") "pools: {10-20: db:5}");
    cr_assert_eq(config->pool_count, 1);
    cr_assert_str_eq(spelled(&config->listeners->to->servers->address), "db:5");
    cr_assert_str_eq(loaded(MAPPED("1", "0-0") "pools: {0-0: db:5}")->listeners->to->name, "0-0");
}

Test(config_port_ranges, a_file_may_be_named_like_one, .init = enter_scratch,
     .fini = scratch_remove) {
    const char *const names[] = {"01-02", "01-01"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *path = file_write("f", MAPPED("1", "2") "log: {access: %s}", names[i]);
        expect_contains(loaded_flags("-c", path)->log.access, names[i]);
    }
}

Test(config_port_ranges, hash_like_their_hosts_plain_port) {
    const struct config *config = loaded(
        ANY_LISTENER
        "defaults: {balance: source_hash}\n"
        "pools: {data: [a:10-19, b:10-19, {address: c:10-19, hash_port: 7}, d:10-19, d:20-29],\n"
        "        control: [b:2121, a:21, c:21, d:21]}");
    static const unsigned expected[] = {21, 2121, 7, 0, 0};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        cr_expect_eq(config->pools[0].servers[i].hash_port, expected[i]);
}

Test(config_unix, a_mode_is_always_octal) {
    static const char *const spellings[] = {"660", "0660", "'0660'", "\"660\"", "0o660"};
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        cleanup_free char *text = format(WITH_LISTENER("unix: {mode: %s}"), spellings[i]);
        cr_expect_eq(loaded(text)->listeners->unix_socket.mode, 0660);
    }
    expect_errors({WITH_LISTENER("unix: {mode: 432}"), "octal"},
                  {WITH_LISTENER("unix: {mode: 680}"), "octal"},
                  {WITH_LISTENER("unix: {mode: 4770}"), "octal"},
                  {WITH_LISTENER("group: users"), "under \"unix\""});
    cr_expect(strstr(refused(WITH_LISTENER("mode: 0660")), "unix: {mode: 660}"));
}
