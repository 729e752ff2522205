/* /metrics and /ready. */
#include <fcntl.h>
#include <math.h>

#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/scene.h"
#include "support/upgrades.h"

static const char *address; /* of this test's HTTP server */

static struct scene start(const char *more) {
    address = reserve_address();
    return scene_start(format("metrics: '%s'\n%s", address, more));
}

static const char *curl(const char *options, const char *path) {
    return run_ok("curl -q -sS --noproxy '*' -m %d %s 'http://%s%s'", PATIENCE_SECONDS, options,
                  address, path);
}

static int status_of(const char *options, const char *path) {
    return atoi(curl(format("-o /dev/null -w '%%{http_code}' %s", options), path));
}

static const char *scrape(void) {
    return curl("-f", "/metrics");
}

static void expect_valid(const char *metrics) {
    run_ok("promtool check metrics <%s", file_write(scratch_path("metrics"), "%s", metrics));
}

static double value_of(const char *metrics, const char *series) {
    const char *line = strstr(metrics, format("\nculvert_%s ", series));
    cr_assert(line, "no culvert_%s in:\n%s", series, metrics);
    return atof(line + strlen("\nculvert_") + strlen(series));
}

SystemTest(metrics, pass_promtool_by_either_way_in) {
    const struct scene scene = start("");
    expect_valid(scrape());
    traffic_finish(traffic_start(scene.echo, 1, 1));
    expect_valid(scrape());
    expect_valid(culvertctl_ok(scene.daemon, "metrics"));
    expect_line(curl("-I", "/metrics"), "^Content-Type: text/plain; version=0.0.4");
}

SystemTest(metrics, agree_with_stats) {
    const struct scene scene = start("");
    int fds[3];
    scene_hold_a(&scene, fds, 3);
    expect_echo(fds[0], "12345");
    abort_connection(fds[1]);
    control_ok(scene.daemon, "block 127.0.0.1");
    expect_turned_away(scene.front);
    expect_stat(scene.daemon, "totals.active", 2);

    const char *metrics = scrape();
    cr_assert_eq(value_of(metrics, "connections_accepted_total{listener=\"front\"}"), 4);
    cr_assert_eq(value_of(metrics, "connections_accepted_total{listener=\"echo\"}"), 0);
    cr_assert_eq(value_of(metrics, "connections_active{listener=\"front\"}"), 2);
    cr_assert_eq(value_of(metrics, "received_bytes_total{listener=\"front\"}"), 5);
    cr_assert_eq(value_of(metrics, "sent_bytes_total{listener=\"front\"}"), 8);
    for (const char *const *group = STRINGS("closed", "rejected"); *group; group++) {
        const char *reason;
        json_t *count, *stats = control_ok(scene.daemon, "stats");
        json_object_foreach (json_at(stats, format("listeners.front.%s", *group)), reason, count) {
            const char *series =
                format("connections_%s_total{listener=\"front\",reason=\"%s\"}", *group, reason);
            cr_assert_eq(value_of(metrics, series), json_number_value(count), "%s", series);
        }
    }
    expect_line(metrics, "^culvert_loop_lag_seconds\\{loop=\"worker-1\"\\} [0-9]");
    expect_line(metrics, "^culvert_server_.*\\{pool=\"pair\",server=\"%s\"\\} 2$", scene.a);
}

/* Starts a daemon whose listener "front" leads to the pool "p", and returns its file's text. */
static const char *start_pool(struct culvertd **daemon, const char *pool) {
    address = reserve_address();
    const char *yaml = format("metrics: '%s'\nlisteners: {front: {listen: 0, to: p, timeouts: "
                              "{connect: 1m}}}\npools: {p: {%s}}",
                              address, pool);
    *daemon = culvertd_start("%s", yaml);
    return yaml;
}

static double of_pool(const char *name) {
    return value_of(scrape(), format("pool_%s{pool=\"p\"}", name));
}

static double of_server(const char *server, const char *name) {
    return value_of(scrape(), format("server_%s{pool=\"p\",server=\"%s\"}", name, server));
}

SystemTest(metrics, failed_checks_and_state_changes_outlast_reloads_and_upgrades) {
    const char *server = reserve_address();
    struct culvertd *daemon;
    const char *yaml = start_pool(
        &daemon,
        format("servers: ['%s'], check: {interval: 100ms, timeout: 1m, rise: 1, fall: 1}", server));
    eventually(of_server(server, "check_failures_total") >= 2);
    cr_assert_eq(of_server(server, "down"), 1);
    cr_assert_eq(of_server(server, "state_changes_total"), 0, "a first result is no change");
    cr_assert_eq(of_pool("servers_up"), 0);

    echo_server_start(server, "");
    eventually(of_pool("servers_up") == 1);
    const double failures = of_server(server, "check_failures_total");
    culvertd_reload(daemon, "%s", yaml);
    upgrade(daemon);
    cr_assert_eq(of_server(server, "check_failures_total"), failures);
    cr_assert_eq(of_server(server, "state_changes_total"), 1);
    cr_assert_eq(of_server(server, "down"), 0);
}

