#include "support/culvertctl.h"

#include "support/harness.h"
#include "support/scene.h"

static void expect_failure(struct outcome outcome, int status, const char *cause) {
    cr_assert_eq(outcome.status, status, "exited with %d:\n%s", outcome.status, outcome.errors);
    cr_assert_str_empty(outcome.output);
    expect_contains(outcome.errors, cause);
}

static void expect_narrow(const char *output) {
    const char *path = file_write(scratch_path("output"), "%s", output);
    cr_assert_leq(atoi(run_ok("LC_ALL=C.UTF-8 wc -L <%s", path)), 100, "too wide:\n%s", output);
}

/* What a command writes to a terminal. */
static const char *on_terminal(const char *environment, const char *command) {
    return run_ok("env -u NO_COLOR TERM=xterm SHELL=/bin/sh %s script -qec \"%s\" /dev/null",
                  environment, command);
}

static void answer_with(int fd, const void *reply) {
    char request[256];
    if (try_receive(fd, request, sizeof request) > 0)
        try_send(fd, reply, strlen(reply));
}

/* Stands in for a daemon that says this to everything. */
static const struct culvertd *impostor(const char *reply) {
    static int count;
    const char *name = format("impostor-%d.sock", ++count);
    struct culvertd *daemon = allocate(sizeof *daemon);
    background_server_start(unix_address(name), answer_with, reply);
    daemon->control_path = scratch_path(name);
    return daemon;
}

SystemTest(culvertctl, usage_needs_no_daemon) {
    const struct culvertd *none = &(struct culvertd){.control_path = scratch_path("none.sock")};
    expect_line(culvertctl_ok(none, "--version"), "^culvertctl [0-9]+\\.");
    expect_line(culvertctl_ok(none, "--help"), "^  drain SERVER");
    expect_narrow(culvertctl_ok(none, "help"));
    expect_failure(culvertctl(none, " "), 2, "no command");
    expect_failure(culvertctl(none, "stast"), 2, "did you mean \"stats\"?");
    expect_failure(culvertctl(none, "kill"), 2, "needs a filter");
    expect_failure(culvertctl(none, "--jsno stats"), 2, "--json");
    expect_failure(culvertctl(none, "top"), 2, "needs a terminal");
    expect_failure(culvertctl(none, "-s %s stats", scratch_path(format("%0200d", 0))), 2, "107");
    expect_failure(culvertctl(none, "--help >/dev/full"), 1, "No space left");
}

SystemTest(culvertctl, an_absent_daemon_gets_advice) {
    struct culvertd *daemon = culvertd_start_flags("--echo 0");
    process_freeze(daemon->process);
    expect_failure(culvertctl(daemon, "--timeout 200ms stats"), 1, "no reply from");
    culvertd_signal(daemon, SIGKILL);
    culvertd_wait(daemon);
    expect_failure(culvertctl(daemon, "stats"), 1, "stale socket");
    unlink(daemon->control_path);
    expect_failure(culvertctl(daemon, "--json stats"), 1, "is culvertd running?");
    expect_failure(culvertctl(daemon, "stats"), 1, daemon->control_path);
}

SystemTest(culvertctl, a_forbidden_socket_gets_advice) {
    const struct culvertd *daemon = impostor("{}\n");
    run_ok("chmod 0 %s && install -m 755 '%s' %s", daemon->control_path, CULVERTCTL,
           scratch_folder());
    struct process *process =
        process_start_with(&(struct process_options){.unprivileged = true}, "%s -s %s stats",
                           scratch_path("culvertctl"), daemon->control_path);
    expect_failure(process_wait(process), 1, "the socket's group");
}

SystemTest(culvertctl, a_broken_reply_is_a_failure) {
    expect_failure(culvertctl(impostor("{\"totals\":"), "--json stats"), 1, "hung up");
    expect_failure(culvertctl(impostor("220 mail\r\n"), "stats"), 1, "is that culvertd's socket?");
    expect_failure(culvertctl(impostor("[]\n"), "--json stats"), 1, "is that culvertd's socket?");
}

