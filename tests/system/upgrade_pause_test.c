/* An upgrade's pause waits for nothing outside the daemon, and loses no client that comes in it. */
#include <fcntl.h>
#include <sys/inotify.h>

#include "support/dns.h"
#include "support/harness.h"
#include "support/programs.h"
#include "support/takeover.h"
#include "support/upgrades.h"

#define CHECKED_POOLS 40

static const struct culvertd_options steered = {.steer_takeover = true};

static void expect_refusal_without_a_pause(const struct proxied *front, int request,
                                           const char *cause) {
    const char *error = json_text_at(control_receive(request), "error");
    cr_assert_not(takeover_began(), "traffic was paused for: %s", error);
    expect_contains(error, cause);
    expect_relayed(proxied_link(front));
}

static void expect_silent_name_refused(int resolver_timeout, const char *file, const char *cause) {
    dns_start_silent(resolver_timeout);
    const struct proxied front = proxied_start_with(&steered, "", "");
    const struct link link = proxied_link(&front);
    culvertd_rewrite(front.daemon, "%s", file);
    const int request = control_send(front.daemon, "upgrade");
    eventually(dns_was_asked());
    expect_relayed(link);
    expect_refusal_without_a_pause(&front, request, cause);
}

SystemTest(upgrade_pause, a_new_listeners_name_that_gets_no_answer_is_refused) {
    expect_silent_name_refused(1, "listeners: {new: {listen: 'new.test:1000', mode: echo}}",
                               "new.test");
}

SystemTest(upgrade_pause, a_new_metrics_name_that_gets_no_answer_is_refused) {
    expect_silent_name_refused(
        1, "metrics: 'new.test:1000'\nlisteners: {new: {listen: 1001, mode: echo}}", "new.test");
}

SystemTest(upgrade_pause, a_look_up_that_outlasts_the_rehearsal_is_refused) {
    expect_silent_name_refused(
        PATIENCE_SECONDS, "listeners: {new: {listen: 'new.test:1000', mode: echo}}", "timed out");
}

SystemTest(upgrade_pause, a_busy_port_is_refused) {
    const struct proxied front = proxied_start_with(&steered, "", "");
    const char *busy = server_listen(LOOPBACK).address;
    culvertd_rewrite(front.daemon, "listeners: {new: {listen: '%s', mode: echo}}", busy);
    expect_refusal_without_a_pause(&front, control_send(front.daemon, "upgrade"), busy);
}

/* Every pool's check names the one CA file. */
static const char *checked_pools(const char *ca) {
    const char *server = reserve_address(), *pools = "pools:";
    for (int i = 0; i < CHECKED_POOLS; i++)
        pools = format("%s\n  p%d: {servers: ['%s'], check: {tls: true, ca: %s, interval: 24h}}",
                       pools, i, server, ca);
    return pools;
}

SystemTest(upgrade_pause, a_ca_file_that_has_gone_is_refused) {
    const char *ca = certificate_make("ca", "DNS:a.test");
    const struct proxied front = proxied_start_with(&steered, checked_pools(ca), "");
    cr_assert_eq(unlink(ca), 0);
    expect_refusal_without_a_pause(&front, control_send(front.daemon, "upgrade"), ca);
}

static void expect_opens(int watch, int most, const char *occasion) {
    int opens = 0;
    for (struct inotify_event event; read(watch, &event, sizeof event) > 0;)
        opens += (event.mask & IN_OPEN) != 0;
    cr_expect(opens >= 1 && opens <= most, "%s opened the file %d times", occasion, opens);
}

SystemTest(upgrade_pause, a_ca_file_is_read_once_for_all_its_pools) {
    const char *ca = certificate_make("ca", "DNS:a.test");
    const int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    /* Closes are watched too, since the kernel merges equal events in a row. */
    cr_assert_geq(inotify_add_watch(watch, ca, IN_OPEN | IN_CLOSE), 0);
    const struct proxied front = proxied_start(checked_pools(ca), "");
    expect_opens(watch, 1, "the start");
    control_ok(front.daemon, "reload");
    expect_opens(watch, 1, "a reload");
    upgrade(front.daemon);
    expect_opens(watch, 2, "an upgrade with its rehearsal");
}

