#include "base/sink.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "support/wait.h"
#include "unit/fixtures.h"

#define LINE 100
#define WRITERS 4
#define LINES_EACH 2000

static struct sink *sink;

static void start(int fd) {
    sink = sink_new(fd, "test");
    cr_assert(sink);
}

static void write_numbered(int writer, int count) {
    char line[LINE + 1];
    for (int i = 0; i < count; i++) {
        snprintf(line, sizeof line, "%c%0*d\n", '0' + writer, LINE - 2, i);
        sink_write(sink, line, LINE);
    }
}

static void flush(void) {
    sink_flush(sink, clock_now() + PATIENCE_SECONDS * SECOND);
}

static off_t size_of(int fd) {
    struct stat status;
    cr_assert_eq(fstat(fd, &status), 0);
    return status.st_size;
}

static void *run_writer(void *writer) {
    write_numbered(*(int *)writer, LINES_EACH);
    return NULL;
}

Test(sink, lines_from_many_threads_stay_whole_and_in_order) {
    start(memfd_create("log", 0));
    pthread_t threads[WRITERS];
    int writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        writers[i] = i;
        cr_assert_eq(pthread_create(&threads[i], NULL, run_writer, &writers[i]), 0);
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    flush();

    long next[WRITERS] = {0};
    char line[LINE + 1] = "";
    off_t good = 0;
    while (pread(sink_fd(sink), line, LINE, good) == LINE && line[LINE - 1] == '\n' &&
           strtol(line + 1, NULL, 10) == next[line[0] - '0']++)
        good += LINE;
    cr_expect_eq(good, (off_t)LINE * WRITERS * LINES_EACH);
}

Test(sink, a_line_is_written_without_a_flush) {
    const struct pair pair = unix_pair();
    start(pair.near);
    sink_write(sink, "one\n", 4);
    expect_text(pair.far, "one\n");
    sink_write(sink, "two\n", 4);
    expect_text(pair.far, "two\n");
}

static size_t drain(int fd) {
    char bytes[64 * KIB];
    const ssize_t count = read(fd, bytes, sizeof bytes);
    cr_assert(count < 0 || count % LINE == 0, "a line was split");
    return (size_t)MAX(count, 0) / LINE;
}

Test(sink, an_unread_pipe_costs_counted_lines_and_no_wait, .init = limit_test_time) {
    int ends[2];
    cr_assert_eq(pipe2(ends, O_NONBLOCK), 0);
    start(ends[1]);
    const size_t count = 3 * MIB / LINE;
    write_numbered(0, count);
    sink_flush(sink, clock_now() + MILLISECOND);
    cr_expect_gt(sink_dropped(sink), 0);

    size_t received = 0;
    while (received + sink_dropped(sink) < count) {
        await_events(ends[0], POLLIN);
        received += drain(ends[0]);
    }
    cr_expect_eq(received + sink_dropped(sink), count);
}

Test(sink, a_full_disk_leaves_no_half_line) {
    start(memfd_create("log", 0));
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){3 * LINE + LINE / 2, limit.rlim_max});
    write_numbered(0, 10);
    flush();
    setrlimit(RLIMIT_FSIZE, &limit);
    cr_expect_eq(size_of(sink_fd(sink)), (off_t)3 * LINE);
    cr_expect_eq(sink_dropped(sink), 7);

    write_numbered(0, 1);
    flush();
    cr_expect_eq(size_of(sink_fd(sink)), (off_t)4 * LINE);
}

Test(sink, later_lines_follow_a_redirect) {
    const int before = memfd_create("before", 0);
    const int after = memfd_create("after", 0);
    start(dup(before));
    write_numbered(0, 1);
    flush();
    cr_assert_eq(sink_redirect(sink, after), 0);
    write_numbered(0, 2);
    flush();
    cr_expect_eq(size_of(before), LINE);
    cr_expect_eq(size_of(after), (off_t)2 * LINE);
}
