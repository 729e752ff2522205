/* What an upgrade keeps besides connections, what it applies, and where it works. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "support/harness.h"
#include "support/proxied.h"
#include "support/upgrades.h"
#include "support/visits.h"

static double seconds_at(json_t *root, const char *path) {
    cr_assert(json_is_number(json_at(root, path)), "no number at %s", path);
    return json_number_value(json_at(root, path));
}

SystemTest(upgrade, runs_the_binary_now_on_disk_in_the_same_process_and_says_so) {
    const struct proxied front =
        proxied_start_with(&(struct culvertd_options){.binary = binary_install(CULVERTD)}, "", "");
    const struct link link = proxied_link(&front);
    const char *old_version = stat_text(front.daemon, "version");
    const char *new_version = format("9%s", old_version + 1);
    binary_install_altered(old_version, new_version);

    const double started = now_seconds();
    json_t *reply = upgrade(front.daemon);
    cr_assert_str_eq(json_text_at(reply, "old_version"), old_version);
    cr_assert_str_eq(json_text_at(reply, "new_version"), new_version);
    cr_assert_eq(json_number_at(reply, "connections"), 1);
    const double pause = seconds_at(reply, "pause_seconds");
    cr_assert(pause > 0 && pause < now_seconds() - started, "a pause of %g s", pause);

    const pid_t pid = front.daemon->process->pid;
    cr_assert_eq(stat_number(front.daemon, "pid"), pid);
    cr_assert_str_eq(file_read(format("/proc/%d/comm", pid)), "culvertd\n");
    cr_assert_str_eq(run("cat /proc/%d/task/*/children", pid).output, "");
    expect_relayed(link);
}

SystemTest(upgrade, sigusr2_does_it_too_and_every_signal_works_afterwards) {
    const struct proxied front = proxied_start("", "");
    const struct link link = proxied_link(&front);
    for (int count = 1; count <= 2; count++) {
        culvertd_signal(front.daemon, SIGUSR2);
        /* The log, since a request that is under way at the exec may be lost. */
        eventually(culvertd_log_count(front.daemon, "upgraded") == (size_t)count);
        culvertd_signal(front.daemon, SIGHUP);
        expect_stat(front.daemon, "reloads", count);
    }
    expect_stat(front.daemon, "upgrades", 2);
    expect_relayed(link);
}

SystemTest(upgrade, requests_and_signals_that_come_meanwhile_are_not_lost) {
    const struct proxied front = proxied_start("", "");
    const int request = control_send(front.daemon, "upgrade");
    const int reload = control_send(front.daemon, "reload");
    const int second = control_send(front.daemon, "upgrade");
    eventually(stat_number(front.daemon, "upgrades") == 2);
    cr_assert(json_number_at(control_receive(request), "ok"));
    cr_assert(json_number_at(control_receive(reload), "ok"));
    cr_assert(json_number_at(control_receive(second), "ok"));
}

SystemTest(upgrade, counters_and_ids_carry_on) {
    const char *server = named_server('a');
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: ['%s', '%s'], deny: [127.0.1.1]}}",
                       reserve_address(), server);
    const char *front = culvertd_address(daemon, "front");
    const int client = visit_open(front).fd;
    expect_echo(client, "counted");
    expect_visits(front, "aa");
    visit_from("127.0.1.1:0", front);
    control_ok(daemon, "reload");
    expect_stat(daemon, "totals.closed.finished", 2);
    expect_stat(daemon, "totals.rejected.denied", 1);
    json_t *before = control_ok(daemon, "stats"), *entry = connection_entry(daemon, client);

    upgrade(daemon);
    json_t *after = control_ok(daemon, "stats");
    for (const char *const *path =
             STRINGS("totals", "listeners", "reloads", "servers.0.failures",
                     "servers.1.connections", "servers.1.active", "io.copied_bytes");
         *path; path++)
        cr_assert(json_equal(json_at(before, *path), json_at(after, *path)), "%s changed", *path);
    cr_assert_gt(seconds_at(after, "uptime_seconds"), seconds_at(before, "uptime_seconds"));
    for (const char *const *key = STRINGS("id", "server", "pool", "bytes_in", "bytes_out"); *key;
         key++)
        cr_assert(json_equal(json_at(entry, *key), json_at(connection_entry(daemon, client), *key)),
                  "%s changed", *key);
    const long new_id = json_number_at(connection_entry(daemon, visit_open(front).fd), "id");
    cr_assert_neq(new_id, json_number_at(entry, "id"));
}

