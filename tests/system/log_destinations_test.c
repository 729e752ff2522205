/* The access log on standard output and in syslog. */
#include "support/harness.h"
#include "support/syslog_server.h"
#include "support/upgrades.h"

#define CONFIG "log: {access: %s}\nlisteners: {echo: {listen: 0, mode: echo}}"

static void make_record(const struct culvertd *daemon) {
    cleanup_close int fd = client_connect(culvertd_address(daemon, "echo"));
    half_close(fd);
    expect_eof(fd);
}

SystemTest(log_destinations, syslog_and_stdout_last_through_reloads_and_upgrades) {
    syslog_isolate();
    const int server = syslog_listen();
    const struct culvertd *daemon = culvertd_start(CONFIG, "syslog");
    const char *start = format("<30>culvertd[%d]: time=", daemon->process->pid);
    make_record(daemon);
    expect_contains(syslog_receive(server), start);
    upgrade(daemon);
    make_record(daemon);
    expect_contains(syslog_receive(server), start);

    culvertd_reload(daemon, CONFIG, "stdout");
    upgrade(daemon);
    make_record(daemon);
    eventually(count_occurrences(file_read(daemon->process->output_path), "listener=echo") == 1);
}
