/* Well-formed YAML that says something wrong. */
#include "unit/config/loading.h"

#define WITH_NAME(name) "listeners: {" name ": {listen: 1, to: 2}}"
#define LISTENING(addresses) "listeners: {a: {mode: echo, listen: [" addresses "]}}\n"

Test(config_errors, one_run_reports_all_in_file_order) {
    cr_assert_str_eq(refused("pools:\n"
                             "  primary: {servers: [db:1], retries: 99}\n"
                             "listeners:\n"
                             "  a:\n"
                             "    listen: 127342\n"
                             "    to: primry\n"
                             "    timeouts: {idle: 30}\n"
                             "thread: {}\n"),
                     "f:2:39: retries \"99\": expected a whole number from 0 to 16\n"
                     "f:5:13: listen \"127342\": a port is a decimal number up to 65535\n"
                     "f:6:9: unknown pool \"primry\"; did you mean \"primary\"?\n"
                     "f:7:22: idle \"30\": a duration needs a unit; write 30s, 30ms, 30m or 30h\n"
                     "f:8:1: unknown key \"thread\"; did you mean \"threads\"?\n");
}

Test(config_errors, keys) {
    expect_errors({WITH_LISTENER("idle: 1s"), "it belongs under \"timeouts\""},
                  {WITH_LISTENER("balance: source_hash"), "it belongs under \"to\""},
                  {WITH_LISTENER("limits: {speed: 1}"), "one of connections, per_source, accept_"},
                  {"listeners: {a: {lisen: 1, to: 2}}", "did you mean \"listen\"?"},
                  {"listeners: {a: {listen: 1, too: 2}}", "did you mean \"to\"?"},
                  {"listeners: {listen: 1}", "one level down, under the listener's name"},
                  {"listeners: {a: {to: 1}}", "this listener needs the key \"listen\""},
                  {"listeners: {a: }", "this listener needs the key \"listen\""},
                  {WITH_POOL("retries: 1"), "this pool needs the key \"servers\""},
                  {WITH_POOL("servers: [{weight: 1}]"), "this server needs the key \"address\""});
}

Test(config_errors, shapes) {
    expect_errors({WITH_LISTENER("keepalive: [1s]"), "expected a single value, but found a list"},
                  {WITH_LISTENER("timeouts: 5s"), "timeouts: expected lines of"},
                  {WITH_LISTENER("routes: [a]"), "routes: expected lines of"},
                  {WITH_LISTENER("routes: {a: }"), "route has no value"},
                  {WITH_LISTENER("keepalive: "), "keepalive has no value"},
                  {WITH_LISTENER("allow: "), "allow is empty, which is ambiguous"},
                  {WITH_LISTENER("allow: [~]"), "this item is empty"},
                  {WITH_POOL("servers: 2, check: "), "check is empty, which is ambiguous"},
                  {WITH_POOL("servers: 2, check: icmp"), "expected true, false or a map"},
                  {WITH_POOL("servers: "), "or write [] for none"},
                  {LISTENING(""), "listen: the list is empty"});
}

Test(config_errors, values) {
    expect_errors(
        {"threads: {workers: 0}\n" ANY_LISTENER, "from 1 to 1024, or auto"},
        {"max_connections: 4294967297\n" ANY_LISTENER, "from 1 to 1000000000"},
        {"tuning: {splice: on}\n" ANY_LISTENER, "expected auto or off"},
        {"log: {access: true}\n" ANY_LISTENER, "expected off, stdout, stderr, syslog or a file"},
        {"log: {access: ~/log}\n" ANY_LISTENER, "~ is not expanded"},
        {"control: off\n" ANY_LISTENER, "expected a path"},
        {"control: c.sock\n" ANY_LISTENER, "expected an absolute path"},
        {"control: \"/a\\0b\"\n" ANY_LISTENER, "NUL"},
        {"listeners: {a: {listen: 1, mode: ecko}}", "expected proxy or echo"},
        {"listeners: {a: {listen: 1, to: db1.internal}}", "as in db1.internal:80"},
        {WITH_LISTENER("deny: 10.1.2.3/8"), "bits set past its prefix"},
        {WITH_LISTENER("limits: {accept_rate: 5}"), "such as 500/s"},
        {WITH_POOL("servers: 10.1:21"), "not an IP address"},
        {WITH_POOL("servers: 'db:0'"), "port 0 is only for listening"},
        {WITH_POOL("servers: ':80'"), "only for listening"},
        {WITH_POOL("servers: 'systemd:a'"), "only for listening"},
        {WITH_POOL("servers: 2, source: '10.0.0.1:0'"), "with no port"},
        {WITH_CHECK("tls: flase"), "expected true or false"},
        {WITH_CHECK("interval: off"), "cannot be off"},
        {WITH_CHECK("http: health"), "starts with /"},
        {WITH_CHECK("http: '/a b'"), "percent-encoded"},
        {WITH_CHECK("http: \"/\\r\\nHost:x\""), "percent-encoded"},
        {WITH_CHECK("expect: ''"), "1 to 4096 bytes"}, {WITH_CHECK("send: \"\\xd2\""), "!!binary"});
}

