/* An upgrade that cannot work leaves the old binary serving, with nothing lost. */
#include "support/harness.h"
#include "support/proxied.h"
#include "support/upgrades.h"

/* A daemon with something to lose: a connection with unsent bytes. */
struct subject {
    struct proxied front;
    struct link link;
    size_t sent;
    const char *file;
};

static struct subject start(void) {
    const struct culvertd_options options = {.binary = binary_install(CULVERTD)};
    struct subject subject = {.front = proxied_start_with(&options, "", "")};
    subject.link = proxied_link(&subject.front);
    subject.sent = payload_send_until_blocked(subject.link.client, &(struct payload){.seed = 1});
    subject.file = file_read(subject.front.daemon->config_path);
    return subject;
}

static void install_script(const char *commands) {
    binary_install(file_write(scratch_path("script"), "#!/bin/sh\n%s\n", commands));
}

static const char *children_of(const struct culvertd *daemon) {
    return run("cat /proc/%d/task/*/children", daemon->process->pid).output;
}

static void expect_unharmed(const struct subject *subject) {
    const struct culvertd *daemon = subject->front.daemon;
    cr_assert_eq(stat_number(daemon, "upgrades"), 0);
    eventually(children_of(daemon)[0] == '\0');
    payload_expect(subject->link.server, &(struct payload){.seed = 1}, subject->sent);
    expect_relayed(proxied_link(&subject->front));

    binary_install(CULVERTD);
    culvertd_rewrite(daemon, "%s", subject->file);
    cr_assert_eq(json_number_at(upgrade(daemon), "connections"), 2);
    expect_relayed(subject->link);
}

static void expect_refusal(const struct subject *subject, const char *cause) {
    const struct outcome outcome =
        run(CULVERTCTL " -s %s upgrade", subject->front.daemon->control_path);
    cr_assert_eq(outcome.status, 1, "%s%s", outcome.output, outcome.errors);
    expect_contains(outcome.errors, cause);
    expect_unharmed(subject);
}

SystemTest(upgrade_failures, the_binary_is_missing) {
    const struct subject subject = start();
    cr_assert_eq(unlink(scratch_path("culvertd")), 0);
    expect_refusal(&subject, strerror(ENOENT));
}

SystemTest(upgrade_failures, the_binary_is_not_executable) {
    const struct subject subject = start();
    run_ok("chmod 644 %s", binary_install(CULVERTD));
    expect_refusal(&subject, strerror(EACCES));
}

SystemTest(upgrade_failures, the_binary_is_empty) {
    const struct subject subject = start();
    binary_install("/dev/null");
    expect_refusal(&subject, strerror(ENOEXEC));
}

SystemTest(upgrade_failures, the_binary_is_truncated) {
    const struct subject subject = start();
    cr_assert_eq(truncate(binary_install(CULVERTD), 40 * KIB), 0);
    expect_refusal(&subject, "crashed");
}

SystemTest(upgrade_failures, the_binary_lacks_a_library) {
    const struct subject subject = start();
    binary_install_altered("libyaml-0.so", "libgone-0.so");
    expect_refusal(&subject, "libgone-0.so");
}

SystemTest(upgrade_failures, the_binary_crashes) {
    const struct subject subject = start();
    install_script("ulimit -c 0; kill -ABRT $$");
    expect_refusal(&subject, strsignal(SIGABRT));
}

SystemTest(upgrade_failures, the_binary_exits_with_0_and_says_nothing) {
    const struct subject subject = start();
    install_script("exit 0");
    expect_refusal(&subject, "did not answer");
}

SystemTest(upgrade_failures, the_binary_hangs_and_service_goes_on_meanwhile) {
    const struct subject subject = start();
    const struct culvertd *daemon = subject.front.daemon;
    install_script("exec sleep 100");
    const int request = control_send(daemon, "upgrade");
    eventually(children_of(daemon)[0]);

    /* The child must hold no copy of a socket, or this end would go unseen until it is killed. */
    const struct link link = proxied_link(&subject.front);
    expect_relayed(link);
    abort_connection(link.client);
    expect_reset(link.server);
    expect_stat(daemon, "totals.active", 1);

    expect_contains(json_text_at(control_receive(request), "error"), "timed out");
    expect_unharmed(&subject);
}

SystemTest(upgrade_failures, the_binary_rejects_the_file) {
    const struct subject subject = start();
    culvertd_rewrite(subject.front.daemon, "%s\nmax_conections: 5", subject.file);
    expect_refusal(&subject, "max_conections");
}

/* The real binary is shown the state as a later release would write it: with another version. */
SystemTest(upgrade_failures, the_binary_cannot_read_the_state) {
    const struct subject subject = start();
    install_script("printf 'culvert-state\\n\\143' 1<>/proc/self/fd/$CULVERT_STATE_FD; "
                   "exec '" CULVERTD "' \"$@\"");
    expect_refusal(&subject, "format 99");
}

SystemTest(upgrade_failures, the_new_file_has_a_busy_port) {
    const struct subject subject = start();
    const char *version = stat_text(subject.front.daemon, "version");
    const char *busy = server_listen(LOOPBACK).address, *spare = reserve_address();
    binary_install_altered(version, format("9%s", version + 1));
    culvertd_rewrite(subject.front.daemon, "listeners: {other: {listen: ['%s', '%s'], mode: echo}}",
                     spare, busy);
    for (int i = 0; i < 2; i++)
        expect_contains(control_error(subject.front.daemon, "upgrade"), busy);
    cr_assert_str_eq(stat_text(subject.front.daemon, "version"), version);
    expect_refused(spare);
    expect_unharmed(&subject);
}

SystemTest(upgrade_failures, after_sigusr2_the_cause_is_in_the_log) {
    const struct subject subject = start();
    binary_install_altered("libyaml-0.so", "libgone-0.so");
    culvertd_signal(subject.front.daemon, SIGUSR2);
    culvertd_expect_log(subject.front.daemon, "libgone-0.so");
    expect_unharmed(&subject);
}

SystemTest(upgrade_failures, a_daemon_may_be_stopped_while_the_new_binary_hangs) {
    const struct subject subject = start();
    install_script("exec sleep 100");
    control_send(subject.front.daemon, "upgrade");
    pid_t child;
    eventually((child = atoi(children_of(subject.front.daemon))) > 0);
    abort_connection(subject.link.client);
    abort_connection(subject.link.server);
    culvertd_stop(subject.front.daemon);
    eventually(file_read(format("/proc/%d/cmdline", child))[0] == '\0');
}
