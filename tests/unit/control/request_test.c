#include "control/request.h"

#include <criterion/criterion.h>
#include <jansson.h>
#include <string.h>

/* Each test runs in a process of its own, so these start empty. */
static char line[2 * REQUEST_MAX];
static char message[8 * REQUEST_MAX];

static bool parse(const char *text, struct request *request) {
    struct buffer error = BUFFER_OVER(message);
    message[0] = '\0';
    snprintf(line, sizeof line, "%s", text);
    return request_parse(line, request, &error) == 0;
}

static struct request accepted(const char *text) {
    struct request request;
    cr_assert(parse(text, &request), "\"%s\" was refused: %s", text, message);
    return request;
}

static void expect_refused(const char *text, const char *cause) {
    struct request request;
    cr_expect_not(parse(text, &request), "\"%s\" was accepted", text);
    cr_expect(strstr(message, cause), "\"%s\" gave: %s", text, message);
}

Test(request, every_command_is_known_by_its_name) {
    static const char *const subjects[] = {
        [SUBJECT_NONE] = "",       [SUBJECT_SERVER] = "db1", [SUBJECT_SOURCE] = "10.0.0.1",
        [SUBJECT_LEVEL] = "debug", [SUBJECT_POOL] = "pg",
    };
    for (enum command command = 0; command < COMMAND_COUNT; command++) {
        char text[64];
        snprintf(text, sizeof text, "%s %s", command_table[command].name,
                 command == COMMAND_KILL ? "id=1" : subjects[command_table[command].subject]);
        cr_expect_eq(accepted(text).command, command);
    }
}

Test(request, filters_combine) {
    const struct request request =
        accepted("kill idle=1m30s client=10.0.0.0/8 --dry-run id=7 server=pg/db1:5432 listener=db");
    char text[ADDRESS_TEXT_MAX];
    cr_expect_eq(request.filter.id, 7);
    cr_expect_eq(request.filter.idle, 90 * SECOND);
    cr_expect_str_eq(request.filter.listener, "db");
    cr_expect_str_eq(request.filter.server, "pg/db1:5432");
    cr_expect(request.filter.has_client);
    cr_expect_str_eq(cidr_format(&request.filter.client, text), "10.0.0.0/8");
    cr_expect(request.dry_run);
    cr_expect_not(request.wait);
}

Test(request, options_go_anywhere_in_either_spelling) {
    static const char *const spellings[] = {
        "drain unix:/a=b --over 5s --wait",
        "drain --over=5s unix:/a=b --wait",
        "drain --wait --over 5s unix:/a=b",
        " \tDRAIN  --wait\tunix:/a=b   --over=5s \r\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        const struct request request = accepted(spellings[i]);
        cr_expect_str_eq(request.server, "unix:/a=b");
        cr_expect_eq(request.duration, 5 * SECOND);
        cr_expect(request.wait);
    }
}

Test(request, sources_and_levels) {
    char text[ADDRESS_TEXT_MAX];
    const struct request block = accepted("block --for 1h 2001:db8::/32");
    cr_expect_str_eq(cidr_format(&block.source, text), "2001:db8::/32");
    cr_expect_eq(block.duration, HOUR);
    cr_expect_eq(accepted("log-level Warning").level, LEVEL_WARNING);
}

Test(request, slips_get_a_suggestion) {
    expect_refused("stast", "did you mean \"stats\"?");
    expect_refused("conections", "did you mean \"connections\"?");
    expect_refused("kill lisener=db", "did you mean \"listener\"?");
    expect_refused("reload --dryrun", "did you mean \"--dry-run\"?");
    expect_refused("xyzzy", "\"help\" lists the commands");
}

Test(request, kill_never_matches_everything_by_accident) {
    expect_refused("kill", "needs a filter");
    expect_refused("kill --dry-run", "needs a filter");
    expect_refused("kill idle=off", "needs a filter");
    expect_refused("kill id=0", "bad id \"0\"");
    expect_refused("kill listener=", "listener lacks a value");
    expect_refused("kill listener db", "listener lacks a value");
    expect_refused("kill 7", "id=N");
    expect_refused("kill id=1 id=2", "id is given twice");
    expect_refused("kill id=1 --dry-run=no", "takes no value");
}

Test(request, mistakes_are_named) {
    expect_refused(" \r\n", "no command");
    expect_refused("stats now", "unexpected \"now\"; usage: stats");
    expect_refused("stats --wait", "unknown option \"--wait\"");
    expect_refused("drain", "usage: drain SERVER");
    expect_refused("drain a b", "unexpected \"b\"");
    expect_refused("drain a --over", "--over lacks a value");
    expect_refused("drain a --over 5", "bad --over \"5\"");
    expect_refused("block 10.0.0.1 --for 0", "above zero");
    expect_refused("block db1", "bad source \"db1\"");
    expect_refused("connections id=18446744073709551617", "bad id");
    expect_refused("log-level loud", "error, warning, info or debug");
    expect_refused("\x1b[2J\xff", "\"\\x1b[2J\\xff\"");
}

Test(request, length_is_limited) {
    char text[REQUEST_MAX + 2];
    snprintf(text, sizeof text, "%-*s", REQUEST_MAX, "stats");
    accepted(text);
    strcat(text, " ");
    expect_refused(text, "longer than 1024 bytes");
}

static void random_line(struct buffer *text, unsigned *seed) {
    static const char *const pieces[] = {" ",     " ",         " ",         "\r\n",       "=",
                                         "id=",   "idle=",     "client=",   " listener=", "--over",
                                         "--for", "--wait",    "--dry-run", "5s",         "7",
                                         "0",     "::1",       "\xc3",      "\x1b",       "%s",
                                         "debug", "10.0.0.0/8"};
    buffer_printf(text, "%s ", command_table[rand_r(seed) % COMMAND_COUNT].name);
    for (int count = rand_r(seed) % 6; count > 0; count--)
        buffer_puts(text, pieces[(size_t)rand_r(seed) % ARRAY_SIZE(pieces)]);
}

Test(request, any_line_is_complete_or_gets_one_line_of_valid_text) {
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        cleanup_buffer struct buffer text = {0};
        struct request request;
        random_line(&text, &seed);
        if (parse(text.data, &request)) {
            const struct filter *filter = &request.filter;
            const bool filtered = filter->id || filter->listener || filter->server ||
                                  filter->has_client || filter->idle;
            if ((request.command == COMMAND_KILL && !filtered) ||
                (request.command == COMMAND_DRAIN && !request.server) || *message)
                cr_assert_fail("\"%s\" was accepted", text.data);
            continue;
        }
        json_t *valid = json_string(message);
        if (!valid || !*message || strpbrk(message, "\r\n\x1b"))
            cr_assert_fail("\"%s\" gave: %s", text.data, message);
        json_decref(valid);
    }
}
