/* What people write out of habit from other tools: it works, or the error names the true cause. */
#include <sys/stat.h>

#include "config/scalars.h"
#include "unit/config/loading.h"

#define NBSP "\u00a0"
#define BLOCK(lines) "listeners:\n  a:\n" lines
#define LISTEN(value) BLOCK("    to: 2\n    listen: " value "\n")
#define TO(value) BLOCK("    listen: 1\n    to: " value "\n")
#define CHECK(lines) TO("\n      servers: 2\n      check:\n        " lines)

TestSuite(config_mistakes, .init = enter_scratch, .fini = scratch_remove);

static const struct config *loaded_file(const char *text) {
    return loaded_flags("-c", file_write("main.yaml", "%s", text));
}

#define expect_sent(text, bytes) expect_sent_bytes(CHECK("send: " text), bytes, sizeof(bytes) - 1)

static void expect_sent_bytes(const char *text, const char *bytes, size_t length) {
    for (int pass = 0; pass < 2; pass++) {
        const struct config *config = loaded(text);
        const struct config_bytes *send = &config->pools->check.send;
        cr_expect(send->length == length && memcmp(send->data, bytes, length) == 0, "%s", text);
        text = printed(config);
    }
}

Test(config_mistakes, escapes_work_without_double_quotes) {
    expect_sent("'PING\\r\\n'", "PING\r\n");
    expect_sent("PING\\r\\n", "PING\r\n");
    expect_sent(">-\n          a\\tb\\0", "a\tb\0");
    expect_sent("'\\x00\\xD2\\x1f1'", "\0\xd2\x1f"
                                      "1");
    expect_sent("'a\\\\n\\d\\n\\'", "a\\n\\d\n\\");
    cr_expect_str_eq(loaded(CHECK("expect: '+PONG\\r\\n'"))->pools->check.expect.data, "+PONG\r\n");
}

/* Settings that were formatted by the program come back in a node with no style. */
Test(config_mistakes, a_node_with_no_style_is_taken_exactly) {
    static const char text[] = "a\\r\\n\xc3\xa9";
    const struct node node = {.kind = NODE_SCALAR, .text = text, .length = strlen(text)};
    cleanup(arena_free) struct arena store = {0};
    struct config_bytes bytes;
    cr_assert_eq(scalar_bytes.parse(
                     &(struct reading){&(struct loader){.store = &store}, .node = &node}, &bytes),
                 0);
    cr_assert_str_eq(bytes.data, text);
}

Test(config_mistakes, other_backslashes_stand_for_themselves) {
    expect_sent("'\\\\host\\share\\xyz'", "\\\\host\\share\\xyz");
    expect_sent("\"a\\\\n\"", "a\\n");
    expect_sent("!!binary XG4=", "\\n");
}

Test(config_mistakes, a_default_route_is_the_catch_all) {
    const char *const names[] = {"default", "Default", "_", "_default_"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        cleanup_free char *text = format(WITH_LISTENER("routes: {a.b: 3, %s: 4}"), names[i]);
        cr_expect_str_eq(loaded_file(text)->listeners->routes[1].name, "*", "%s", names[i]);
    }
    const struct config *both = loaded_file(WITH_LISTENER("routes: {default: 3, '*': 4}"));
    cr_expect_str_eq(both->listeners->routes[0].name, "default");

    /* An upgrade finds the running pools by the names that the printed settings give them. */
    cr_expect_str_eq(loaded(WITH_LISTENER("routes: {default: 3}"))->pools[1].name, "a:default");
}