/* Until the descriptor is closed, opening the file blocks, as on a server that has hung. */
static int block_opens(const char *path) {
    signal(SIGIO, SIG_IGN);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fcntl(fd, F_SETLEASE, F_WRLCK) < 0)
        cr_skip_test("needs file leases: %s", strerror(errno));
    return fd;
}

static void expect_traffic_while_file_blocks(const struct proxied *front, const char *path) {
    const struct link link = proxied_link(front);
    const int request = takeover_hold(front->daemon);
    const int lease = block_opens(path);
    culvertd_signal(front->daemon, SIGCONT);
    expect_relayed(link);
    expect_relayed(proxied_link(front));
    close(lease);
    control_receive(request);
    cr_assert_eq(culvertd_log_count(front->daemon, "hung"), 0);
}

SystemTest(upgrade_pause, traffic_does_not_wait_for_a_ca_file) {
    const char *ca = certificate_make("ca", "DNS:a.test");
    const struct proxied front = proxied_start_with(&steered, checked_pools(ca), "");
    expect_traffic_while_file_blocks(&front, ca);
}

SystemTest(upgrade_pause, traffic_does_not_wait_for_the_configuration_file) {
    const struct proxied front = proxied_start_with(&steered, "", "");
    expect_traffic_while_file_blocks(&front, front.daemon->config_path);
}

/* The listener moves from `before` to `after`, while clients come to `address`. They are more than
 * one turn accepts. */
static void expect_served_after_move(const char *before, const char *after, const char *address) {
    const char *file = "listeners: {echo: {mode: echo, listen: ";
    const struct culvertd *daemon = culvertd_start_with(&steered, "%s'%s'}}", file, before);
    culvertd_rewrite(daemon, "%s'%s'}}", file, after);
    const int request = takeover_hold(daemon);
    int clients[100];
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        clients[i] = client_connect(address);
    cr_assert(json_number_at(takeover_release(daemon, request), "ok"));
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        expect_echo(clients[i], "came in the pause");
    expect_refused(address);
    expect_echo(client_connect(after), "the new address");
}

SystemTest(upgrade_pause, clients_of_a_dropped_address_are_served) {
    const char *dropped = reserve_address();
    expect_served_after_move(dropped, reserve_address(), dropped);
}

SystemTest(upgrade_pause, clients_of_a_dropped_unix_socket_are_served) {
    expect_served_after_move(unix_address("dropped"), reserve_address(), unix_address("dropped"));
}

SystemTest(upgrade_pause, clients_of_a_narrowed_address_are_served) {
    const int port = reserve_port();
    expect_served_after_move(format(":%d", port), format("127.0.0.1:%d", port),
                             format("127.0.0.2:%d", port));
}

/* The new file's delay keeps the daemon serving, which the old one's would not. */
SystemTest(upgrade_pause, a_stop_that_comes_in_it_waits_for_the_new_file) {
    const char *file = "listeners: {echo: {listen: 0, mode: echo}}";
    struct culvertd *daemon = culvertd_start_with(&steered, "%s", file);
    culvertd_rewrite(daemon, "shutdown: {delay: 1h}\n%s", file);
    const int request = takeover_hold(daemon);
    culvertd_signal(daemon, SIGTERM);
    cr_assert(json_number_at(takeover_release(daemon, request), "ok"));
    culvertd_expect_log(daemon, "stopping, with");
    expect_echo(client_connect(culvertd_address(daemon, "echo")), "still accepting");
    culvertd_stop(daemon);
}

/* The port is taken, so the new file is tried twice, and the reload fails too. */
SystemTest(upgrade_pause, a_reload_that_comes_in_it_waits_for_both_attempts_at_the_new_file) {
    const struct proxied front = proxied_start_with(&steered, "", "");
    const char *address = reserve_address();
    culvertd_rewrite(front.daemon, "listeners: {new: {listen: '%s', mode: echo}}", address);
    const int request = takeover_hold(front.daemon);
    server_listen(address);
    culvertd_signal(front.daemon, SIGHUP);
    expect_contains(json_text_at(takeover_release(front.daemon, request), "error"), address);
    culvertd_expect_log(front.daemon, "reload failed");
    const char *log = culvertd_log(front.daemon);
    cr_assert(strstr(log, "has taken over") < strstr(log, "reload failed"),
              "the reload came first");
}
