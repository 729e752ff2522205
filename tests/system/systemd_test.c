/* The service manager's protocols, with the test in the manager's place. */
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "support/harness.h"

#define ECHO "listeners: {echo: {listen: 0, mode: echo}}"

struct supervised {
    struct culvertd *daemon;
    int notifications;
    const char *heard; /* all that has been read from them */
};

/* Without waiting, so that the first notification is what tells of readiness. */
static struct supervised supervise(const char *variable, const char *yaml) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s", scratch_path("notify"));
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    cr_assert_eq(bind(fd, (const struct sockaddr *)&name, sizeof name), 0);
    const struct culvertd_options options = {
        .process.environment = STRINGS(format("NOTIFY_SOCKET=%s", name.sun_path), variable),
        .no_wait = true,
    };
    return (struct supervised){culvertd_start_with(&options, "%s", yaml), fd, ""};
}

/* Skips to the next notification that holds `text`; false if none comes in that time. */
static bool is_notified(struct supervised *service, const char *text, double seconds) {
    struct pollfd wanted = {.fd = service->notifications, .events = POLLIN};
    for (const double end = now_seconds() + seconds;
         poll(&wanted, 1, MAX(end - now_seconds(), 0) * 1000) == 1;) {
        char message[KIB] = "";
        cr_assert_gt(recv(wanted.fd, message, sizeof message - 1, 0), 0);
        service->heard = format("%s%s\n", service->heard, message);
        if (strstr(message, text))
            return true;
    }
    return false;
}

static void expect_notification(struct supervised *service, const char *text) {
    cr_assert(is_notified(service, text, PATIENCE_SECONDS), "no notification said %s", text);
}

SystemTest(systemd, ready_means_listening_and_stopping_comes_before_the_drain) {
    const char *address = reserve_address();
    struct supervised service =
        supervise(NULL, format("listeners: {echo: {listen: '%s', mode: echo}}", address));
    expect_notification(&service, "READY=1");
    const int client = client_connect(address);
    expect_echo(client, "hello");
    expect_contains(service.heard, "STATUS=Serving 1 listener\n");

    culvertd_signal(service.daemon, SIGTERM);
    expect_notification(&service, "STOPPING=1");
    expect_contains(service.heard, "STATUS=Letting connections finish");
    expect_echo(client, "draining");
    close(client);
    cr_assert_eq(culvertd_wait(service.daemon), 0);
}

static uint64_t stop_time_requested(const char *shutdown) {
    struct supervised service = supervise(NULL, format("shutdown: %s\n" ECHO, shutdown));
    expect_notification(&service, "READY=1");
    culvertd_stop(service.daemon);
    expect_notification(&service, "EXTEND_TIMEOUT_USEC=");
    return strtoull(strrchr(service.heard, '=') + 1, NULL, 10);
}

SystemTest(systemd, a_stop_asks_for_its_timeout_and_a_margin) {
    cr_assert_eq(stop_time_requested("{timeout: 50s}"), 60 * 1000000);
}

/* systemd ignores UINT64_MAX, and its addition saturates. */
SystemTest(systemd, a_stop_without_a_timeout_asks_for_ever) {
    cr_assert_eq(stop_time_requested("{timeout: off}"), UINT64_MAX - 1);
}

SystemTest(systemd, a_failed_start_is_never_ready) {
    struct supervised service =
        supervise(NULL, format("listeners: {echo: {listen: '%s', mode: echo}}",
                               server_listen(LOOPBACK).address));
    cr_assert_eq(culvertd_wait(service.daemon), 1);
    cr_assert_not(is_notified(&service, "READY=1", 0));
}

/* Stops one thread, as a debugger would, and leaves the others running. */
static pid_t hang_thread(const struct culvertd *daemon, const char *name) {
    const pid_t thread = atoi(
        run_ok("grep -l '%s$' /proc/%d/task/*/comm | cut -d/ -f5", name, daemon->process->pid));
    cr_assert_gt(thread, 0, "no thread is called %s", name);
    if (ptrace(PTRACE_SEIZE, thread, NULL, NULL) < 0)
        cr_skip_test("cannot use ptrace: %s", strerror(errno));
    cr_assert_eq(ptrace(PTRACE_INTERRUPT, thread, NULL, NULL), 0);
    cr_assert_eq(waitpid(thread, NULL, __WALL), thread);
    return thread;
}

