/* The status page's files and /stats. tests/page has the tests with a browser. */
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/scene.h"

static const char *address; /* of this test's HTTP server */

static const char *metrics_key(void) {
    return format("metrics: '%s'\n", address = reserve_address());
}

static const char *get(const char *path) {
    const int fd = client_connect(address);
    send_text(fd, format("GET %s HTTP/1.0\r\n\r\n", path));
    const char *reply = receive_to_eof(fd);
    close(fd);
    expect_contains(reply, " 200 OK\r\n");
    return reply;
}

static json_t *get_stats(void) {
    json_error_t error;
    json_t *stats = json_loads(strstr(get("/stats"), "\r\n\r\n"), JSON_REJECT_DUPLICATES, &error);
    cr_assert(stats, "%s", error.text);
    return stats;
}

/* The first server's states, the latest first. */
static const char *states_in(json_t *stats) {
    const char *states = "";
    size_t index;
    json_t *change;
    json_array_foreach (json_at(stats, "servers.0.history"), index, change)
        states = format("%s%s ", states, json_text_at(change, "state"));
    return states;
}

SystemTest(status, the_page_comes_with_all_that_it_names_and_may_load_nothing_else) {
    scene_start(metrics_key());
    const char *page = get("/");
    expect_line(page, "^Content-Type: text/html");
    expect_line(page, "^Content-Security-Policy: default-src 'none'; script-src 'self';");
    const char *folder = SOURCE_DIR "/src/control/page";
    char *names = strdup(run_ok("ls '%s' | grep -v index.html", folder));
    for (const char *name; *(name = strsep(&names, "\n"));)
        expect_contains(get(format("/page/%s", name)), run_ok("cat '%s/%s'", folder, name));
}

SystemTest(status, stats_remember_a_servers_changes_through_an_upgrade) {
    const char *backend = reserve_address();
    struct culvertd *daemon =
        culvertd_start("%slisteners: {front: {listen: 0, to: {servers: ['%s'], "
                       "check: {interval: 50ms, timeout: 60s}}}}",
                       metrics_key(), backend);
    expect_server_state(daemon, backend, "down");
    echo_server_start(backend, "");
    expect_server_state(daemon, backend, "up");
    control_ok(daemon, "drain %s", backend);
    cr_assert_str_eq(states_in(get_stats()), "drained up down checking ");

    control_ok(daemon, "upgrade");
    json_t *stats = get_stats();
    cr_assert_str_eq(states_in(stats), "drained up down checking ");
    cr_assert_gt(json_number_value(json_at(stats, "servers.0.history.2.age_seconds")),
                 json_number_value(json_at(stats, "servers.0.history.1.age_seconds")));

    for (int i = 0; i < 20; i++)
        control_ok(daemon, "%s %s", i % 2 ? "drain" : "enable", backend);
    stats = control_ok(daemon, "servers");
    cr_assert_eq(json_array_size(json_at(stats, "servers.0.history")), 16);
    cr_assert_null(strstr(states_in(stats), "down"));
}

SystemTest(status, an_unchecked_servers_failed_connect_is_in_its_history) {
    const struct culvertd *daemon = culvertd_start("%slisteners: {front: {listen: 0, to: '%s'}}",
                                                   metrics_key(), reserve_address());
    expect_turned_away(culvertd_address(daemon, "front"));
    cr_assert_str_eq(states_in(get_stats()), "failing up ");
}

SystemTest(status, traffic_is_sampled_while_nobody_looks) {
    const char *listeners = "listeners: {echo: {listen: 0, mode: echo}}";
    const struct culvertd *daemon = culvertd_start("%s", listeners);
    expect_echo(client_connect(culvertd_address(daemon, "echo")), "12345");
    culvertd_reload(daemon, "%s%s", metrics_key(), listeners);
    json_t *stats;
    eventually(json_at(stats = get_stats(), "traffic.0"));
    cr_assert_eq(json_number_at(stats, "traffic.0.active"), 1);
    cr_assert_eq(json_number_at(stats, "traffic.0.bytes_in"), 5);
    culvertd_reload(daemon, "%s", listeners);
}