SystemTest(culvertctl, no_reply_reaches_the_terminal_as_controls) {
    const char *hostile = "\"\\u001b[2J\\u0005\\r\x7f\xc2\x9b\xe2\x80\xae\"";
    const struct culvertd *refusing = impostor(format("{\"error\":%s}\n", hostile));
    const struct culvertd *telling = impostor(format(
        "{\"version\":%1$s,\"metrics\":%1$s,\"level\":%1$s,\"changes\":[%1$s],\"new_version\":%1$s,"
        "\"blocks\":[{\"source\":%1$s}],\"connections\":[{\"listener\":%1$s}],"
        "\"servers\":[{\"last_check\":%1$s}]}\n",
        hostile));
    for (const char *const *words =
             STRINGS("stats", "metrics", "log-level info", "reload", "upgrade", "blocks",
                     "connections", "servers", "--json stats");
         *words; words++) {
        const char *text = format("%s%s", culvertctl(refusing, "%s 2>&1", *words).output,
                                  culvertctl_ok(telling, "%s", *words));
        cr_assert_geq(count_occurrences(text, "[2J"), 2, "%s", text);
        cr_assert_not(has_line(text, "[^ -~]"), "%s gave: %s", *words, text);
    }
}

SystemTest(culvertctl, shows_stats_servers_and_connections) {
    const struct scene scene = scene_start("");
    expect_line(culvertctl_ok(scene.daemon, "connections"), "^no connections$");
    int fd;
    scene_hold_a(&scene, &fd, 1);
    payload_transfer(fd, fd, 1, 3 * MIB / 2);

    const char *stats = culvertctl_ok(scene.daemon, "stats");
    expect_line(stats, "^culvertd .*, pid %d, up ", scene.daemon->process->pid);
    expect_line(stats, "^front +proxy +%s +1 +1 +0 +0 +1.5MiB +1.5MiB$", scene.front);
    expect_line(stats, "^worker-1 ");
    expect_line(culvertctl_ok(scene.daemon, "servers"), "^pair +%s +up +[0-9.a-z]+ +1 +1 +0 ",
                scene.a);
    expect_line(culvertctl_ok(scene.daemon, "connections listener=front"),
                "^ *[0-9]+ +front +%s +%s +open .* 1.5MiB +1.5MiB +-$", socket_local_address(fd),
                scene.a);
}

SystemTest(culvertctl, acts_and_says_what_it_did) {
    const struct scene scene = scene_start("");
    const struct culvertd *daemon = scene.daemon;
    const int fd = scene_echo_from(&scene, "127.0.0.2");
    expect_line(culvertctl_ok(daemon, "kill --dry-run listener=echo"), "^would kill 1 connection$");
    expect_line(culvertctl_ok(daemon, "kill listener=echo"), "^killed 1 connection$");
    expect_reset(fd);
    expect_line(culvertctl_ok(daemon, "drain %s --over=1m", scene.a), "%s +drained", scene.a);
    expect_line(culvertctl_ok(daemon, "enable %s", scene.a), "%s +up", scene.a);
    expect_line(culvertctl_ok(daemon, "block 10.0.0.0/8 --for 2h"), "^10.0.0.0/8 +in [12]h");
    expect_line(culvertctl_ok(daemon, "blocks"), "^10.0.0.0/8 ");
    expect_line(culvertctl_ok(daemon, "unblock 10.0.0.0/8"), "^no blocks$");
    expect_line(culvertctl_ok(daemon, "log-level debug"), "debug$");
    expect_line(culvertctl_ok(daemon, "upgrade"),
                "^upgraded from [0-9.]+ to [0-9.]+: 0 connections");
    expect_failure(culvertctl(daemon, "drain nowhere"), 1, "nowhere");
}

SystemTest(culvertctl, json_is_the_reply_alone) {
    const struct scene scene = scene_start("");
    const char *output = culvertctl_ok(scene.daemon, "help --json");
    cr_assert(json_equal(json_loads(output, 0, NULL), control_ok(scene.daemon, "help")));
    cr_assert_eq(count_occurrences(output, "\n"), 1);
    const struct outcome refusal = culvertctl(scene.daemon, "--json drain nowhere");
    cr_assert_eq(refusal.status, 1);
    expect_contains(json_text_at(json_loads(refusal.output, 0, NULL), "error"), "nowhere");
}