static void expect_watchdog_to_notice(const char *thread_name) {
    struct supervised service = supervise("WATCHDOG_USEC=200000", "threads: {workers: 2}\n" ECHO);
    for (int i = 0; i < 3; i++)
        expect_notification(&service, "WATCHDOG=1");

    const pid_t thread = hang_thread(service.daemon, thread_name);
    eventually(!is_notified(&service, "WATCHDOG=1", 1));
    cr_assert_eq(ptrace(PTRACE_DETACH, thread, NULL, NULL), 0);
    expect_notification(&service, "WATCHDOG=1");

    close(service.notifications); /* unread, it would fill up and block the daemon */
    culvertd_stop(service.daemon);
}

SystemTest(systemd, the_watchdog_is_not_fed_while_a_worker_hangs) {
    expect_watchdog_to_notice("worker-1");
}

SystemTest(systemd, the_watchdog_is_not_fed_while_a_boss_hangs) {
    expect_watchdog_to_notice("boss-0");
}

static struct culvertd *activate(const struct server sockets[static 2], const char *yaml) {
    const struct culvertd_options options = {
        .process.environment = STRINGS("LISTEN_FDS=2", "LISTEN_FDNAMES=tcp:local"),
        .process.passed_fds = {sockets[0].fd, sockets[1].fd},
        .wrapper = "sh -c 'LISTEN_PID=$$ exec \"$@\"' sh",
        .no_wait = true,
    };
    return culvertd_start_with(&options, "%s", yaml);
}

SystemTest(systemd, activated_sockets_are_served_by_name_and_outlive_the_daemon) {
    const struct server sockets[] = {server_listen(LOOPBACK), server_listen(unix_address("sock"))};
    const int early = client_connect(sockets[0].address);
    struct culvertd *daemon =
        activate(sockets, format("listeners:\n"
                                 "  echo: {listen: 'systemd:local', mode: echo}\n"
                                 "  front: {listen: 'systemd:tcp', to: '%s'}\n",
                                 echo_server_start(LOOPBACK, "proxied")->address));
    culvertd_wait_until_ready(daemon);
    expect_text(early, "proxied");
    expect_echo(client_connect(sockets[1].address), "hello");
    cr_assert_str_eq(culvertd_address(daemon, "front"), sockets[0].address);

    sockets_reset_all();
    expect_at_rest(daemon);
    culvertd_stop(daemon);
    for (size_t i = 0; i < ARRAY_SIZE(sockets); i++)
        expect_relayed(link_open(sockets[i].address, &sockets[i]));
}

/* The client was queued before the daemon could set any option on the listening socket. */
SystemTest(systemd, the_client_that_caused_the_activation_is_reset_when_it_is_cut) {
    const struct server sockets[] = {server_listen(LOOPBACK), server_listen(unix_address("sock"))};
    const int early = client_connect(sockets[0].address);
    struct culvertd *daemon =
        activate(sockets, "listeners: {echo: {listen: ['systemd:tcp', 'systemd:local'], "
                          "mode: echo}}");
    expect_echo(early, "hello");
    culvertd_signal(daemon, SIGKILL);
    culvertd_wait(daemon);
    expect_reset(early);
}

SystemTest(systemd, an_upgrade_warns_of_the_sockets_that_the_new_file_leaves_unused) {
    const struct server sockets[] = {server_listen(LOOPBACK), server_listen(unix_address("sock"))};
    struct culvertd *daemon =
        activate(sockets, "listeners: {echo: {listen: 'systemd:tcp', mode: echo}}");
    culvertd_wait_until_ready(daemon);
    culvertd_expect_log(daemon, "no listener takes the socket systemd:local");
    culvertd_rewrite(daemon, "listeners: {echo: {listen: 'systemd:local', mode: echo}}");
    control_ok(daemon, "upgrade");
    culvertd_expect_log(daemon, "no listener takes the socket systemd:tcp");
    cr_assert_eq(culvertd_log_count(daemon, "no listener takes the socket systemd:local"), 1);
}

SystemTest(systemd, a_socket_that_was_not_passed_fails_the_start) {
    const struct server sockets[] = {server_listen(LOOPBACK), server_listen(LOOPBACK)};
    struct culvertd *daemon =
        activate(sockets, "listeners: {echo: {listen: 'systemd:missing', mode: echo}}");
    cr_assert_neq(culvertd_wait(daemon), 0);
    expect_contains(culvertd_log(daemon), "missing");
}
