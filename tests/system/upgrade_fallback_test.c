/* Whatever has gone missing or goes wrong after the exec, an upgrade never ends the daemon. */
#include "support/dns.h"
#include "support/harness.h"
#include "support/programs.h"
#include "support/takeover.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define DESCRIPTOR_LIMIT 512

/* A daemon with something to lose: a connection with unsent bytes. */
struct subject {
    struct proxied front;
    struct culvertd *daemon;
    struct link link;
    size_t sent;
};

/* `settings` are top-level lines of the file, and `listeners` are more beside "front". */
static struct subject start_with(struct culvertd_options options, const char *settings,
                                 const char *listeners) {
    options.steer_takeover = true;
    options.process.max_descriptors = DESCRIPTOR_LIMIT;
    const struct server server = server_listen(LOOPBACK);
    struct culvertd *daemon =
        culvertd_start_with(&options, "%s\nlisteners: {front: {listen: 0, to: '%s'}, %s}", settings,
                            server.address, listeners);
    struct subject subject = {
        {.daemon = daemon, .address = culvertd_address(daemon, "front"), .server = server},
        daemon,
        {0},
        0};
    subject.link = proxied_link(&subject.front);
    subject.sent = payload_send_until_blocked(subject.link.client, &(struct payload){.seed = 1});
    return subject;
}

static struct subject start(const char *settings, const char *listeners) {
    return start_with((struct culvertd_options){0}, settings, listeners);
}

static void expect_stream_intact(const struct subject *subject) {
    payload_expect(subject->link.server, &(struct payload){.seed = 1}, subject->sent);
    expect_relayed(subject->link);
}

static void expect_old_one_serving(const struct subject *subject) {
    expect_stream_intact(subject);
    expect_relayed(proxied_link(&subject->front));
    cr_assert_eq(stat_number(subject->daemon, "upgrades"), 0);
}

/* The folder "run" holds the control socket, a Unix listener, or both. Returns that listener's
 * address, if it is there. The test reaches both sockets by second names. */
static const char *start_in_folder(struct subject *subject, bool has_control, bool has_listener) {
    run_ok("mkdir %s", scratch_path("run"));
    const char *control = scratch_path(has_control ? "run/control" : "control");
    const char *local = unix_address(has_listener ? "run/local" : "local");
    *subject =
        start_with((struct culvertd_options){.control = control}, format("control: %s", control),
                   format("local: {listen: '%s', mode: echo}", local));
    subject->daemon->control_address = unix_address_alias(subject->daemon->control_address);
    return unix_address_alias(local);
}

static void remove_folder(void) {
    run_ok("rm -r %s", scratch_path("run"));
}

static void expect_refusal_without_folder(bool has_control, bool by_signal) {
    struct subject subject;
    const char *local = start_in_folder(&subject, has_control, !has_control);
    remove_folder();
    if (by_signal) {
        culvertd_signal(subject.daemon, SIGUSR2);
        eventually(culvertd_log_count(subject.daemon, "upgrade failed") > 0 ||
                   !process_running(subject.daemon->process));
    } else {
        expect_contains(control_error(subject.daemon, "upgrade"), scratch_path("run"));
    }
    cr_assert(process_running(subject.daemon->process), "the daemon exited");
    cr_assert_not(takeover_began(), "traffic was paused");
    expect_old_one_serving(&subject);
    expect_echo(client_connect(local), "still accepting");
}

SystemTest(upgrade_fallback, a_unix_listeners_folder_is_gone) {
    expect_refusal_without_folder(false, false);
}

SystemTest(upgrade_fallback, a_unix_listeners_folder_is_gone_at_sigusr2) {
    expect_refusal_without_folder(false, true);
}

SystemTest(upgrade_fallback, the_control_sockets_folder_is_gone) {
    expect_refusal_without_folder(true, false);
}

SystemTest(upgrade_fallback, the_control_sockets_folder_is_gone_at_sigusr2) {
    expect_refusal_without_folder(true, true);
}

/* Whether that counts as an upgrade is left open. */
SystemTest(upgrade_fallback, folders_go_after_the_rehearsal) {
    struct subject subject;
    const char *local = start_in_folder(&subject, true, true);
    const int request = takeover_hold(subject.daemon);
    remove_folder();
    takeover_release(subject.daemon, request);
    expect_stream_intact(&subject);
    expect_echo(client_connect(local), "still accepting");
}

