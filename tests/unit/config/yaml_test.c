/* The ways in which a file may be spelled, broken or too large. */
#include "unit/config/loading.h"
#include "unit/fixtures.h"

#define PLAIN "listeners:\n  a:\n    listen: 1\n    to: db:2\n    on_idle: log\n"

Test(config_yaml, other_spellings_load_the_same) {
    const char *const spellings[] = {
        "\xef\xbb\xbf" PLAIN,
        "%YAML 1.1\n---\n" PLAIN "...\n",
        "listeners:\r\n  a:\r\n    listen: 1\r\n    to: db:2\r\n    on_idle: log\r\n",
        "{\n\t\"listeners\":{\"a\":{\"listen\":1,\"to\":\"db:2\",\"on_idle\":\"log\"}},\n"
        "\t\"control\":null}",
        "listeners: {a: {listen: ['001'], to: [{address: DB:2}], on_idle: LOG}}",
        "x-a: &a {listen: 1, to: 9}\nx-b: &b {listen: 9, on_idle: log}\n"
        "listeners: {a: {to: db:2, <<: [*a, *b], x-note: hello}}",
        "listeners: {x-template: &t {to: db:2, on_idle: log}, a: {<<: *t, listen: !!int 1}}",
        "log: {access: False}\nmetrics: off\nthreads: {boss: '1', workers: AUTO}\n" PLAIN,
    };
    cleanup_free char *expected = strdup(printed(loaded(PLAIN)));
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        cr_assert_str_eq(printed(loaded(spellings[i])), expected, "%s", spellings[i]);
}

static void append_utf16(struct buffer *out, const char *ascii, bool big_endian) {
    buffer_puts(out, big_endian ? "\xfe\xff" : "\xff\xfe");
    for (; *ascii; ascii++)
        buffer_append(out, (char[]){0, *ascii, 0} + !big_endian, 2);
}

Test(config_yaml, utf16) {
    for (int big_endian = 0; big_endian < 2; big_endian++) {
        cleanup_buffer struct buffer text = {0};
        cleanup_buffer struct buffer errors = {0};
        append_utf16(&text, PLAIN, big_endian);
        cr_assert_eq(loaded_bytes(text.data, text.length)->listeners->on_idle, ON_IDLE_LOG);
        buffer_clear(&text);
        append_utf16(&text, "listeners:\n\ta: 1\n", big_endian);
        cr_assert_null(config_parse("f", text.data, text.length, &errors));
        expect_contains(errors.data, "f:2:1: a tab");
    }
}

Test(config_yaml, names_mean_what_they_say) {
    const struct config *config =
        loaded("defaults: {mode: echo}\nlisteners: {no: {listen: 1}, "
               "null: {listen: 2}, 080: {listen: 3}, x-ray: {listen: 4}}");
    const char *const names[] = {"no", "null", "080", "x-ray"};
    cr_assert_eq(config->listener_count, ARRAY_SIZE(names));
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        cr_assert_str_eq(config->listeners[i].name, names[i]);
}

Test(config_yaml, syntax_errors_name_their_cause) {
    expect_errors({"listeners:\n\ta:\n", "f:2:1: a tab"},
                  {"listeners:\n  a:\n    listen: 1\n  \tto: 2\n", "a tab"},
                  {"listeners:\n  a:\n    listen: [::1]:80\n", "in quotes, as in \"[::1]:80\""},
                  {"listeners:\n  a:\n    listen: [2001:db8::1]:80\n", "as in \"[::1]:80\""},
                  {"listeners:\n  a:\n    listen:\n      - [fe80::1]:80\n", "as in \"[::1]:80\""},
                  {"listeners:\n  a:\n    listen: *:80\n", "as in \"*:80\""},
                  {"listeners:\n  a:\n    routes:\n      *.example.com: 1\n", "unquoted *"},
                  {"listeners:\n  a:\n    routes:\n      *: 1\n", "unquoted *"},
                  {"listeners:\n  a:\n    listen: [:80, 81]\n", "starts with a colon"},
                  {"listeners:\n  a:\n    listen: 1\n   to: 2\n", "check the indentation"},
                  {"```yaml\n" PLAIN "```\n", "f:1:1: this line is a Markdown fence"},
                  {"# a:\u00a0\nlog:\u00a0{}\n\n" PLAIN, "f:2:5: there is a no-break space"},
                  {PLAIN "\u00a0\u00a0keepalive: 1s\n", "f:6:1: there is a no-break space"},
                  {"allow: [fe80::]\n", "ends in a colon"},
                  {"listeners:\n  a:\n    listen:1\n", "needs a space"},
                  {"control: \"/a\n\n", "quoted scalar that starts on line 1"},
                  {"\n# caf\xe9 noir\n", "f:2:7: invalid trailing UTF-8"});
}