Test(config_errors, names) {
    expect_errors({WITH_NAME("a b"), "one word"}, {WITH_NAME("a/b"), "one word"},
                  {WITH_NAME("'a:b'"), "one word"}, {WITH_NAME("\"a\\u00a0\""), "one word"},
                  {WITH_NAME("\"a\\e[2J\\n\""), "listener \"a\\x1b[2J\\x0a\": a name is one word"},
                  {WITH_NAME("''"), "1 to 64 bytes"},
                  {WITH_NAME("a1234567890123456789012345678901234567890123456789012345678901234"),
                   "1 to 64 bytes"},
                  {ANY_LISTENER "pools: {80: [2]}", "read as a port"},
                  {WITH_LISTENER("routes: {'a.*.b': 3}"), "expected a server name"},
                  {WITH_LISTENER("routes: {'*.': 3}"), "expected a server name"},
                  {WITH_LISTENER("routes: {'a:443': 3}"), "expected a server name"},
                  {WITH_LISTENER("routes: {a.b: 3, A.b.: 4}"), "defined twice"});
}

Test(config_errors, contradictions) {
    expect_errors({WITH_LISTENER("mode: echo"), "an echo listener takes no \"to\""},
                  {"listeners: {a: {listen: 1, mode: echo, routes: {a: 2}}}", "no \"routes\""},
                  {"listeners: {a: {listen: 1, routes: {}}}", "nowhere to send clients"},
                  {ANY_LISTENER "pools: {a: [3]}", "there is already a pool \"a\""},
                  {WITH_POOL("servers: [2, '[::ffff:127.0.0.1]:2']"), "in this pool twice"},
                  {WITH_POOL("servers: [db:2, DB:2]"), "in this pool twice"},
                  {WITH_POOL("servers: [2, db:2], source: '::1'"), "which is IPv6"},
                  {WITH_POOL("servers: 'unix:/a', check: {port: 1}"), "has no port"},
                  {WITH_CHECK("http: /, send: x"), "not both"},
                  {WITH_CHECK("ca: /ca.pem"), "tls: true"});
}

Test(config_errors, overlapping_addresses) {
    expect_errors({LISTENING("7007, 127.0.0.1:7007"), "overlaps 7007, from f:1:38"},
                  {LISTENING("7007, ':7007'"), "overlaps 7007"},
                  {LISTENING("'*:7007', '[::1]:7007'"), "overlaps :7007"},
                  {LISTENING("'[::]:1', ':1'"), "overlaps [::]:1"},
                  {LISTENING("0.0.0.0:1, '[::ffff:10.0.0.1]:1'"), "overlaps 0.0.0.0:1"},
                  {LISTENING("db:1, ':1'"), "overlaps db:1"},
                  {LISTENING("unix:/a, unix:/a"), "overlaps unix:/a"},
                  {LISTENING("systemd:a, systemd:a"), "overlaps systemd:a"},
                  {LISTENING("1") "metrics: ':1'", "overlaps :1, from f:2:10"},
                  {LISTENING("unix:/a") "control: /a", "overlaps unix:/a, from f:2:10"},
                  {"control: /a\nmetrics: unix:/a\n" ANY_LISTENER, "f:2:10: address unix:/a"});
}