SystemTest(metrics, a_servers_bytes_and_times_outlast_reloads_and_upgrades) {
    const struct server server = server_listen(LOOPBACK);
    struct culvertd *daemon;
    const char *yaml = start_pool(&daemon, format("servers: ['%s']", server.address));
    const double started = now_seconds();
    const struct link link = link_open(culvertd_address(daemon, "front"), &server);
    send_text(link.client, "request");
    expect_text(link.server, "request");
    pause_seconds(0.2);
    send_text(link.server, "reply");
    expect_text(link.client, "reply");
    expect_stat(daemon, "servers.0.replies", 1);
    const double elapsed = now_seconds() - started;

    culvertd_reload(daemon, "%s", yaml);
    upgrade(daemon);
    cr_assert_eq(of_server(server.address, "sent_bytes_total"), strlen("request"));
    cr_assert_eq(of_server(server.address, "received_bytes_total"), strlen("reply"));
    cr_assert_eq(of_server(server.address, "connect_successes_total"), 1);
    cr_assert_eq(of_server(server.address, "replies_total"), 1);
    const double connect = of_server(server.address, "connect_seconds_total");
    const double reply = of_server(server.address, "reply_seconds_total");
    cr_assert(reply >= 0.1 && connect + reply <= elapsed, "%g, %g of %g", connect, reply, elapsed);
}

SystemTest(metrics, a_drained_server_is_not_down) {
    const char *server = reserve_address();
    struct culvertd *daemon;
    start_pool(&daemon, format("servers: ['%s'], retries: 0", server));
    expect_turned_away(culvertd_address(daemon, "front"));
    cr_assert_eq(of_server(server, "down"), 1);
    cr_assert_eq(of_server(server, "drained"), 0);

    control_ok(daemon, "drain %s", server);
    cr_assert_eq(of_server(server, "down"), 0);
    cr_assert_eq(of_server(server, "drained"), 1);
    cr_assert_eq(of_server(server, "up"), 0);

    control_ok(daemon, "enable %s", server);
    echo_server_start(server, "");
    expect_echo(client_connect(culvertd_address(daemon, "front")), "back");
    cr_assert_eq(of_server(server, "state_changes_total"), 2, "failing and up, but not the drain");
}

SystemTest(metrics, a_pool_counts_the_clients_that_wait) {
    struct culvertd *daemon;
    start_pool(&daemon, format("servers: [{address: '%s', max_connections: 1}]",
                               echo_server_start(LOOPBACK, "")->address));
    const int served = client_connect(culvertd_address(daemon, "front"));
    expect_echo(served, "first");
    client_connect(culvertd_address(daemon, "front"));
    client_connect(culvertd_address(daemon, "front"));
    expect_stat(daemon, "pools.p.queued", 2);
    upgrade(daemon);
    eventually(of_pool("clients_queued") == 2);
    close(served);
    eventually(of_pool("clients_queued") == 1);
    cr_assert_eq(of_pool("servers"), 1);
}

static void expect_cumulative(const char *metrics, const char *name, double count) {
    const char *bucket = format("\nculvert_%s_bucket{listener=\"front\",le=\"", name);
    double bound = 0, below = 0;
    for (const char *at = metrics; (at = strstr(at, bucket)); at++) {
        double next_bound, next_below;
        cr_assert_eq(sscanf(at + strlen(bucket), "%lf\"} %lf", &next_bound, &next_below), 2);
        cr_assert(next_bound > bound && next_below >= below, "%.200s", at);
        bound = next_bound;
        below = next_below;
    }
    cr_assert(isinf(bound) && below == count, "%s ends with %g at %g", name, below, bound);
    cr_assert_eq(value_of(metrics, format("%s_count{listener=\"front\"}", name)), count);
}

SystemTest(metrics, histograms_hold_connect_times_and_lifetimes) {
    const struct scene scene = start("");
    const double started = now_seconds();
    int fds[3];
    scene_hold_a(&scene, fds, 3);
    pause_seconds(0.2);
    close(fds[0]);
    close(fds[1]);
    expect_stat(scene.daemon, "totals.active", 1);

    const char *metrics = scrape();
    expect_cumulative(metrics, "connect_seconds", 3);
    expect_cumulative(metrics, "connection_duration_seconds", 2);
    cr_assert_eq(
        value_of(metrics, "connection_duration_seconds_bucket{listener=\"front\",le=\"0.1\"}"), 0);
    const double sum = value_of(metrics, "connection_duration_seconds_sum{listener=\"front\"}");
    cr_assert(sum >= 0.4 && sum <= 2 * (now_seconds() - started), "%g", sum);
}