SystemTest(upgrade, a_connections_clocks_carry_on) {
    const struct proxied front = proxied_start("", "");
    const struct link link = proxied_link(&front);
    const double opened = now_seconds();
    pause_seconds(0.3);
    expect_relayed(link);
    expect_stat(front.daemon, "totals.bytes_out", 4);
    const double spoke = now_seconds();
    pause_seconds(0.3);

    upgrade(front.daemon);
    const double asked = now_seconds();
    json_t *entry = connection_entry(front.daemon, link.client);
    cr_assert_geq(seconds_at(entry, "age_seconds"), asked - opened - 0.01);
    cr_assert_geq(seconds_at(entry, "idle_seconds"), asked - spoke - 0.01);
    cr_assert_leq(seconds_at(entry, "idle_seconds"), seconds_at(entry, "age_seconds") - 0.29);
}

/* If an upgrade restarted a timeout, these would never come. */
SystemTest(upgrade, timeouts_come_however_often_it_upgrades) {
    const struct culvertd *daemon =
        culvertd_start("defaults: {timeouts: {idle: 1s, handshake: 1s, connect: 1s}}\n"
                       "listeners:\n"
                       "  idle: {listen: 0, mode: echo}\n"
                       "  header: {listen: 0, mode: echo, accept_proxy: [127.0.0.1]}\n"
                       "  connect: {listen: 0, to: '%s'}",
                       server_unresponsive().address);
    for (const char *const *name = STRINGS("idle", "header", "connect"); *name; name++)
        client_connect(culvertd_address(daemon, *name));
    expect_stat(daemon, "totals.accepted", 3);
    eventually(json_number_at(upgrade(daemon), "connections") == 0);
    expect_stat(daemon, "totals.closed.idle", 1);
    expect_stat(daemon, "totals.closed.handshake_timeout", 1);
    expect_stat(daemon, "totals.closed.connect_failed", 1);
}

SystemTest(upgrade, health_drains_and_resolved_names_carry_on) {
    const char *down = reserve_address(), *drained = named_server('b'), *up = named_server('c');
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.hosts = "127.0.0.1 db.test"},
        "listeners: {front: {listen: 0, to: {servers: ['%s', '%s', 'db.test:%d'], "
        "check: {interval: 24h, timeout: 60s, rise: 5}}}}",
        down, drained, address_port(up));
    expect_server_state(daemon, down, "down");
    eventually(culvertd_log_count(daemon, " is up") == 2);
    control_ok(daemon, "drain %s", drained);
    named_server_start(down, 'a'); /* a first result would now be good */
    culvertd_set_hosts(daemon, "");

    upgrade(daemon);
    const char *front = culvertd_address(daemon, "front");
    expect_visits(front, "cccc");
    expect_server_state(daemon, down, "down");
    cr_assert_eq(culvertd_log_count(daemon, " is up"), 2);
    control_ok(daemon, "enable %s", drained);
    expect_contains(visit_in_turn(front, 2), "b");
}

SystemTest(upgrade, checks_and_on_down_go_on) {
    struct background_server *server = named_server_start(reserve_address(), 'a');
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: {servers: ['%s'], on_down: close, "
                       "check: {" BRISK_CHECK "}}}}",
                       server->address);
    const struct visit visit = visit_open(culvertd_address(daemon, "front"));
    upgrade(daemon);
    expect_echo(visit.fd, "not yet");
    background_server_stop(server);
    expect_reset(visit.fd);
}

