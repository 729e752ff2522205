/* Reload as a whole: all or nothing, and what it says. */
#include "support/harness.h"
#include "support/visits.h"

static const char *file_to(const char *server) {
    return format("listeners: {front: {listen: 0, to: '%s'}}", server);
}

/* The reply's lines, each with a newline before and after it. */
static const char *changes_of(json_t *reply) {
    const char *text = "\n";
    size_t index;
    json_t *line;
    json_array_foreach (json_at(reply, "changes"), index, line)
        text = format("%s%s\n", text, json_string_value(line));
    return text;
}

SystemTest(reload, new_clients_follow_the_file_and_old_ones_run_on) {
    const struct culvertd *daemon = culvertd_start("%s", file_to(named_server('a')));
    const char *front = culvertd_address(daemon, "front");
    const struct visit old = visit_open(front);
    culvertd_reload(daemon, "%s", file_to(named_server('b')));
    expect_visits(front, "bb");
    expect_echo(old.fd, "runs on");
    expect_stat(daemon, "listeners.front.accepted", 3);
    expect_stat(daemon, "reloads", 1);
}

SystemTest(reload, sighup_applies_the_file_or_logs_why_not) {
    const struct culvertd *daemon = culvertd_start("%s", file_to(named_server('a')));
    const char *front = culvertd_address(daemon, "front");
    culvertd_rewrite(daemon, "listners: {}");
    culvertd_signal(daemon, SIGHUP);
    expect_stat(daemon, "last_reload.ok", false);
    expect_contains(stat_text(daemon, "last_reload.error"), "listners");
    culvertd_expect_log(daemon, format("%s:1:1: ", daemon->config_path));
    expect_visits(front, "a");

    const char *b = named_server('b');
    culvertd_rewrite(daemon, "%s", file_to(b));
    culvertd_signal(daemon, SIGHUP);
    expect_stat(daemon, "last_reload.ok", true);
    culvertd_expect_log(daemon, format("server %s added", b));
    expect_visits(front, "b");
}

static void expect_refusal(const struct culvertd *daemon, const char *yaml, const char *cause) {
    culvertd_rewrite(daemon, "%s", yaml);
    const struct outcome outcome = run(CULVERTCTL " -s %s reload", daemon->control_path);
    cr_assert_eq(outcome.status, 1);
    expect_contains(outcome.errors, cause);
    cr_assert_eq(stat_number(daemon, "reloads"), 0);
    cr_assert_eq(stat_number(daemon, "snapshots"), 1);
}

SystemTest(reload, bad_yaml_and_a_busy_port_change_nothing_and_a_good_file_then_works) {
    const struct culvertd *daemon = culvertd_start("%s", file_to(named_server('a')));
    const char *front = culvertd_address(daemon, "front"), *b = named_server('b');
    const char *free_port = reserve_address(), *busy_port = server_listen(LOOPBACK).address;
    const char *self = reserve_address();
    const char *good_part = format("listeners:\n"
                                   "  front: {listen: 0, to: '%s'}\n"
                                   "  extra: {listen: ['%s', '%s'], to: '%s'}\n",
                                   b, free_port, unix_address("extra"), b);

    expect_refusal(daemon, format("%s  broken: [", good_part), daemon->config_path);
    expect_refusal(daemon, format("%s  late: {listen: '%s', mode: echo}", good_part, busy_port),
                   busy_port);
    expect_refusal(daemon, format("%slog: {access: %s}", good_part, scratch_path("no/log")),
                   "no/log");
    expect_refusal(daemon, format("%s  loop: {listen: '%s', to: '%s'}", good_part, self, self),
                   "proxy loop");
    expect_visits(front, "a");
    expect_refused(free_port);
    cr_assert_neq(access(scratch_path("extra"), F_OK), 0);
    cr_assert_eq(json_array_size(json_at(control_ok(daemon, "servers"), "servers")), 1);

    culvertd_reload(daemon, "%s", good_part);
    expect_visits(front, "b");
    expect_visits(free_port, "b");
}

