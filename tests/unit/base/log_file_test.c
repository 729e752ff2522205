#include "base/log_file.h"

#include <errno.h>
#include <pty.h>

#include "base/sink.h"
#include "support/scratch.h"
#include "support/syslog_server.h"
#include "support/wait.h"
#include "unit/fixtures.h"

TestSuite(log_file, .init = limit_test_time, .fini = scratch_remove);

static struct sink *open_sink(const char *destination) {
    cr_assert_eq(log_file_check(destination), 0);
    const int fd = log_file_open(destination);
    cr_assert_geq(fd, 0, "%s: %s", destination, strerror(-fd));
    struct sink *sink = sink_new(fd, "test");
    cr_assert(sink);
    return sink;
}

static void put(struct sink *sink, const char *line) {
    sink_write(sink, line, strlen(line));
}

static void expect_message(int server, const char *text) {
    const char *message = syslog_receive(server);
    cr_assert_str_eq(message, format("<30>culvertd[%d]: %s", getpid(), text));
}

static void expect_stdout_to_reach(int reader, int writer) {
    cr_assert_eq(dup2(writer, STDOUT_FILENO), STDOUT_FILENO);
    put(open_sink("stdout"), "one\n");
    char text[4] = "";
    await_events(reader, POLLIN);
    cr_assert_eq(read(reader, text, 3), 3);
    cr_assert_str_eq(text, "one");
}

Test(log_file, stdout_may_be_a_socket_a_pipe_or_a_terminal) {
    int ends[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    expect_stdout_to_reach(ends[0], ends[1]);
    cr_assert_eq(pipe(ends), 0);
    expect_stdout_to_reach(ends[0], ends[1]);
    cr_assert_eq(openpty(&ends[0], &ends[1], NULL, NULL, NULL), 0);
    expect_stdout_to_reach(ends[0], ends[1]);
}

Test(log_file, stdout_on_a_datagram_socket_is_not_taken_for_syslog) {
    syslog_isolate();
    int ends[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends), 0);
    expect_stdout_to_reach(ends[0], ends[1]);
}

Test(log_file, a_check_creates_nothing_and_fails_as_opening_would) {
    const char *path = scratch_path("access.log");
    cr_expect_eq(log_file_check(path), 0);
    cr_expect_eq(access(path, F_OK), -1);
    cr_expect_eq(log_file_check(scratch_path("missing/access.log")), -ENOENT);
    cr_expect_eq(log_file_open(scratch_path("missing/access.log")), -ENOENT);
}

Test(log_file, syslog_gets_a_message_per_line_across_its_restart) {
    syslog_isolate();
    const int first = syslog_listen();
    struct sink *sink = open_sink("syslog");
    put(sink, "one\n");
    put(sink, "two\n");
    expect_message(first, "one");
    expect_message(first, "two");

    close(first);
    put(sink, "lost\n");
    eventually(sink_dropped(sink) == 1);
    const int second = syslog_listen();
    put(sink, "three\n");
    expect_message(second, "three");
    cr_expect_eq(sink_dropped(sink), 1);
}

Test(log_file, a_stalled_syslog_loses_only_counted_lines) {
    syslog_isolate();
    const int server = syslog_listen();
    struct sink *sink = open_sink("syslog");
    const size_t count = 3000;
    for (size_t i = 0; i < count; i++)
        put(sink, format("%01000zu\n", i));
    const size_t dropped = sink_dropped(sink);
    cr_assert(dropped > 0 && dropped < count);
    for (size_t i = dropped; i < count; i++)
        syslog_receive(server);
    put(sink, "last\n");
    expect_message(server, "last");
    cr_expect_eq(sink_dropped(sink), dropped);
}

Test(log_file, a_redirect_switches_to_syslog_and_back) {
    syslog_isolate();
    const int server = syslog_listen();
    const char *path = scratch_path("access.log");
    struct sink *sink = open_sink(path);
    cr_assert_eq(sink_redirect(sink, log_file_open("syslog")), 0);
    put(sink, "one\n");
    expect_message(server, "one");
    cr_assert_eq(sink_redirect(sink, log_file_open(path)), 0);
    put(sink, "two\n");
    eventually(strcmp(file_read(path), "two\n") == 0);
}
