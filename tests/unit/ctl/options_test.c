#include "ctl/options.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

static struct options options;
static struct buffer error;

/* Splits at spaces alone. */
static bool parse(const char *line) {
    static char words[256];
    char *argv[16] = {0};
    int argc = 0;
    snprintf(words, sizeof words, "culvertctl %s", line);
    for (char *rest = words; rest;)
        argv[argc++] = strsep(&rest, " ");
    buffer_free(&options.request);
    buffer_clear(&error);
    return options_parse(argc, argv, &options, &error) == 0;
}

static void expect_refused(const char *line, const char *cause) {
    cr_expect_not(parse(line), "%s", line);
    cr_expect(strstr(buffer_text(&error), cause), "%s gave: %s", line, buffer_text(&error));
}

Test(options, its_own_are_taken_from_among_the_commands) {
    cr_assert(parse("-s /c drain --json db --over 5s --timeout=1m --wait"));
    cr_expect_str_eq(options.request.data, "drain db --over 5s --wait");
    cr_expect_str_eq(options.socket_path, "/c");
    cr_expect_eq(options.timeout, MINUTE);
    cr_expect(options.json);
}

Test(options, a_newline_cannot_cut_the_request_short) {
    cr_assert(parse("kill listener=db\n --dry-run"));
    cr_expect_str_eq(options.request.data, "kill listener=db  --dry-run");
}

Test(options, mistakes_are_named) {
    expect_refused("--jsno stats", "did you mean \"--json\"?");
    expect_refused("stats -xy", "unknown option \"-xy\"");
    expect_refused("stats -s", "-s lacks a value");
    expect_refused("--timeout 5 stats", "bad --timeout \"5\"");
}