SystemTest(culvertctl, reload_tells_changes_or_errors_with_their_places) {
    struct culvertd *daemon = culvertd_start("listeners: {one: {listen: 0, mode: echo}}");
    expect_line(culvertctl_ok(daemon, "reload"), "nothing changed");
    culvertd_rewrite(daemon,
                     "listeners: {one: {listen: 0, mode: echo}, two: {listen: 0, mode: echo}}");
    expect_line(culvertctl_ok(daemon, "reload --dry-run"), "would change:\n  .*two");

    culvertd_rewrite(daemon, "listeners:\n  one: {listen: 0, mode: echo}\nlgo: {}\nthreds: {}\n");
    const struct outcome outcome = culvertctl(daemon, "reload");
    expect_failure(outcome, 1, "nothing changed");
    expect_line(outcome.errors, "^%s:3:1: .*lgo", daemon->config_path);
    expect_line(outcome.errors, "^%s:4:1: .*threds", daemon->config_path);
    expect_line(culvertctl_ok(daemon, "stats"), "^last reload +failed: ");
}

SystemTest(culvertctl, tables_fit_100_columns_with_long_names_and_addresses) {
    const char *client = "2001:db8:1111:2222:3333:4444:5555:6666";
    const char *name = format("long-%058d", 0);
    const char *server = echo_server_start(unix_address(format("%070d", 0)), "")->address;
    struct culvertd *proxy =
        culvertd_start("listeners: {%s: {listen: [0, '%s'], to: '%s', accept_proxy: [127.0.0.1]}}",
                       name, unix_address(format("%070d", 1)), server);
    const int fd = client_connect(culvertd_address(proxy, name));
    send_text(fd, format("PROXY TCP6 %s 2001:db8::1 65535 443\r\n", client));
    expect_echo(fd, "hello");

    expect_narrow(culvertctl_ok(proxy, "stats"));
    expect_narrow(culvertctl_ok(proxy, "servers"));
    expect_narrow(culvertctl_ok(proxy, "connections"));
    expect_contains(culvertctl_ok(proxy, "connections"), format("[%s]:65535", client));
}

SystemTest(culvertctl, colour_is_only_for_a_terminal_that_wants_it) {
    const struct scene scene = scene_start("");
    const char *command = format("%s servers", culvertctl_command(scene.daemon));
    expect_contains(on_terminal("", command), "\033[32mup\033[0m");
    expect_contains(on_terminal("NO_COLOR=", command), "\033[32mup\033[0m");
    cr_assert_null(strchr(on_terminal("NO_COLOR=1", command), '\033'));
    cr_assert_null(strchr(on_terminal("TERM=dumb", command), '\033'));
    cr_assert_null(strchr(on_terminal("", format("%s | cat", command)), '\033'));
    cr_assert_null(strchr(on_terminal("", format("%s --json", command)), '\033'));
}

static struct process *start_waiting(const struct scene *scene, const char *options) {
    struct process *waiter = process_start("%s drain %s --wait %s",
                                           culvertctl_command(scene->daemon), scene->a, options);
    eventually(strstr(file_read(waiter->errors_path), "2 of 2 connections left"));
    return waiter;
}

SystemTest(culvertctl, drain_wait_shows_progress_and_outlasts_an_upgrade) {
    const struct scene scene = scene_start("");
    int fds[2];
    scene_hold_a(&scene, fds, 2);
    struct process *waiter = start_waiting(&scene, "--json");
    control_ok(scene.daemon, "upgrade");
    close(fds[0]);
    eventually(strstr(file_read(waiter->errors_path), "1 of 2 connections left"));
    close(fds[1]);

    const struct outcome outcome = process_wait(waiter);
    cr_assert_eq(outcome.status, 0, "%s", outcome.errors);
    json_t *servers = json_at(json_loads(outcome.output, 0, NULL), "servers");
    cr_assert_eq(json_array_size(servers), 1);
    cr_assert_str_eq(json_text_at(servers, "0.state"), "drained");
}

SystemTest(culvertctl, drain_wait_fails_if_the_server_is_enabled) {
    const struct scene scene = scene_start("");
    int fds[2];
    scene_hold_a(&scene, fds, 2);
    struct process *waiter = start_waiting(&scene, "");
    control_ok(scene.daemon, "enable %s", scene.a);
    expect_failure(process_wait(waiter), 1, "enabled again");
}

SystemTest(culvertctl, drain_over_and_wait_on_a_terminal) {
    const struct scene scene = scene_start("");
    int fds[3];
    scene_hold_a(&scene, fds, 3);
    const char *output = on_terminal(
        "", format("%s drain %s --over 2s --wait", culvertctl_command(scene.daemon), scene.a));
    expect_line(output, "\rdraining: 0 of [123] connections left");
    expect_stat(scene.daemon, "totals.closed.drained", 3);
}
