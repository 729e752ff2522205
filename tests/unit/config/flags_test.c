#include "unit/config/loading.h"

TestSuite(config_flags, .init = enter_scratch, .fini = scratch_remove);

#define action_of(...) action_of_arguments((const char *[]){"culvertd", __VA_ARGS__, NULL})

static enum flags_action action_of_arguments(const char *arguments[]) {
    cleanup_buffer struct buffer errors = {0};
    struct flags *flags = parse_arguments(arguments, &errors);
    cr_assert(flags, "%s", errors.data);
    const enum flags_action action = flags_action(flags);
    free(flags);
    return action;
}

Test(config_flags, actions) {
    cr_assert_eq(action_of("--echo", "1"), ACTION_RUN);
    cr_assert_eq(action_of("--check"), ACTION_CHECK);
    cr_assert_eq(action_of("--print-config", "--check"), ACTION_PRINT_CONFIG);
    cr_assert_eq(action_of("--listen", "1", "-h"), ACTION_HELP);
    cr_assert_eq(action_of("--version"), ACTION_VERSION);
}

Test(config_flags, listeners_need_no_file) {
    const struct config *config = loaded_flags("--listen", "6432", "--to", "db1:5432",
                                               "--to=db2:5432", "--echo", "7007", "--idle", "10m");
    const struct listener_config *echo = &config->listeners[0], *proxy = &config->listeners[1];
    cr_assert_eq(config->listener_count, 2);
    cr_assert_str_eq(echo->name, "echo");
    cr_assert(echo->mode == MODE_ECHO && echo->listen->address.port == 7007);
    cr_assert_str_eq(proxy->name, "proxy");
    cr_assert_eq(proxy->to->server_count, 2);
    cr_assert_str_eq(spelled(&proxy->to->servers[1].address), "db2:5432");
    cr_assert(proxy->timeouts.idle == 10 * MINUTE && proxy->timeouts.half_closed == 10 * MINUTE);
    cr_assert_null(proxy->listen->origin.file);
}

Test(config_flags, flags_beat_the_file) {
    const struct config *config =
        loaded_flags("-c" EVERY_KEY_FILE, "--boss", "5", "--boss", "0", "--workers=auto",
                     "--control", "/c", "--metrics", "off", "--log-level", "Error", "--idle", "1s");
    cr_assert(config->threads.boss == 0 && config->threads.workers == 0);
    cr_assert_str_eq(config->control, "/c");
    cr_assert(config->metrics.kind == ENDPOINT_UNSET && config->log.level == LEVEL_ERROR);
    cr_assert_eq(config->log.format, FORMAT_JSON);
    for (size_t i = 0; i < config->listener_count; i++)
        cr_assert_eq(config->listeners[i].timeouts.idle, SECOND);
    cr_assert_eq(config->listeners[1].timeouts.half_closed, 90 * MINUTE);
}

Test(config_flags, listeners_join_those_of_a_named_file) {
    const struct config *config =
        loaded_flags("--config", EVERY_KEY_FILE, "--listen", "1", "--to", "postgres");
    cr_assert_eq(config->listener_count, 4);
    cr_assert(config->listeners[3].to == config->pools);
    cr_assert_eq(config->listeners[3].keepalive, 7 * SECOND);
    expect_contains(refused_flags("-c", EVERY_KEY_FILE, "--echo", "1"),
                    "every-key.yaml:14:3 and at the command line");
}

Test(config_flags, a_flag_does_not_hide_a_mistake_in_the_file) {
    file_write("main.yaml", "threads: {workers: many}\n" ANY_LISTENER);
    expect_contains(refused_flags("-c", "main.yaml", "--workers", "1"), "main.yaml:1:20: workers");
}

Test(config_flags, an_overlap_with_a_flag_says_so) {
    expect_contains(refused_flags("-c", EVERY_KEY_FILE, "--metrics", "7007"),
                    "overlaps 7007, from the command line");
}

Test(config_flags, bad_usage) {
    expect_contains(refused_flags("--lisen=1"), "\"--lisen\"; did you mean --listen?");
    expect_contains(refused_flags("-\x1b"), "unknown option \"-\\x1b\"");
    expect_contains(refused_flags("a.yaml"), "a file goes after -c");
    expect_contains(refused_flags(""), "unexpected argument");
    expect_contains(refused_flags("--echo"), "--echo takes an argument: ADDRESS");
    expect_contains(refused_flags("--control", "--check"), "--control takes an argument");
    expect_contains(refused_flags("--check=yes"), "--check takes no argument");
    expect_contains(refused_flags("--listen", "1"), "--listen needs --to");
    expect_contains(refused_flags("--to", "1"), "--to needs --listen");
    expect_contains(refused_flags("-c", "a", "-c", "b"), "one file");
}

Test(config_flags, only_whole_names_are_options) {
    expect_contains(refused_flags("--liste", "1"), "\"--liste\"; did you mean --listen?");
    expect_contains(refused_flags("--print"), "unknown option \"--print\"");
    expect_contains(refused_flags("--work"), "unknown option \"--work\"");
    expect_contains(refused_flags("--c=x"), "unknown option \"--c\"");
    expect_contains(refused_flags("-help"), "\"-help\"; did you mean --help?");
    expect_contains(refused_flags("--check", "--"), "unknown option \"--\"");
    expect_contains(refused_flags("--echo="), "--echo takes an argument");
    expect_contains(refused_flags("-c"), "--config takes an argument");
}

Test(config_flags, the_arguments_keep_their_order) {
    const char *arguments[] = {"culvertd", "stray", "--echo", "1", NULL};
    expect_contains(refused_arguments(arguments), "unexpected argument \"stray\"");
    cr_assert_str_eq(arguments[1], "stray");
}

Test(config_flags, bad_values_are_named_by_their_flag) {
    cr_assert_str_eq(
        refused_flags("--echo", "80x", "--listen", "1", "--to", "db:0", "--boss", "-1"),
        "--echo \"80x\": a port is a decimal number up to 65535\n"
        "--to \"db:0\": port 0 is only for listening; a server's port is 1 to 65535\n"
        "--boss \"-1\": expected a whole number from 0 to 64\n");
}

Test(config_flags, help_names_the_default_file_and_fits_a_terminal) {
    cleanup_buffer struct buffer help = {0};
    flags_help(&help);
    expect_contains(help.data, SYSCONFDIR "/culvert/culvert.yaml");
    expect_contains(help.data, "-c, --config FILE");
    for (const char *line = help.data; *line; line = strchr(line, '\n') + 1)
        cr_assert(line[0] != ' ' || strcspn(line, "\n") <= 80, "%s", line);
}

Test(config_flags, health_check_is_the_pools_check) {
    const char *const kinds[][2] = {
        {"tcp", "true"}, {"redis-primary", "redis-primary"}, {"/up", "{http: /up}"}};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const char *text = format(
            "listeners: {proxy: {listen: 1, to: {servers: [2, 3], check: %s}}}", kinds[i][1]);
        const char *expected = format("%s", printed(loaded(text)));
        cr_expect_str_eq(printed(loaded_flags("--listen", "1", "--to", "2", "--to", "3",
                                              "--health-check", kinds[i][0])),
                         expected);
    }
    expect_contains(refused_flags("--listen", "1", "--to", "2", "--health-check", "smtp"),
                    "--health-check: ");
    expect_contains(refused_flags("--listen", "1", "--to", "2", "--health-check", "http"),
                    "as in /health");
    expect_contains(refused_flags("--echo", "1", "--health-check", "tcp"), "is for --to");
}