SystemTest(upgrade, a_paced_drain_goes_on) {
    const struct proxied front = proxied_start("", "");
    const struct link links[] = {proxied_link(&front), proxied_link(&front), proxied_link(&front)};
    control_ok(front.daemon, "drain %s --over 1.5s", front.server.address);
    upgrade(front.daemon);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        expect_reset(links[i].client);
    expect_stat(front.daemon, "totals.closed.drained", ARRAY_SIZE(links));
}

SystemTest(upgrade, blocks_and_limits_carry_on) {
    const struct culvertd *daemon =
        culvertd_start_proxy(named_server('a'), "limits: {connections: 2, per_source: 1}");
    const char *front = culvertd_address(daemon, "front");
    const struct visit held = visit_open(front);
    control_ok(daemon, "block 127.0.1.0/24");
    control_ok(daemon, "block 127.0.2.1 --for 1h");
    control_ok(daemon, "block 127.0.3.1 --for 1s");

    upgrade(daemon);
    cr_assert_eq(visit_from("127.0.1.9:0", front), TURNED_AWAY);
    cr_assert_eq(visit_from("127.0.2.1:0", front), TURNED_AWAY);
    expect_stat(daemon, "totals.rejected.blocked", 2);
    expect_visits(front, "-");
    expect_stat(daemon, "totals.rejected.per_source", 1);
    eventually(visit_open_with("127.0.3.1:0", front, "").server == 'a');
    cr_assert_eq(visit_from("127.0.4.1:0", front), TURNED_AWAY);
    expect_stat(daemon, "totals.rejected.connections", 1);
    hang_up(held.fd);
    expect_stat(daemon, "totals.active", 1);
    expect_visits(front, "a");
}

SystemTest(upgrade, applies_the_file_now_on_disk) {
    const char *gone = reserve_address(), *added = reserve_address();
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, to: '%s'}, gone: {listen: '%s', mode: echo}}",
        named_server('a'), gone);
    const char *front = culvertd_address(daemon, "front");
    const struct visit old = visit_open(front);
    culvertd_rewrite(daemon,
                     "listeners: {front: {listen: 0, to: '%s'}, added: {listen: '%s', mode: echo}}",
                     named_server('b'), added);
    upgrade(daemon);
    expect_visits(front, "b");
    expect_echo(old.fd, "runs on");
    expect_echo(client_connect(added), "added");
    expect_refused(gone);
}

SystemTest(upgrade, applies_changed_threads_and_spreads_the_connections_over_them) {
    const char *listeners = "listeners: {echo: {listen: 0, mode: echo}}";
    struct culvertd *daemon = culvertd_start("threads: {workers: 2}\n%s", listeners);
    struct traffic *traffic = traffic_start(culvertd_address(daemon, "echo"), 8, 1);
    static const struct { unsigned boss, workers; } steps[] = {{2, 4}, {0, 1}, {1, 2}};
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        culvertd_rewrite(daemon, "threads: {boss: %u, workers: %u}\n%s", steps[i].boss,
                         steps[i].workers, listeners);
        upgrade(daemon);
        traffic_expect_progress(traffic);
        cr_assert_eq(json_array_size(json_at(control_ok(daemon, "stats"), "loops")),
                     1 + steps[i].boss + steps[i].workers);
        for (unsigned worker = 0; worker < steps[i].workers; worker++)
            cr_assert_gt(stat_number(daemon, "loops.worker-%u.active", worker), 0);
    }
}