SystemTest(reload, a_file_that_is_empty_or_gone_changes_nothing) {
    const struct culvertd *daemon = culvertd_start("%s", file_to(named_server('a')));
    expect_refusal(daemon, "", daemon->config_path);
    cr_assert_eq(unlink(daemon->config_path), 0);
    expect_contains(control_error(daemon, "reload"), strerror(ENOENT));
    expect_visits(culvertd_address(daemon, "front"), "a");
}

SystemTest(reload, a_change_of_threads_is_refused_with_the_way_to_make_it) {
    const char *listeners = file_to(named_server('a'));
    const struct culvertd *daemon = culvertd_start("threads: {workers: 2}\n%s", listeners);
    expect_refusal(daemon, format("threads: {workers: 3}\n%s", listeners), "run upgrade");
    expect_refusal(daemon, format("threads: {workers: 2, boss: 0}\n%s", listeners), "run upgrade");
}

SystemTest(reload, flags_still_beat_the_file) {
    const char *listeners = file_to(named_server('a'));
    struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.flags = "--workers 1 --log-level warning"}, "%s", listeners);
    culvertd_reload(daemon, "threads: {workers: 3}\nlog: {level: debug}\n%s", listeners);
    culvertd_stop(daemon);
    cr_assert_str_eq(culvertd_log(daemon), "");
}

SystemTest(reload, it_says_what_changed_and_a_dry_run_only_says_so) {
    const char *a = named_server('a'), *b = named_server('b'), *added = reserve_address();
    const struct culvertd *daemon = culvertd_start("listeners:\n"
                                                   "  front: {listen: 0, to: main}\n"
                                                   "  gone: {listen: '%s', mode: echo}\n"
                                                   "pools: {main: {servers: ['%s']}}",
                                                   reserve_address(), a);
    const char *front = culvertd_address(daemon, "front");
    culvertd_rewrite(daemon,
                     "listeners:\n"
                     "  front: {listen: 0, to: main, timeouts: {connect: 7s}}\n"
                     "  new: {listen: '%s', mode: echo}\n"
                     "pools: {main: {servers: ['%s']}}",
                     added, b);
    json_t *dry_run = control_ok(daemon, "reload --dry-run");
    cr_assert(json_number_at(dry_run, "dry_run"));
    const char *expected = format("\nlistener gone: removed\n"
                                  "listener front: timeouts.connect 5s -> 7s\n"
                                  "listener new: added\n"
                                  "pool main: server %s removed\n"
                                  "pool main: server %s added\n",
                                  a, b);
    cr_assert_str_eq(changes_of(dry_run), expected);
    expect_visits(front, "a");
    expect_refused(added);
    cr_assert_eq(stat_number(daemon, "reloads"), 0);

    cr_assert_str_eq(changes_of(control_ok(daemon, "reload")), expected);
    expect_visits(front, "b");
    cr_assert_str_eq(changes_of(control_ok(daemon, "reload")), "\n");
}

SystemTest(reload, a_dry_run_finds_a_busy_port_and_leaves_no_trace) {
    const struct culvertd *daemon = culvertd_start("%s", file_to(named_server('a')));
    const char *busy = server_listen(LOOPBACK).address, *log = scratch_path("access.log");
    culvertd_rewrite(daemon,
                     "log: {access: %s}\nlisteners: {e: {listen: ['%s', '%s'], mode: echo}}", log,
                     unix_address("socket"), busy);
    expect_contains(control_error(daemon, "reload --dry-run"), busy);
    cr_assert(stat_number(daemon, "last_reload.ok"));
    cr_assert(access(log, F_OK) != 0 && access(scratch_path("socket"), F_OK) != 0);
}

