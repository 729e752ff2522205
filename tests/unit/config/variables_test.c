/* ${NAME} and ${file:PATH}. */
#include <sys/stat.h>

#include "config/print.h"
#include "unit/config/loading.h"

TestSuite(config_variables, .init = enter_scratch, .fini = scratch_remove);

static const struct config *loaded_file(const char *text) {
    return loaded_flags("-c", file_write("f", "%s", text));
}

static const char *refused_file(const char *text) {
    return refused_flags("-c", file_write("f", "%s", text));
}

static void expect_password(const char *written, const char *meant) {
    const struct config *config =
        loaded_file(format(WITH_CHECK("protocol: redis, password: %s"), written));
    cr_expect_str_eq(config->pools->check.password ?: "(unset)", meant, "from %s", written);
}

Test(config_variables, every_form) {
    setenv("A", "one", true);
    setenv("EMPTY", "", true);
    setenv("file", "two", true);
    file_write("one", "secret\n");
    expect_password("${A}", "one");
    expect_password("'<${A}${A}>'", "<oneone>");
    expect_password("\"${A:-x}\"", "one");
    expect_password("${UNSET:-[a,b]:c}", "[a,b]:c");
    expect_password("${EMPTY:-x}", "x");
    expect_password("${EMPTY}", "(unset)");
    expect_password("${file:-x}", "two");
    expect_password("${UNSET:-${file:${A}}}", "secret");
    expect_password("${A:-${UNSET}${file:missing}}", "one");
    expect_password("$${A}", "${A}");
    expect_password("'$${'", "${");
    expect_password("$A$$5", "$A$$5");
    expect_password("!!binary JHtBfQ==", "${A}");
}

Test(config_variables, a_file_loses_only_its_mark_and_its_last_line_end) {
    const char *const texts[] = {" a b ", " a b \n", " a b \r\n", "\xef\xbb\xbf a b \r\n"};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        file_write("s", "%s", texts[i]);
        expect_password("${file:s}", " a b ");
    }
    file_write("s", "PING\r\n\n");
    cr_expect_str_eq(loaded_file(WITH_CHECK("send: ${file:s}"))->pools->check.send.data,
                     "PING\r\n");
}

Test(config_variables, a_path_starts_from_the_file_that_names_it) {
    cr_assert_eq(mkdir("d", 0700), 0);
    file_write("d/port", "81\n");
    file_write("d/a.yaml", "listeners: {a: {listen: ${file:port}, to: 2}}");
    cr_expect_str_eq(spelled(&loaded_file("include: d/a.yaml")->listeners->listen->address), "81");
}

Test(config_variables, flow_style_needs_no_quotes_in_any_encoding) {
    const char text[] = "listeners: {a: {listen: [${A}, ${B}], to: ${HOST}:${B}}}\n";
    setenv("A", "1", true);
    setenv("B", "2", true);
    setenv("HOST", "db", true);
    const char *expected =
        format("%s", printed(loaded("listeners: {a: {listen: [1, 2], to: db:2}}")));
    cr_expect_str_eq(printed(loaded_file(text)), expected);
    for (int is_big_endian = 0; is_big_endian < 2; is_big_endian++) {
        FILE *file = fopen("wide", "w");
        fputs(is_big_endian ? "\xfe\xff" : "\xff\xfe", file);
        for (const char *at = text; *at; at++)
            fprintf(file, "%c%c", is_big_endian ? 0 : *at, is_big_endian ? *at : 0);
        fclose(file);
        cr_expect_str_eq(printed(loaded_flags("-c", "wide")), expected);
    }
    expect_contains(refused_file("x-a: [${A}, ${B}, ${C}]"), "f:1:19: ");
}

Test(config_variables, a_value_is_only_ever_text) {
    const char *const values[] = {"a, fall: 9", "[a]", "{a: b}", "*a",       "'a' #b",
                                  "null",       "~",   "${A}",   "${file:f}"};
    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        setenv("A", values[i], true);
        expect_password("${A}", values[i]);
    }
    setenv("A", "[a:1, b:1]", true);
    expect_contains(refused_file(WITH_POOL("servers: ${A}")), "write ${list:NAME}");
    setenv("A", "fall", true);
    expect_contains(refused_file("x-a: &a ${A}\n" WITH_CHECK("*a : 9")), "unknown key \"${A}\"");
}

Test(config_variables, only_the_file_has_escapes) {
    setenv("A", "é\\n", true);
    cr_expect_str_eq(loaded_file(WITH_CHECK("send: '${A}\\r\\n'"))->pools->check.send.data,
                     "é\\n\r\n");
    cr_expect_str_eq(loaded_file(WITH_CHECK("send: \"${A}\\r\\n\""))->pools->check.send.data,
                     "é\\n\r\n");
}

Test(config_variables, a_list_is_split_where_the_file_asks_for_it) {
    setenv("TO", " a:1, [::1]:2\nc:3,", true);
    const struct config *config = loaded_file("listeners: {a: {listen: ${list:L:-1,2}, "
                                              "to: ${list:TO}, deny: ${list:DENY:-}}}");
    cr_assert(config->listeners->listen_count == 2 && config->pools->server_count == 3);
    cr_expect_str_eq(spelled(&config->pools->servers[1].address), "[::1]:2");
    cr_expect_eq(config->listeners->deny.count, 0);
    config = loaded_file(WITH_POOL("servers: [${list:UNSET:-}, 7, ${list:TO}]"));
    cr_assert_eq(config->pools->server_count, 4);
    cr_expect_str_eq(spelled(&config->pools->servers[3].address), "c:3");
    file_write("name", "p\n");
    config = loaded_file("listeners: {a: {listen: 1, to: ${list:file:name}}}\npools: {p: 2}");
    cr_expect_str_eq(config->listeners->to->name, "p");
}