SystemTest(upgrade_fallback, a_new_port_is_taken_after_the_rehearsal) {
    const struct subject subject = start("", "");
    const char *address = reserve_address();
    culvertd_rewrite(subject.daemon, "listeners: {other: {listen: '%s', mode: echo}}", address);
    const int request = takeover_hold(subject.daemon);
    server_listen(address);
    expect_contains(json_dumps(takeover_release(subject.daemon, request), 0), address);
    expect_stream_intact(&subject);
    expect_relayed(proxied_link(&subject.front));
}

/* The new file would close "front", so that listener shows that the file was not applied. */
static void expect_fall_back(const char *order, const char *cause) {
    const struct subject subject = start("", "");
    culvertd_rewrite(subject.daemon, "listeners: {other: {listen: '%s', mode: echo}}",
                     reserve_address());
    takeover_order(order);
    expect_contains(control_error(subject.daemon, "upgrade"), cause);
    cr_assert(takeover_began());
    expect_old_one_serving(&subject);
    upgrade(subject.daemon);
    expect_relayed(subject.link);
}

SystemTest(upgrade_fallback, a_crash_while_taking_over_falls_back) {
    expect_fall_back(TAKEOVER_CRASH, "crashed while it took over");
}

SystemTest(upgrade_fallback, a_hang_while_taking_over_falls_back) {
    expect_fall_back(TAKEOVER_HANG, "hung while it took over");
}

SystemTest(upgrade_fallback, a_failure_while_taking_over_falls_back) {
    expect_fall_back(TAKEOVER_FAIL, "upgrade failed");
}

/* `request` is from takeover_hold(). */
static void crash_and_expect_fall_back(const struct subject *subject, int request) {
    takeover_order(TAKEOVER_CRASH);
    expect_contains(json_text_at(takeover_release(subject->daemon, request), "error"), "crashed");
    expect_old_one_serving(subject);
}

SystemTest(upgrade_fallback, it_needs_no_sockets_folder) {
    struct subject subject;
    const char *local = start_in_folder(&subject, true, true);
    const int request = takeover_hold(subject.daemon);
    remove_folder();
    crash_and_expect_fall_back(&subject, request);
    expect_echo(client_connect(local), "still accepting");
}

SystemTest(upgrade_fallback, it_needs_no_configuration_binary_or_log_folder) {
    run_ok("mkdir %s", scratch_path("run"));
    const char *log = scratch_path("run/access.log"), *kept = scratch_path("kept.log");
    const struct subject subject =
        start_with((struct culvertd_options){.binary = binary_install(CULVERTD)},
                   format("log: {access: %s}", log), "");
    const int request = takeover_hold(subject.daemon);
    run_ok("mv %s %s && rm %s %s", log, kept, subject.daemon->config_path,
           scratch_path("culvertd"));
    remove_folder();
    crash_and_expect_fall_back(&subject, request);
    abort_connection(subject.link.client);
    eventually(strstr(file_read(kept), "client_reset"));
}

SystemTest(upgrade_fallback, it_closes_the_new_files_access_log) {
    const struct subject subject = start("", "");
    const char *log = scratch_path("new.log");
    culvertd_rewrite(subject.daemon, "log: {access: %s}\nlisteners: {a: {listen: 0, mode: echo}}",
                     log);
    const int request = takeover_hold(subject.daemon);
    cr_assert_eq(process_descriptors_to(subject.daemon->process, log), 1);
    crash_and_expect_fall_back(&subject, request);
    cr_assert_eq(process_descriptors_to(subject.daemon->process, log), 0);
}

SystemTest(upgrade_fallback, it_needs_no_resolver) {
    dns_start_silent(PATIENCE_SECONDS);
    dns_set_hosts("127.0.0.1 here.test db.test");
    const struct subject subject = start(
        "metrics: 'here.test:1001'", format("named: {listen: 'here.test:1000', "
                                            "to: {servers: ['db.test:%d'], resolve_interval: 24h}}",
                                            address_port(named_server('a'))));
    expect_visits("127.0.0.1:1000", "a");
    const int request = takeover_hold(subject.daemon);
    dns_set_hosts("");
    crash_and_expect_fall_back(&subject, request);
    expect_visits("127.0.0.1:1000", "a");
    run_ok("curl -fsS --noproxy '*' http://127.0.0.1:1001/ready");
    cr_assert_not(dns_was_asked());
}