SystemTest(reload, included_files_come_and_go) {
    run_ok("mkdir %s", scratch_path("conf.d"));
    const struct culvertd *daemon =
        culvertd_start("include: conf.d/*.yaml\n%s", file_to(named_server('a')));
    const char *extra = reserve_address();
    const char *path = file_write(scratch_path("conf.d/extra.yaml"),
                                  "listeners: {extra: {listen: '%s', mode: echo}}", extra);
    control_ok(daemon, "reload");
    expect_echo(client_connect(extra), "included");
    cr_assert_eq(unlink(path), 0);
    control_ok(daemon, "reload");
    expect_refused(extra);
}

SystemTest(reload, requests_that_come_together_are_each_answered) {
    const struct culvertd *daemon = culvertd_start("%s", file_to(named_server('a')));
    int requests[6];
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        requests[i] = control_send(daemon, "reload");
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        cr_assert(json_number_at(control_receive(requests[i]), "ok"));
    expect_stat(daemon, "reloads", ARRAY_SIZE(requests));
}

SystemTest(reload, lasting_connections_stay_listed_and_free_their_snapshots_as_they_end) {
    const char *server = named_server('a');
    const struct culvertd *daemon = culvertd_start("%s", file_to(server));
    const char *front = culvertd_address(daemon, "front");
    int clients[50];
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        culvertd_reload(daemon, "defaults: {timeouts: {idle: %zum}}\n%s", 100 + i, file_to(server));
        clients[i] = visit_open(front).fd;
    }
    cr_assert_eq(json_array_size(json_at(control_ok(daemon, "connections"), "connections")), 50);
    cr_assert_eq(server_number(daemon, server, "active"), 50);
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        expect_stat(daemon, "snapshots", ARRAY_SIZE(clients) - i);
        expect_echo(clients[i], "alive");
        hang_up(clients[i]);
    }
}

SystemTest(reload, blocks_are_kept) {
    const struct culvertd *daemon = culvertd_start("%s", file_to(named_server('a')));
    control_ok(daemon, "block 127.0.1.0/24");
    culvertd_reload(daemon, "%s", file_to(named_server('b')));
    cr_assert_eq(visit_from("127.0.1.1:0", culvertd_address(daemon, "front")), TURNED_AWAY);
    expect_visits(culvertd_address(daemon, "front"), "b");
}

SystemTest(reload, the_access_log_comes_moves_and_goes) {
    const char *listeners = file_to(named_server('a'));
    struct culvertd *daemon = culvertd_start("%s", listeners);
    const char *front = culvertd_address(daemon, "front");
    const char *logs[] = {scratch_path("first.log"), scratch_path("second.log")};
    for (size_t i = 0; i < ARRAY_SIZE(logs); i++) {
        culvertd_reload(daemon, "log: {access: %s}\n%s", logs[i], listeners);
        expect_visits(front, "a");
        eventually(count_occurrences(file_read(logs[i]), "\n") == 1);
    }
    culvertd_reload(daemon, "%s", listeners);
    expect_visits(front, "a");
    culvertd_stop(daemon);
    for (size_t i = 0; i < ARRAY_SIZE(logs); i++)
        cr_assert_eq(count_occurrences(file_read(logs[i]), "\n"), 1);
}

SystemTest(reload, a_connection_whose_terms_are_unchanged_keeps_no_old_snapshot) {
    const struct culvertd *daemon = culvertd_start("%s", file_to(named_server('a')));
    const struct visit old = visit_open(culvertd_address(daemon, "front"));
    culvertd_reload(daemon, "%s", file_to(named_server('b')));
    expect_stat(daemon, "snapshots", 1);
    control_ok(daemon, "upgrade");
    expect_echo(old.fd, "runs on");
}

SystemTest(reload, a_dry_run_sees_an_access_log_that_cannot_be_made) {
    const char *file = file_to(named_server('a'));
    const struct culvertd *daemon = culvertd_start("%s", file);
    culvertd_rewrite(daemon, "log: {access: '%s'}\n%s", scratch_path("missing/log"), file);
    expect_contains(control_error(daemon, "reload --dry-run"), "access log");
}
