/* What may be in the way at the start: files, other daemons, and files written to do harm. */
#include <sys/stat.h>

#include "support/harness.h"

#define ECHO_ON "listeners: {echo: {listen: '%s', mode: echo}}"

static const char *failed_start(const char *listen) {
    struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.no_wait = true}, ECHO_ON, listen);
    cr_assert_neq(culvertd_wait(daemon), 0);
    cr_assert_eq(culvertd_log_count(daemon, "info ready"), 0);
    return culvertd_log(daemon);
}

static struct outcome run_with_control(const char *path) {
    return process_wait(process_start(CULVERTD " --echo 0 --control %s", path));
}

SystemTest(startup, stale_socket_files_are_replaced) {
    const char *address = unix_address("echo.sock");
    struct culvertd *killed = culvertd_start(ECHO_ON, address);
    culvertd_signal(killed, SIGKILL);
    culvertd_wait(killed);
    cr_assert_eq(try_connect(NULL, address), -ECONNREFUSED);

    struct process *next =
        process_start(CULVERTD " -c %s --control %s", killed->config_path, killed->control_path);
    wait_until_listening(killed->control_address);
    expect_stat(killed, "pid", next->pid);
    expect_echo(client_connect(address), "hello");
}

SystemTest(startup, a_live_daemon_keeps_its_sockets) {
    const char *address = unix_address("echo.sock");
    const struct culvertd *live = culvertd_start(ECHO_ON, address);
    expect_contains(failed_start(address), strerror(EADDRINUSE));

    const struct outcome second = run_with_control(live->control_path);
    cr_assert_eq(second.status, 1);
    expect_contains(second.errors, live->control_path);

    expect_echo(client_connect(address), "still here");
    expect_stat(live, "pid", live->process->pid);
}

SystemTest(startup, a_regular_file_is_never_replaced) {
    const char *path = file_write(scratch_path("precious"), "contents");
    expect_contains(failed_start(unix_address("precious")), "not a socket");
    cr_assert_eq(run_with_control(path).status, 1);
    cr_assert_str_eq(file_read(path), "contents");
}

SystemTest(startup, socket_files_are_removed_at_the_exit) {
    struct culvertd *daemon = culvertd_start(ECHO_ON, unix_address("echo.sock"));
    culvertd_stop(daemon);
    cr_assert_neq(access(scratch_path("echo.sock"), F_OK), 0);
    cr_assert_neq(access(daemon->control_path, F_OK), 0);
}

SystemTest(startup, a_busy_port_is_a_failure_that_names_it) {
    const char *busy = server_listen(LOOPBACK).address;
    const struct outcome outcome = process_wait(
        process_start(CULVERTD " --echo %s --control %s", busy, scratch_path("control")));
    cr_assert_eq(outcome.status, 1);
    expect_contains(outcome.errors, busy);
    expect_contains(outcome.errors, strerror(EADDRINUSE));
}

SystemTest(startup, a_restart_can_bind_the_port_of_closed_connections) {
    const char *address = reserve_address();
    const struct server server = server_listen(LOOPBACK);
    for (int i = 0; i < 2; i++) {
        struct culvertd *daemon =
            culvertd_start("listeners: {front: {listen: '%s', to: '%s'}}", address, server.address);
        const struct link link = link_open(address, &server);
        close(link.server); /* the daemon closes first, so TIME_WAIT is on its side */
        expect_eof(link.client);
        close(link.client);
        culvertd_stop(daemon);
    }
}

SystemTest(startup, a_second_daemon_serves_without_the_default_control_socket) {
    const struct process_options options = {
        .environment = STRINGS(format("XDG_RUNTIME_DIR=%s", scratch_folder()))};
    const struct process *first = process_start_with(&options, CULVERTD " --echo 0");
    eventually(strstr(file_read(first->errors_path), "info ready"));

    const char *address = reserve_address();
    const struct process *second = process_start_with(&options, CULVERTD " --echo %s", address);
    eventually(strstr(file_read(second->errors_path), "info ready"));
    expect_contains(file_read(second->errors_path), "culvert/control.sock");
    expect_echo(client_connect(address), "hello");

    const struct culvertd owner = {.control_address = unix_address("culvert/control.sock")};
    expect_stat(&owner, "pid", first->pid);
}

static struct outcome print_config_of(const char *path) {
    return process_wait(process_start(CULVERTD " -c %s --print-config", path));
}

static struct outcome print_config_with_port(const char *port) {
    return print_config_of(file_write(
        scratch_path("odd.yaml"), "listeners:\n  echo:\n    mode: echo\n    listen: %s\n", port));
}

SystemTest(startup, an_odd_port_is_an_error_with_its_line) {
    for (const char *const *port =
             STRINGS("1082:21", "0x50", "80x", "127342", "65536", "-1", "8e1", "4294967376");
         *port; port++) {
        const struct outcome outcome = print_config_with_port(*port);
        cr_assert_eq(outcome.status, 2, "%s was taken:\n%s", *port, outcome.output);
        expect_contains(outcome.errors, "odd.yaml:4:13: ");
    }
}

SystemTest(startup, a_leading_zero_is_not_octal) {
    const struct outcome outcome = print_config_with_port("0100");
    if (outcome.status == 0)
        cr_assert_str_eq(outcome.output, print_config_with_port("100").output);
    else
        expect_contains(outcome.errors, "odd.yaml:4:13: ");
}

SystemTest(startup, a_listener_may_be_named_no) {
    const struct culvertd *daemon = culvertd_start("listeners: {no: {listen: 0, mode: echo}}");
    expect_echo(client_connect(culvertd_address(daemon, "no")), "yes");
}

/* Two CPU seconds are far more than a refusal needs, and far less than the work refused. */
static void expect_quick_refusal(const char *path, const char *cause) {
    const struct outcome outcome = run("ulimit -t 2; exec " CULVERTD " -c %s --check", path);
    cr_assert_eq(outcome.status, 2, "status %d: %.500s", outcome.status, outcome.errors);
    expect_contains(outcome.errors, path);
    expect_contains(outcome.errors, cause);
    cr_assert_lt(strlen(outcome.errors), KIB);
}

SystemTest(startup, an_alias_cycle_is_refused) {
    expect_quick_refusal(file_write(scratch_path("a.yaml"), "listeners: &all {a: {<<: *all}}"),
                         "alias");
}

SystemTest(startup, an_alias_bomb_is_refused) {
    const char *yaml = "x-0: &level0 {listen: 0, mode: echo}\n";
    for (int level = 1; level <= 12; level++)
        yaml = format("%1$sx-%2$d: &level%2$d {<<: [%3$s, %3$s, %3$s, %3$s, %3$s, %3$s]}\n", yaml,
                      level, format("*level%d", level - 1));
    expect_quick_refusal(file_write(scratch_path("a.yaml"), "%slisteners: {a: *level12}", yaml),
                         "alias");
}

SystemTest(startup, a_huge_or_endless_file_is_refused) {
    const char *path = file_write(scratch_path("a.yaml"), "# ");
    cr_assert_eq(truncate(path, 100 * MIB), 0);
    expect_quick_refusal(path, "too large");
    expect_quick_refusal("/dev/zero", "");
}

SystemTest(startup, deep_nesting_is_refused) {
    char opening[10001] = "", closing[10001] = "";
    memset(opening, '[', sizeof opening - 1);
    memset(closing, ']', sizeof closing - 1);
    expect_quick_refusal(file_write(scratch_path("a.yaml"), "x-list: %s%s", opening, closing),
                         "deep");
}
