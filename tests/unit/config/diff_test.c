#include "unit/config/loading.h"

static void expect_diff(const char *before_text, const char *after_text, const char *expected) {
    cleanup_buffer struct buffer lines = {0};
    cleanup_config struct config *before =
        config_parse("f", before_text, strlen(before_text), &lines);
    cr_assert(before, "%s", lines.data);
    config_diff(before, loaded(after_text), &lines);
    cr_assert_str_eq(buffer_text(&lines), expected);
}

Test(config_diff, spelling_is_no_difference) {
    expect_diff(WITH_LISTENER("keepalive: 90s, deny: [10.0.0.1, '::/0']"),
                WITH_LISTENER("deny: ['::/0', 10.0.0.1/32], keepalive: 1.5m"), "");
}

Test(config_diff, values) {
    expect_diff("metrics: 9\n" WITH_LISTENER("timeouts: {half_closed: 1s}"),
                "threads: {workers: 2}\n" WITH_LISTENER(
                    "timeouts: {idle: 10m, half_closed: 1s}, limits: {per_source: 3}"),
                "threads.workers auto -> 2\n"
                "metrics 9 -> unset\n"
                "listener a: timeouts.idle 1h -> 10m\n"
                "listener a: limits.per_source unset -> 3\n");
}

Test(config_diff, listeners_and_routes) {
    expect_diff("listeners: {a: {listen: 1, routes: {x: p, y: p}}, b: {listen: 2, to: 3}}\n"
                "pools: {p: 4, q: 5}",
                "listeners: {c: {listen: 2, to: q}, a: {listen: ':1', routes: {x: q}, to: p}}\n"
                "pools: {p: 4, q: 5}",
                "listener b: removed\n"
                "listener c: added\n"
                "listener a: listen 1 removed\n"
                "listener a: listen :1 added\n"
                "listener a: to unset -> p\n"
                "listener a: route y removed\n"
                "listener a: route x p -> q\n"
                "pool b: removed\n");
}

Test(config_diff, servers) {
    expect_diff(WITH_POOL("servers: [a:1, b:1, c:1]"),
                WITH_POOL("servers: [c:1, {address: b:1, weight: 2}, d:1]"),
                "pool a: server a:1 removed\n"
                "pool a: server b:1 weight 1 -> 2\n"
                "pool a: server d:1 added\n"
                "pool a: servers reordered\n");
}

Test(config_diff, switches_and_secrets) {
    expect_diff(ANY_LISTENER, WITH_LISTENER("allow: []"), "listener a: allow off -> on\n");
    expect_diff(WITH_CHECK("fall: 9"), ANY_LISTENER, "pool a: check on -> off\n");
    expect_diff(WITH_CHECK("send: \"a\\0b\""), WITH_CHECK("send: \"a\\0\\n\""),
                "pool a: check.send (hidden) -> (hidden)\n");
    expect_diff(WITH_CHECK("http: '/a?key=1'"), WITH_CHECK("http: /b, expect: c"),
                "pool a: check.http (hidden) -> (hidden)\n"
                "pool a: check.expect unset -> (hidden)\n");
}

Test(config_diff, thousands_of_changes_stay_readable) {
    cleanup_buffer struct buffer text = {0};
    cleanup_buffer struct buffer expected = {0};
    buffer_puts(&text, "listeners: {a: {listen: 1, to: [2");
    for (int i = 0; i < 5000; i++)
        buffer_printf(&text, ", s%d:1", i);
    buffer_puts(&text, "]}}");
    for (int i = 0; i < 20; i++)
        buffer_printf(&expected, "pool a: server s%d:1 added\n", i);
    buffer_puts(&expected, "pool a: servers: 4980 more added\n");
    expect_diff(ANY_LISTENER, text.data, expected.data);
}