SystemTest(status, stats_show_no_client_and_no_secret) {
    const char *server = echo_server_start(LOOPBACK, "")->address;
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.environment = STRINGS("WORD=hunter2hunter2")},
        "%slisteners:\n"
        "  front: {listen: 0, to: '%s', deny: [127.0.0.66]}\n"
        "  checked: {listen: 0, to: {servers: ['%s'], "
        "check: {send: 'AUTH ${WORD}', expect: granted, timeout: 500ms}}}\n",
        metrics_key(), server, server);
    expect_echo(client_connect_from("127.0.0.77:0", culvertd_address(daemon, "front")), "private");
    control_ok(daemon, "block 127.0.0.88");
    culvertd_rewrite(daemon, "listeners: {front: {listen: 0, to: 1, deny: [127.0.0.99/99]}}");
    expect_contains(control_error(daemon, "reload"), "127.0.0.99");

    const char *stats;
    eventually(strstr(stats = get("/stats"), "[redacted]"));
    expect_contains(stats, "\"last_reload\":{\"ok\":false}");
    for (const char *const *secret =
             STRINGS("hunter2", "private", "127.0.0.66", "127.0.0.77", "127.0.0.88", "127.0.0.99");
         *secret; secret++)
        cr_expect_null(strstr(stats, *secret), "%s is in %s", *secret, stats);
}

SystemTest(status, the_verdict_does_not_name_a_troubled_client) {
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon = culvertd_start("%slisteners: {front: {listen: 0, to: '%s'}}",
                                                   metrics_key(), server.address);
    client_connect_from("127.0.0.77:0", culvertd_address(daemon, "front"));
    const int sender = server_accept(&server);
    payload_send_until_blocked(sender, &(struct payload){.seed = 1});
    const char *stats;
    eventually(strstr(stats = get("/stats"), "\"verdict\":\"client_slow\""));
    expect_contains(json_text_at(control_ok(daemon, "why"), "summary"), "127.0.0.77");
    cr_assert_null(strstr(stats, "127.0.0.77"), "%s", stats);
}

/* More than are served at once, so that some are evicted while they wait. */
SystemTest(status, a_stuck_worker_holds_up_neither_stats_nor_ready) {
    const struct scene scene = scene_start(metrics_key());
    const pid_t worker = atoi(
        run_ok("grep -l worker-0 /proc/%d/task/*/comm | cut -d/ -f5", scene.daemon->process->pid));
    if (ptrace(PTRACE_SEIZE, worker, NULL, NULL) < 0)
        cr_skip_test("needs ptrace");
    cr_assert(ptrace(PTRACE_INTERRUPT, worker, NULL, NULL) == 0 &&
              waitpid(worker, NULL, __WALL) == worker);
    for (int i = 0; i < 50; i++)
        send_text(client_connect(address), "GET /stats HTTP/1.0\r\n\r\n");
    get("/ready");
    cr_assert(json_is_null(json_at(get_stats(), "why")));
    cr_assert_eq(ptrace(PTRACE_DETACH, worker, NULL, NULL), 0);
    eventually(json_at(get_stats(), "why.verdict"));
}

SystemTest(status, many_pages_share_one_reply) {
    scene_start(metrics_key());
    const double started = now_seconds();
    double uptime = 0;
    int replies = 0;
    for (int i = 0; i < 100; i++) {
        const double latest = json_number_value(json_at(get_stats(), "uptime_seconds"));
        replies += latest != uptime;
        uptime = latest;
    }
    cr_assert_leq(replies, 1 + 2 * (now_seconds() - started));
    eventually(json_number_value(json_at(get_stats(), "uptime_seconds")) > uptime);
}