SystemTest(upgrade, the_access_log_loses_no_record_and_metrics_are_still_served) {
    const char *log = scratch_path("access.log"), *metrics = reserve_address();
    struct culvertd *daemon = culvertd_start(
        "log: {access: %s}\nmetrics: '%s'\nlisteners: {echo: {listen: 0, mode: echo}}", log,
        metrics);
    struct traffic *traffic = traffic_start(culvertd_address(daemon, "echo"), 1, 3);
    for (int i = 0; i < 3; i++) {
        upgrade(daemon);
        traffic_expect_progress(traffic);
    }
    const uint64_t connections = traffic_finish(traffic).connections;
    eventually(count_occurrences(file_read(log), "\n") == connections);
    expect_contains(run_ok("curl -fsS --noproxy '*' http://%s/metrics", metrics),
                    format("_seconds_count{listener=\"echo\"} %ju\n", (uintmax_t)connections));
}

static void expect_upgrades_to_work(const struct proxied *front) {
    const struct link link = proxied_link(front);
    struct payload sent = {.seed = 1};
    const size_t size = payload_send_until_blocked(link.client, &sent);
    upgrade(front->daemon);
    upgrade(front->daemon);
    payload_expect(link.server, &(struct payload){.seed = 1}, size);
    expect_relayed(proxied_link(front));
}

SystemTest(upgrade, works_unprivileged) {
    const struct proxied front =
        proxied_start_with(&(struct culvertd_options){.process.unprivileged = true}, "", "");
    cr_assert_neq(process_status_value(front.daemon->process, "Uid"), 0);
    expect_upgrades_to_work(&front);
}

static void mount_own_proc(void) {
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("proc", "/proc", "proc", 0, NULL) < 0) {
        perror("mounting /proc");
        _exit(126);
    }
}

SystemTest(upgrade, works_as_pid_1) {
    /* The next child is the first process of the new namespace. */
    const int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (unshare(CLONE_NEWPID) < 0)
        cr_skip_test("needs root, for a PID namespace: %s", strerror(errno));
    const struct proxied front = proxied_start_with(
        &(struct culvertd_options){.process.before_exec = mount_own_proc}, "", "");
    cr_assert_eq(setns(own, CLONE_NEWPID), 0);
    expect_upgrades_to_work(&front);
    cr_assert_eq(stat_number(front.daemon, "pid"), 1);
}

SystemTest(upgrade, works_with_every_connection_that_the_descriptor_limit_allows) {
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.max_descriptors = 200},
        "threads: {workers: 2}\nlisteners: {front: {listen: 0, to: '%s'}}", named_server('a'));
    const char *front = culvertd_address(daemon, "front");
    const long most = stat_number(daemon, "max_connections");
    int *clients = allocate(most * sizeof *clients);
    for (long i = 0; i < most; i++)
        clients[i] = visit_open(front).fd;
    const int waiting = client_connect(front);

    cr_assert_eq(json_number_at(upgrade(daemon), "connections"), most);
    cr_assert_eq(json_number_at(upgrade(daemon), "connections"), most);
    cr_assert_eq(stat_number(daemon, "max_connections"), most);
    for (long i = 0; i < most; i++)
        expect_echo(clients[i], "alive");
    hang_up(clients[0]);
    expect_text(waiting, "a");
}

SystemTest(upgrade, keeps_a_log_level_that_was_set_by_command) {
    const struct culvertd *daemon = culvertd_start("listeners: {echo: {listen: 0, mode: echo}}");
    control_ok(daemon, "log-level debug");
    control_ok(daemon, "upgrade");
    close(client_connect(culvertd_address(daemon, "echo")));
    culvertd_expect_log(daemon, "connection ended");
}

SystemTest(upgrade, keeps_a_named_listeners_socket_without_asking_the_resolver) {
    const struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.hosts = "127.0.0.1 here.test\n"},
                            "listeners: {echo: {listen: 'here.test:0', mode: echo}}");
    const char *address = culvertd_address(daemon, "echo");
    run_ok("cd %s && mkfifo fifo && mv fifo %s", scratch_folder(), daemon->hosts_path);
    upgrade(daemon);
    expect_echo(client_connect(address), "still here");
}