SystemTest(upgrade_fallback, it_needs_no_ca_file_and_checks_go_on_verifying) {
    const char *trusted = certificate_make("trusted", "IP:127.0.0.1");
    const struct program good = tls_server_start(trusted);
    const struct program bad = tls_server_start(certificate_make("other", "IP:127.0.0.1"));
    const struct subject subject =
        start("", format("tls: {listen: 0, to: {servers: ['%s', '%s'], check: {tls: true, ca: %s, "
                         "interval: 100ms, timeout: 60s, rise: 1, fall: 1}}}",
                         good.address, bad.address, trusted));
    expect_server_state(subject.daemon, good.address, "up");
    expect_server_state(subject.daemon, bad.address, "down");
    const int request = takeover_hold(subject.daemon);
    cr_assert_eq(unlink(trusted), 0);
    crash_and_expect_fall_back(&subject, request);

    pause_seconds(0.5); /* several checks */
    cr_assert_eq(culvertd_log_count(subject.daemon, format("%s is down", good.address)), 0);
    cr_assert_eq(culvertd_log_count(subject.daemon, format("%s is up", bad.address)), 0);
    process_kill(good.process);
    expect_server_state(subject.daemon, good.address, "down");
}

/* Descriptors stay short for good, which a sanitizer's check at the exit could not bear. */
static void end_starved(const struct subject *subject) {
    culvertd_signal(subject->daemon, SIGKILL);
    culvertd_wait(subject->daemon);
}

SystemTest(upgrade_fallback, it_needs_no_free_descriptor) {
    const struct subject subject = start("threads: {workers: 2}", "");
    takeover_order(TAKEOVER_NO_DESCRIPTORS);
    takeover_order(TAKEOVER_CRASH);
    expect_contains(control_error(subject.daemon, "upgrade"), "crashed");
    expect_stream_intact(&subject);
    abort_connection(subject.link.client);
    expect_relayed(proxied_link(&subject.front));
    end_starved(&subject);
}

/* Lowers the hard limit too, or the new image would raise the soft one again. */
static void upgrade_with_ever_fewer_descriptors(const char *settings, const char *order) {
    const struct subject subject = start(settings, "");
    rlim_t limit = DESCRIPTOR_LIMIT;
    static const rlim_t spares[] = {128, 64, 32, 24, 16, 12, 10, 8, 7, 6, 5, 4, 3, 2, 1};
    for (size_t i = 0; i < ARRAY_SIZE(spares); i++) {
        limit = MIN(limit, process_descriptors(subject.daemon->process) + spares[i]);
        process_limit_descriptors(subject.daemon->process, (struct rlimit){limit, limit});
        harness_note_on_failure(format("%ju descriptors were free", (uintmax_t)spares[i]));
        if (order)
            takeover_order(order);
        control(subject.daemon, "upgrade");
        send_text(subject.link.server, "alive");
        expect_text(subject.link.client, "alive");
    }
    cr_assert(takeover_began(), "even the first upgrade was refused");
    expect_stream_intact(&subject);
    end_starved(&subject);
}

SystemTest(upgrade_fallback, few_descriptors_and_many_workers_without_io_uring) {
    upgrade_with_ever_fewer_descriptors("threads: {workers: 16}\ntuning: {io_uring: off}", NULL);
}

SystemTest(upgrade_fallback, few_descriptors_and_many_workers) {
    upgrade_with_ever_fewer_descriptors("threads: {workers: 16}", NULL);
}

SystemTest(upgrade_fallback, few_descriptors_and_a_crash_while_taking_over) {
    upgrade_with_ever_fewer_descriptors("threads: {workers: 16}\ntuning: {io_uring: off}",
                                        TAKEOVER_CRASH);
}

SystemTest(upgrade_fallback, few_descriptors_and_a_file_with_more_workers) {
    const struct subject subject = start("threads: {workers: 1}", "");
    culvertd_rewrite(subject.daemon,
                     "threads: {workers: 32}\nlisteners: {front: {listen: 0, to: '%s'}}",
                     subject.front.server.address);
    const rlim_t limit = process_descriptors(subject.daemon->process) + 24;
    process_limit_descriptors(subject.daemon->process, (struct rlimit){limit, limit});
    control(subject.daemon, "upgrade");
    expect_stream_intact(&subject);
    expect_relayed(proxied_link(&subject.front));
}