Test(config_variables, mistakes_are_named) {
    setenv("A", "1", true);
    setenv("CR", "1\r", true);
    cr_assert_eq(mkfifo("pipe", 0600), 0);
    file_write("wide", "\xff\xfe"
                       "a");
    const char *const cases[][2] = {
        {"allow: ${UNSET}", "variable UNSET is not set"},
        {"allow: ${list:UNSET:-}", "comes out empty"},
        {"allow: '${A'", "write $${"},
        {"allow: ${}", "write $${"},
        {"allow: ${A-1}", "${NAME:-default}"},
        {"allow: ${A:?needed}", "${NAME:-default}"},
        {"allow: ${list:A}/8", "as the whole value"},
        {"allow: 1${list:A}", "as the whole value"},
        {"allow: $A", "is written ${NAME}"},
        {"allow: ${file:missing}", "${file:missing}: cannot read the file: No such file"},
        {"allow: ${file:pipe}", "regular file"},
        {"allow: ${file:wide}", "UTF-16"},
        {"keepalive: ${A}", "keepalive \"${A}\": expected a duration with its unit"},
        {"limits: {connections: ${CR}}", "a line end"},
        {"routes: {${A}: 3}", "only in a file's values"},
        {"tls: {certificate: ${A}}", "certificate \"${A}\": "},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *errors = refused_file(format(WITH_LISTENER("%s"), cases[i][0]));
        expect_contains(errors, cases[i][1]);
        cr_expect_eq(count_occurrences(errors, "\n"), 1, "%s", errors);
    }
    cr_expect_eq(count_occurrences(refused_file("a: ${X}\nb: [${Y}]"), "is not set"), 2);
}

Test(config_variables, growth_and_nesting_are_limited) {
    file_write("big", "%1000000d", 1);
    cleanup_buffer struct buffer wide = {0};
    cleanup_buffer struct buffer deep = {0};
    for (int i = 0; i < 100000; i++) {
        buffer_puts(&wide, "${file:big}");
        buffer_puts(&deep, "${A:-");
    }
    expect_contains(refused_file(format("x-a: %s", wide.data)), "too large");
    expect_contains(refused_file(format("x-a: %s", deep.data)), "expected ${NAME}");
}

Test(config_variables, printed_settings_name_secrets_and_load_the_same) {
    setenv("A", "sesame", true);
    setenv("PORT", "8123", true);
    const struct config *config = loaded_file(
        "listeners: {a: {listen: ${PORT}, to: 'p$${x}'}}\n"
        "pools:\n"
        "  p${x}: {servers: 1, check: {protocol: redis, user: '$$${', password: ${A}}}\n"
        "  q: {servers: 1, check: {send: '\\xc2''${A}', expect: \"${A}\\0$${\"}}\n"
        "  r: {servers: 1, check: {http: '/${A}', expect: '\\x24{A}'}}\n");
    const char *exact = format("%s", printed(config));
    cleanup_buffer struct buffer text = {0};
    print_user_file(config, &text);
    cr_expect_null(strstr(text.data, "sesame"), "%s", text.data);
    expect_contains(text.data, "8123");
    cr_expect_str_eq(printed(loaded_file(text.data)), exact);
    cr_expect_str_eq(printed(loaded(exact)), exact, "an upgrade must not expand it again");
}

Test(config_variables, printed_settings_find_their_files_from_any_directory) {
    cr_assert_eq(mkdir("d", 0700), 0);
    file_write("d/name", "secret");
    file_write("d/secret", "sesame");
    file_write("d/a.yaml", WITH_CHECK("send: '${file:name}\\xff${file:${file:name}}', "
                                      "expect: ${UNSET:-${file:./secret}}"));
    const struct config *config = loaded_file("include: d/a.yaml");
    const char *exact = format("%s", printed(config));
    cleanup_buffer struct buffer text = {0};
    print_user_file(config, &text);
    cr_expect_null(strstr(text.data, "sesame"), "%s", text.data);
    cr_expect_str_eq(printed(loaded_file(text.data)), exact);
}

/* Puts the secret in place of each value in turn. Returns how many of those were refused. */
static size_t expect_no_error_to_show(const char *secret, const char *text) {
    size_t refusals = 0;
    setenv("SECRET", secret, true);
    for (const char *at = text; (at = strchr(at + 1, ' '));) {
        if (!strchr(":-", at[-1]) || at[1] == '{')
            continue;
        file_write("f", "%.*s ${SECRET}%s", (int)(at - text), text, at + strcspn(at, ",}\n"));
        cleanup_buffer struct buffer errors = {0};
        cleanup(inputs_free) struct inputs inputs = {0};
        cleanup_free struct flags *flags =
            parse_arguments((const char *[]){"culvertd", "-c", "f", NULL}, &errors);
        cleanup_config struct config *config = flags_load_config(flags, &inputs, &errors);
        refusals += !config;
        cr_expect_null(strstr(buffer_text(&errors), "31415"), "%s", errors.data);
    }
    return refusals;
}

Test(config_variables, no_error_shows_a_secret_that_is_in_the_wrong_key) {
    const char *const secrets[] = {"s31415", "3141592653589", "/31415", "31415:a b,$c"};
    const char *every_key = format("%s", printed(loaded_flags("-c", EVERY_KEY_FILE)));
    for (size_t i = 0; i < ARRAY_SIZE(secrets); i++) {
        cr_expect_gt(expect_no_error_to_show(secrets[i], every_key), 50);
        cr_expect_eq(expect_no_error_to_show(secrets[i], "include: a\n"), 1);
        cr_expect_eq(expect_no_error_to_show(secrets[i], "listeners: a\n"), 1);
    }
}
