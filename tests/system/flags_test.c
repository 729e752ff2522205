/* culvertd's command line and exit statuses. */
#include "support/harness.h"

static const char *config_file(const char *yaml) {
    return file_write(scratch_path("culvert.yaml"), "%s", yaml);
}

static const char *only_address(const struct culvertd *daemon) {
    return stat_text(daemon, "listeners.0.addresses.0");
}

SystemTest(flags, echo_needs_no_file) {
    const struct culvertd *daemon = culvertd_start_flags("--echo 0");
    culvertd_expect_log(daemon, "info ready");
    const char *log = culvertd_log(daemon);
    const char *listening = strstr(log, format("listening on %s", only_address(daemon)));
    cr_assert(listening && listening < strstr(log, "info ready"), "%s", log);
    expect_echo(client_connect(only_address(daemon)), "hello");
    cr_assert_str_eq(file_read(daemon->process->output_path), "");
}

SystemTest(flags, listen_and_to_make_a_proxy) {
    struct background_server *a = echo_server_start(LOOPBACK, "");
    struct background_server *b = echo_server_start(LOOPBACK, "");
    const struct culvertd *daemon =
        culvertd_start_flags("--listen 0 --to %s --to %s --idle 10m", a->address, b->address);
    for (int i = 0; i < 4; i++)
        expect_echo(client_connect(only_address(daemon)), "hello");
    cr_assert(a->accepted == 2 && b->accepted == 2);
}

SystemTest(flags, beat_the_file) {
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.flags = "--boss 0 --workers 1 --log-level debug --idle 100ms"},
        "threads: {boss: 2, workers: 3}\n"
        "control: %s\n"
        "log: {level: error}\n"
        "listeners: {echo: {listen: 0, mode: echo, timeouts: {idle: 1h}}}\n",
        scratch_path("unused.sock"));
    cr_assert_eq(json_array_size(json_at(control_ok(daemon, "stats"), "loops")), 2);
    expect_refused(unix_address("unused.sock"));
    culvertd_expect_log(daemon, "info ready");
    expect_turned_away(only_address(daemon));
}

SystemTest(flags, help_and_version_go_to_standard_output) {
    const char *help = run_ok(CULVERTD " --help");
    for (const char *const *flag =
             STRINGS("--echo", "--listen", "--to", "--idle", "--check", "--print-config", "--boss",
                     "--workers", "--control", "--metrics", "--log-level", "--version");
         *flag; flag++)
        expect_contains(help, *flag);
    expect_contains(run_ok(CULVERTD " --version"), PACKAGE_VERSION);
}

SystemTest(flags, bad_usage_exits_with_2_and_names_the_cause) {
    static const struct {
        const char *flags, *cause;
    } cases[] = {
        {"--ehco 0", "--ehco"},
        {"--echo", "--echo"},
        {"--echo 99999", "99999"},
        {"--listen 0", "--to"},
        {"--to 127.0.0.1:1", "--listen"},
        {"--echo 0 --idle 10", "10s"},
        {"--echo 0 --workers many", "many"},
        {"--echo 0 --log-level loud", "loud"},
        {"--echo 0 stray", "stray"},
        {"-c /nonexistent/culvert.yaml", "/nonexistent/culvert.yaml"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct outcome outcome = process_wait(
            process_start(CULVERTD " --control %s %s", scratch_path("control"), cases[i].flags));
        cr_assert_eq(outcome.status, 2, "%s: status %d", cases[i].flags, outcome.status);
        expect_contains(outcome.errors, cases[i].cause);
        cr_assert_str_eq(outcome.output, "");
    }
}

SystemTest(flags, check_binds_and_resolves_nothing) {
    const char *path = config_file(format("listeners: {front: {listen: '%s', to: 'db.test:1'}}",
                                          server_listen(LOOPBACK).address));
    const struct outcome outcome = process_wait(
        process_start_with(&(struct process_options){.refused_calls = STRINGS("socket")},
                           CULVERTD " -c %s --check", path));
    cr_assert_eq(outcome.status, 0, "%s", outcome.errors);
    cr_assert_eq(count_occurrences(outcome.errors, "db.test"), 0, "%s", outcome.errors);
}

SystemTest(flags, check_and_a_start_report_every_error_with_its_place) {
    const char *path = config_file("listeners:\n"
                                   "  echo:\n"
                                   "    listen: 0\n"
                                   "    mode: echo\n"
                                   "    keepalife: 5s\n"
                                   "    timeouts: {idle: 30}\n");
    for (const char *const *flag = STRINGS("--check", ""); *flag; flag++) {
        const struct outcome outcome = process_wait(
            process_start(CULVERTD " -c %s --control %s %s", path, scratch_path("control"), *flag));
        cr_assert_eq(outcome.status, 2);
        expect_contains(outcome.errors, format("%s:5:5: ", path));
        expect_contains(outcome.errors, "keepalive");
        expect_contains(outcome.errors, format("%s:6:22: ", path));
    }
}

SystemTest(flags, print_config_shows_the_effective_settings_and_loads_again) {
    file_write(scratch_path("more.yaml"), "listeners: {included: {listen: 0, mode: echo}}");
    const char *path = config_file("include: more*.yaml\ndefaults: {keepalive: 17s}\n");
    const char *printed = run_ok(CULVERTD " -c %s --workers 3 --print-config", path);
    expect_contains(printed, "workers: 3");
    expect_contains(printed, "keepalive: 17s");
    expect_contains(printed, "connect: 5s");

    const struct culvertd *daemon = culvertd_start("%s", printed);
    cr_assert_str_eq(run_ok(CULVERTD " -c %s --print-config", daemon->config_path), printed);
    expect_echo(client_connect(culvertd_address(daemon, "included")), "hello");
}

SystemTest(flags, print_config_fails_when_its_output_cannot_be_written) {
    cr_assert_eq(run(CULVERTD " --echo 0 --print-config > /dev/full").status, 1);
}