SystemTest(metrics, awkward_names_stay_inside_their_labels) {
    address = reserve_address();
    struct culvertd *daemon =
        culvertd_start("metrics: '%s'\nlisteners: {front: {listen: 0, routes: {'*.a.test': '%s'}}}",
                       address, unix_address("a\"b\\c} 1 é"));
    expect_valid(scrape());
    expect_valid(culvertctl_ok(daemon, "metrics"));
    expect_contains(scrape(), "/a\\\"b\\\\c} 1 é\"");
    expect_contains(scrape(), "pool=\"front:*.a.test\"");
}

SystemTest(metrics, ready_turns_to_503_while_clients_are_still_served) {
    const struct scene scene = start("shutdown: {delay: 1h}");
    cr_assert_eq(status_of("", "/ready"), 200);
    culvertd_signal(scene.daemon, SIGTERM);
    eventually(status_of("", "/ready") == 503);
    close(scene_echo_from(&scene, "127.0.0.1"));
    cr_assert_eq(status_of("", "/metrics"), 200);
    culvertd_stop(scene.daemon);
}

SystemTest(metrics, other_requests_are_refused) {
    start("");
    cr_assert_eq(status_of("", "/metrics?name=x"), 200);
    cr_assert_eq(status_of("", "/status"), 404);
    cr_assert_eq(status_of("-d kill", "/metrics"), 405);
    const int fd = client_connect(address);
    send_text(fd, "\x16\x03\x01 not HTTP\r\n\r\n");
    char reply[16] = "";
    try_receive(fd, reply, sizeof reply - 1);
    cr_assert_null(strstr(reply, " 200"));
    cr_assert_eq(status_of("", "/ready"), 200);
}

SystemTest(metrics, slow_clients_hold_up_nothing) {
    const struct scene scene = start("");
    int slow = -1;
    for (int i = 0; i < 200; i++) {
        client_connect(address);
        slow = client_connect(address);
        send_text(slow, "GET /ready HTTP/1.0\r\n");
    }
    const double started = now_seconds();
    cr_assert_eq(status_of("", "/metrics"), 200);
    close(scene_echo_from(&scene, "127.0.0.1"));
    cr_assert_lt(now_seconds() - started, 4);
    expect_quiet(scene.daemon);
    send_text(slow, "\r\n");
    expect_contains(receive_line(slow), " 200 ");
}

SystemTest(metrics, the_http_server_holds_a_descriptor_only_while_it_has_clients) {
    const struct scene scene = start("");
    const struct process *process = scene.daemon->process;
    const size_t loops = json_array_size(json_at(control_ok(scene.daemon, "stats"), "loops"));
    for (int round = 0; round < 2; round++) {
        eventually(process_descriptors_to(process, "eventpoll") == loops);
        const int fd = client_connect(address);
        send_text(fd, "GET /ready HTTP/1.0\r\n");
        eventually(process_descriptors_to(process, "eventpoll") == loops + 1);
        send_text(fd, "\r\n");
        expect_contains(receive_to_eof(fd), " 200 ");
    }
}

SystemTest(metrics, no_descriptor_for_the_http_server_costs_only_that_client) {
    const struct scene scene = start("");
    const pid_t pid = scene.daemon->process->pid;
    expect_quiet(scene.daemon);
    struct rlimit usual;
    cr_assert_eq(prlimit(pid, RLIMIT_NOFILE, NULL, &usual), 0);
    struct rlimit one_free = {0, usual.rlim_max};
    while (faccessat(AT_FDCWD, format("/proc/%d/fd/%ju", pid, (uintmax_t)one_free.rlim_cur++), F_OK,
                     AT_SYMLINK_NOFOLLOW) == 0)
        continue;
    cr_assert_eq(prlimit(pid, RLIMIT_NOFILE, &one_free, NULL), 0);
    const int fd = client_connect(address);
    send_text(fd, "GET /ready HTTP/1.0\r\n\r\n");
    const ssize_t count = try_receive(fd, &(char){0}, 1);
    cr_assert(count == 0 || count == -ECONNRESET, "%zd", count);
    culvertd_expect_log(scene.daemon, strerror(EMFILE));

    cr_assert_eq(prlimit(pid, RLIMIT_NOFILE, &usual, NULL), 0);
    cr_assert_eq(status_of("", "/ready"), 200);
}
