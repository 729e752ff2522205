/* Records that wait for a stalled reader at an upgrade are carried, or counted as dropped. */
#include <fcntl.h>
#include <sys/stat.h>

#include "support/harness.h"
#include "support/takeover.h"
#include "support/visits.h"

#define RECORDS 300

struct stalled_log {
    const char *path;
    int fd;
    const char *text; /* read so far */
};

/* A pipe with room for a few dozen records. */
static struct stalled_log stalled_log_open(void) {
    struct stalled_log log = {.path = scratch_path("log"), .text = ""};
    cr_assert_eq(mkfifo(log.path, 0600), 0);
    log.fd = open(log.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    cr_assert_gt(fcntl(log.fd, F_SETPIPE_SZ, getpagesize()), 0);
    return log;
}

static long read_records(struct stalled_log *log) {
    char chunk[64 * KIB];
    for (ssize_t got; (got = read(log->fd, chunk, sizeof chunk)) > 0;)
        log->text = format("%s%.*s", log->text, (int)got, chunk);
    return count_occurrences(log->text, "reason=finished");
}

static long dropped(const struct culvertd *daemon) {
    return stat_number(daemon, "log.access_dropped") + stat_number(daemon, "log.dropped");
}

static void expect_no_record_to_vanish(bool on_stderr, bool falls_back) {
    struct stalled_log log = stalled_log_open();
    const struct culvertd_options options = {
        .steer_takeover = true,
        .process.stderr_fd = on_stderr ? open(log.path, O_WRONLY | O_CLOEXEC) : 0};
    /* With no other lines, every drop is a record's. */
    const struct culvertd *daemon = culvertd_start_with(
        &options, "log: {level: error, access: %s}\nlisteners: {echo: {listen: 0, mode: echo}}",
        on_stderr ? "stderr" : log.path);
    const char *address = culvertd_address(daemon, "echo");
    for (int i = 0; i < RECORDS; i++)
        hang_up(client_connect(address));
    expect_stat(daemon, "totals.closed.finished", RECORDS);

    if (falls_back)
        takeover_order(TAKEOVER_CRASH);
    cr_assert_eq(json_at(control(daemon, "upgrade"), "error") != NULL, falls_back);
    eventually_or(read_records(&log) + dropped(daemon) >= RECORDS,
                  "of %d records, %ld were written and %ld counted as dropped", RECORDS,
                  read_records(&log), dropped(daemon));
    expect_quiet(daemon);
    cr_assert_leq(read_records(&log), RECORDS, "some were written twice");
    /* The exec may end a writer between a write and its count, which errs by one pipeful. */
    cr_assert_lt(read_records(&log) + dropped(daemon), RECORDS + RECORDS / 4);
}

SystemTest(upgrade_logs, the_access_logs_reader_is_stalled) {
    expect_no_record_to_vanish(false, false);
}

SystemTest(upgrade_logs, the_access_logs_reader_is_stalled_at_a_fall_back) {
    expect_no_record_to_vanish(false, true);
}

SystemTest(upgrade_logs, the_reader_of_standard_error_is_stalled) {
    expect_no_record_to_vanish(true, false);
}
