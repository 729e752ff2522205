/* The daemon's own log: its formats, and that a stuck or full one never stops the service. */
#include <fcntl.h>
#include <regex.h>
#include <sys/stat.h>

#include "support/harness.h"

#define ECHO "listeners: {echo: {listen: 0, mode: echo}}"
#define WHOLE_RECORD "^\\{\"time\"[^{]*\\}$"

/* Every line must match the extended regular expression. */
static void expect_every_line(const char *text, const char *pattern) {
    regex_t expression;
    cr_assert_eq(regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB), 0);
    cr_assert(*text && text[strlen(text) - 1] == '\n', "no whole last line");
    for (char *rest = format("%s", text), *line; (line = strsep(&rest, "\n")) && rest;)
        if (regexec(&expression, line, 0, NULL, 0) != 0)
            cr_assert_fail("this line does not match %s: %s", pattern, line);
}

SystemTest(logging, text_lines_have_a_time_and_a_level) {
    struct culvertd *daemon = culvertd_start(ECHO);
    culvertd_stop(daemon);
    expect_every_line(culvertd_log(daemon),
                      "^[0-9]{4}-[0-9-]{5}T[0-9:]{8}\\.[0-9]{3}Z (info|warning) [a-z]");
}

SystemTest(logging, json_lines_have_a_time_a_level_and_a_message) {
    struct culvertd *daemon = culvertd_start("log: {format: json}\n" ECHO);
    culvertd_stop(daemon);
    json_t *records = json_array();
    for (char *rest = culvertd_log(daemon), *line; (line = strsep(&rest, "\n")) && rest;)
        cr_assert_eq(json_array_append(records, json_loads(line, 0, NULL)), 0, "%s", line);
    expect_contains(json_text_at(records, "0.message"), "listener echo: listening on");
    cr_assert_str_eq(json_text_at(records, "0.level"), "info");
    expect_contains(json_text_at(records, "0.time"), "Z");
}

SystemTest(logging, the_level_holds_back_lesser_lines) {
    struct culvertd *daemon = culvertd_start("log: {level: error}\n" ECHO);
    expect_echo(client_connect(culvertd_address(daemon, "echo")), "hello");
    sockets_reset_all();
    culvertd_stop(daemon);
    cr_assert_str_eq(culvertd_log(daemon), "");
}

/* Logs `ready` and an error. JOURNAL_STREAM names its standard error, or some other file. */
static const char *log_with_journal_stream(ino_t inode_offset) {
    const char *path = scratch_path("journal");
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct stat status;
    cr_assert_eq(fstat(fd, &status), 0);
    const char *variable = format("JOURNAL_STREAM=%ju:%ju", (uintmax_t)status.st_dev,
                                  (uintmax_t)status.st_ino + inode_offset);
    struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process = {.stderr_fd = fd, .environment = STRINGS(variable)}},
        ECHO);
    culvertd_rewrite(daemon, "misspelt: 1\nagain: 2\n" ECHO);
    control_error(daemon, "reload");
    culvertd_stop(daemon);
    return file_read(path);
}

SystemTest(logging, the_journal_gets_priorities_instead_of_times) {
    const char *log = log_with_journal_stream(0);
    expect_every_line(log, "^<[3-6]>");
    expect_contains(log, "<6>ready");
    expect_contains(log, "<3>");
}

SystemTest(logging, an_inherited_journal_variable_is_not_the_journal) {
    expect_contains(log_with_journal_stream(1), "Z info ready");
}

static long lines_dropped(const struct culvertd *daemon) {
    return stat_number(daemon, "log.dropped") + stat_number(daemon, "log.access_dropped");
}

/* Each connection is a line of the access log. */
static void serve_until_lines_are_dropped(const struct culvertd *daemon) {
    const char *address = culvertd_address(daemon, "echo");
    for (int round = 0; lines_dropped(daemon) == 0; round++) {
        cr_assert_lt(round, 500, "the log seems to buffer without bound");
        for (int i = 0; i < 100; i++)
            abort_connection(try_connect(NULL, address));
    }
    traffic_finish(traffic_start(address, 1, 1));
    expect_at_rest(daemon);
}

static struct culvertd *start_logging_to(struct process_options options) {
    return culvertd_start_with(&(struct culvertd_options){.process = options},
                               "log: {format: json, access: stderr}\n" ECHO);
}

SystemTest(logging, a_pipe_that_nobody_reads_costs_only_whole_lines) {
    int ends[2];
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    struct culvertd *daemon = start_logging_to((struct process_options){.stderr_fd = ends[1]});
    close(ends[1]);
    serve_until_lines_are_dropped(daemon);
    culvertd_stop(daemon);
    expect_every_line(file_read(format("/proc/self/fd/%d", ends[0])), WHOLE_RECORD);
}

SystemTest(logging, a_pipe_whose_reader_has_gone_costs_only_lines) {
    int ends[2];
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    close(ends[0]);
    serve_until_lines_are_dropped(start_logging_to((struct process_options){.stderr_fd = ends[1]}));
}

SystemTest(logging, a_full_disk_costs_only_lines) {
    const int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    serve_until_lines_are_dropped(start_logging_to((struct process_options){.stderr_fd = full}));
}

SystemTest(logging, a_file_that_fills_up_keeps_only_whole_lines) {
    struct culvertd *daemon =
        start_logging_to((struct process_options){.max_file_size = 100 * KIB});
    serve_until_lines_are_dropped(daemon);
    culvertd_stop(daemon);
    expect_every_line(culvertd_log(daemon), WHOLE_RECORD);
}