Test(config_yaml, structure_errors) {
    expect_errors({"", "f:1:1: there are no listeners"}, {"listeners:\n", "there are no listeners"},
                  {"- a\n", "f:1:1: the file: expected"},
                  {PLAIN "    to: 3\n", "f:6:5: repeated key \"to\"; it is already on line 4"},
                  {PLAIN "---\n" PLAIN, "f:6:1: a second document"},
                  {PLAIN "control: !env /a\n", "f:6:10: unknown tag \"!env\""},
                  {PLAIN "? [a]\n: 1\n", "a key must be text"},
                  {PLAIN "\"log\\0\": 1\n", "a key must be text"},
                  {PLAIN "<<: 5\n", "<< takes a map"},
                  {PLAIN "log: *quiet\n", "f:6:6: unknown alias *quiet"},
                  {PLAIN "include: /etc/*.yaml\n", "include works only in a file"},
                  {WITH_CHECK("send: !!binary 'AP8K-'"), "base64"},
                  {WITH_CHECK("send: !!binary AP8"), "base64"});
}

Test(config_limits, an_alias_cycle) {
    expect_errors({"x-a: &a [1, {b: *a}]\n", "f:1:17: the alias *a is inside its own anchor"});
}

Test(config_limits, an_alias_bomb, .init = limit_test_time) {
    cleanup_buffer struct buffer text = {0};
    buffer_puts(&text, "x-0: &a0 [1]\n");
    for (int i = 1; i < 30; i++)
        buffer_printf(&text, "x-%d: &a%d [*a%d, *a%d, *a%d]\n", i, i, i - 1, i - 1, i - 1);
    expect_errors({text.data, "more than 4000000 values"});
}

Test(config_limits, defaults_that_multiply, .init = limit_test_time) {
    cleanup_buffer struct buffer text = {0};
    buffer_puts(&text, "defaults:\n  mode: echo\n  listen: 0\n  deny:\n");
    for (int i = 0; i < 3000; i++)
        buffer_printf(&text, "  - ::%d\n", i);
    buffer_puts(&text, "listeners:\n");
    for (int i = 0; i < 3000; i++)
        buffer_printf(&text, "  l%d:\n", i);
    expect_errors({text.data, "more than 4000000 values"});
}

static void append_nested(struct buffer *text, size_t depth, const char *inside) {
    for (size_t i = 0; i < depth; i++)
        buffer_puts(text, "[");
    buffer_puts(text, inside);
    for (size_t i = 0; i < depth; i++)
        buffer_puts(text, "]");
}

Test(config_limits, nesting, .init = limit_test_time) {
    cleanup_buffer struct buffer text = {0};
    buffer_puts(&text, ANY_LISTENER "x-a: &a ");
    append_nested(&text, 31, "");
    loaded(text.data);
    buffer_puts(&text, "\nx-b: [*a]");
    expect_errors({text.data, "f:3:7: nested too deeply"});

    buffer_clear(&text);
    append_nested(&text, 1000000, "");
    expect_errors({text.data, "f:1:33: nested too deeply: the limit is 32"});
}

Test(config_limits, errors_stop_at_a_thousand) {
    cleanup_buffer struct buffer text = {0};
    for (int i = 0; i < 5000; i++)
        buffer_printf(&text, "key%d: 1\n", i);
    const char *errors = refused(text.data);
    cr_assert_eq(count_occurrences(errors, "unknown key"), 1000);
    expect_contains(errors, "more errors follow");
}