Test(config_mistakes, access_log_destinations) {
    const char *const cases[][2] = {
        {"none", "off"},
        {"None", "off"},
        {"null", "off"},
        {"'null'", "off"},
        {"~", "off"},
        {"disabled", "off"},
        {"0", "off"},
        {"stdout", "stdout"},
        {"STDOUT", "stdout"},
        {"'-'", "stdout"},
        {"/dev/stdout", "stdout"},
        {"/dev/fd/1", "stdout"},
        {"/proc/self/fd/1", "stdout"},
        {"console", "stdout"},
        {"/dev/stderr", "stderr"},
        {"/dev/fd/2", "stderr"},
        {"/proc/self/fd/2", "stderr"},
        {"syslog", "syslog"},
        {"journal", "syslog"},
        {"journald", "syslog"},
        {"/dev/log", "syslog"},
        {"/dev/null", "/dev/null"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_free char *text = format("log: {access: %s}\n" ANY_LISTENER, cases[i][0]);
        const char *access = loaded(printed(loaded_file(text)))->log.access;
        cr_expect_str_eq(access ?: "off", cases[i][1], "%s", cases[i][0]);
    }
    const char *file = loaded_file("log: {access: ./syslog}\n" ANY_LISTENER)->log.access;
    cr_expect(file[0] == '/' && strcmp(strrchr(file, '/'), "/syslog") == 0, "%s", file);
    expect_errors({"log:\n  access: -\n", "write \"-\""},
                  {"log: {access: 'syslog://logs:514'}\n" ANY_LISTENER, "the local syslog socket"},
                  {"log: {access: 'syslog:server=logs'}\n" ANY_LISTENER, "the local syslog socket"},
                  {"log: {access: 'udp://logs:514'}\n" ANY_LISTENER, "the local syslog socket"},
                  {"log: {access: '10.0.0.1:514'}\n" ANY_LISTENER, "a network address"},
                  {"log: {access: '|logger'}\n" ANY_LISTENER, "shell"},
                  {"log: {access: '>&2'}\n" ANY_LISTENER, "shell"});
}

Test(config_mistakes, an_address_is_not_a_path) {
    const char *const addresses[] = {"127.0.0.1:9999", "9999",        ":9999",
                                     "[::1]:9",        "localhost:9", "tcp://a:9"};
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        expect_contains(refused_flags("--echo", "1", "--control", addresses[i]),
                        "only a Unix socket");
    expect_contains(loaded_flags("--echo", "1", "--control", "./a:9")->control, "/a:9");
    expect_contains(loaded_flags("--echo", "1", "--control", "unix:9")->control, "/9");
    expect_errors({"control: '@culvert'\n" ANY_LISTENER, "abstract"},
                  {"control: none\n" ANY_LISTENER, "expected a path"},
                  {WITH_CHECK("tls: true, ca: 'https://a/ca.pem'"), "a URL"});
    cr_expect_eq(loaded("metrics: none\n" ANY_LISTENER)->metrics.kind, ENDPOINT_UNSET);
}

Test(config_mistakes, include_patterns) {
    cr_assert_eq(mkdir("{x,y}", 0700), 0);
    file_write("{x,y}/main.yaml", "include: ['*.{yml,yaml}', 'd{1,2}.conf']");
    file_write("{x,y}/a.yaml", "listeners: {a: {listen: 1, to: 9}}");
    file_write("{x,y}/b.yml", "listeners: {b: {listen: 2, to: 9}}");
    file_write("{x,y}/d{1,2}.conf", "listeners: {c: {listen: 3, to: 9}}");
    const struct config *config = loaded_flags("-c", "{x,y}/main.yaml");
    cr_assert_eq(config->listener_count, 3);
    cr_expect_str_eq(config->listeners[0].name, "a");

    const char *const cases[][2] = {
        {"d/**/*.yaml", "does not search subdirectories"},
        {"d/*.@(yaml|yml)", "*.{yaml,yml}"},
        {"d/*.yaml, e/*.yaml", "as a list"},
        {"d/*.yaml e/*.yaml", "as a list"},
        {"$DIR/*.yaml", "not expanded"},
        {"[d/*.{yaml,yml}]", "braces"},
        {"d/{a,b}.yaml", "no such file"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_contains(
            refused_flags("-c", file_write("main.yaml", "include: %s\n" ANY_LISTENER, cases[i][0])),
            cases[i][1]);
}

Test(config_mistakes, made_up_tags) {
    expect_errors({LISTEN("!!env 7007"), "unknown tag \"!!env\""},
                  {LISTEN("!!python/object/apply:os.getenv [1]"), "unknown tag \"!!python/"});
}

Test(config_mistakes, templates_and_variables) {
    expect_errors(
        {LISTEN("{{ port }}"), "not expanded"}, {LISTEN("{{ host }}:80"), "not expanded"},
        {LISTEN("'{{ port }}'"), "not expanded"}, {LISTEN("0.0.0.0:{{ port }}"), "not expanded"},
        {LISTEN("${PORT}"), "not expanded"}, {LISTEN("$PORT"), "not expanded"},
        {LISTEN("[${A}, ${B}]"), "not expanded"}, {LISTEN("<%= @port %>"), "not expanded"},
        {LISTEN("%PORT%"), "not expanded"}, {TO("${BACKEND}"), "not expanded"},
        {TO("{servers: 2, check: $CHECK}"), "not expanded"},
        {"{% if db %}\n" ANY_LISTENER, "not expanded"},
        {"control: ${RUN}/c.sock\n" ANY_LISTENER, "not expanded"});
    expect_sent("'${a} {{ b }}'", "${a} {{ b }}");
}

Test(config_mistakes, addresses) {
    expect_errors(
        {LISTEN("8080:80"), "port mapping"}, {LISTEN("127.0.0.1:8080:80"), "port mapping"},
        {LISTEN("'[::1]:8080:80'"), "port mapping"}, {LISTEN("8080:db:80"), "port mapping"},
        {LISTEN("8000-8010:80-90"), "port mapping"}, {LISTEN("8000..8010"), "with a dash"},
        {LISTEN("53/udp"), "always TCP"}, {TO("a:1 b:1"), "as a list"},
        {TO("a:1;b:1"), "as a list"}, {TO("80 443"), "as a list"}, {TO("80,443"), "as a list"},
        {TO("/run/a.sock"), "unix:/"}, {LISTEN("2001:db8::1:80"), "brackets"},
        {LISTEN("1:2:3:4:5:6:7:8:80"), "brackets"}, {LISTEN("[fe80::1%eth0]:80"), "in quotes"});
}

Test(config_mistakes, ranges) {
    expect_errors({TO("2\n    allow: 10.0.0.0/8,192.168.0.0/16"), "as a list"},
                  {TO("2\n    deny: 10.0.0.1 10.0.0.2"), "as a list"},
                  {WITH_LISTENER("allow: 10.0.0.0/255.0.0.0"), "netmask"},
                  {WITH_LISTENER("allow: 10.0.0.1-10.0.0.9"), "prefix length"},
                  {WITH_LISTENER("allow: 10.0.0.*"), "prefix length"},
                  {WITH_LISTENER("allow: 'fe80::%eth0/64'"), "zone"},
                  {WITH_POOL("servers: db:2, source: 'fe80::1%eth0'"), "zone"});
}

Test(config_mistakes, characters_pasted_from_a_web_page) {
    expect_errors(
        {BLOCK("    listen:" NBSP "1\n    to: 2\n"), "no-break space"},
        {BLOCK("    listen: 1\n    to:" NBSP "2\n"), "no-break space"},
        {BLOCK("    listen:" NBSP "1\n"), "no-break space"},
        {TO("2\n    timeouts:\n      idle:" NBSP "1s"), "no-break space"},
        {TO("\n      servers:" NBSP "db:2"), "no-break space"},
        {TO("\n      servers: 2\n      check:\n        tls:" NBSP "true"), "no-break space"},
        {TO("\n      -" NBSP "db:2"), "no-break space"},
        {"{\"listeners\":" NBSP "{\"a\": 1}}", "no-break space"},
        {LISTEN(NBSP "1"), "no-break space"}, {TO("db" NBSP), "no-break space"},
        {CHECK("expect: " NBSP "OK"), "no-break space"},
        {"log: {access: off" NBSP "}\n" ANY_LISTENER, "no-break space"},
        {BLOCK("    listen:\u20031\n    to: 2\n"), "U+2003"}, {LISTEN("1\u200b"), "U+200B"},
        {LISTEN("\u201c:80\u201d"), "curly quote"},
        {CHECK("send: \u2018PING\u2019"), "curly quote"});
    expect_sent("'" NBSP "'", NBSP);
}

Test(config_mistakes, zones) {
    const struct config *config = loaded(
        printed(loaded("listeners: {a: {listen: ['[FE80::2%nowhere0]:1', '[fe80::2%nowhere1]:1'],"
                       " to: ['[fe80::3%7]:2', '[fe80::3%eth0.5]:2']}}")));
    cr_expect_str_eq(spelled(&config->listeners->listen->address), "[fe80::2%nowhere0]:1");
    cr_expect_str_eq(spelled(&config->pools->servers[0].address), "[fe80::3%7]:2");
    expect_errors({LISTEN("['[fe80::2%a]:1', '[fe80::2%a]:1']"), "overlaps"},
                  {LISTEN("['[fe80::2%a]:1', '[::]:1']"), "overlaps"},
                  {LISTEN("'[2001:db8::1%eth0]:1'"), "link-local"},
                  {LISTEN("10.0.0.1%eth0:1"), "link-local"},
                  {LISTEN("'[fe80::1%]:1'"), "interface"}, {LISTEN("'[fe80::1%0]:1'"), "interface"},
                  {LISTEN("'[fe80::1%abcdefghijklmnop]:1'"), "interface"});
}

Test(config_mistakes, no_error_quotes_a_secret) {
    const char *const texts[] = {
        CHECK("send: \"hunter2\\xd2\""),
        CHECK("expect: \"hunter2\\xd2\""),
        CHECK("http: up?token=hunter2"),
        CHECK("http: '/up?token=hunter2 x'"),
        CHECK("http: http://me:hunter2@a/"),
        CHECK("send: *hunter2"),
        CHECK("send: !hunter2"),
        CHECK("send:hunter2"),
        CHECK("fall: 2\n          send:hunter2"),
        WITH_CHECK("send: AUTH me,hunter2"),
        WITH_CHECK("http: /up?a=1,hunter2"),
        WITH_CHECK("send:hunter2"),
        WITH_POOL("servers: 2, send:hunter2"),
        WITH_POOL("servers: 2, check: '/up?token=hunter2'"),
    };
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        cr_expect_null(strstr(refused(texts[i]), "hunter2"), "%s", refused(texts[i]));
}
