#include "base/sink.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/buffer.h"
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

/* Appends all that can be read from `fd` at once. */
static void collect(struct buffer *out, int fd) {
    fcntl(fd, F_SETFL, O_NONBLOCK);
    buffer_read(out, fd, 4 * MIB);
}

static void expect_numbered(const struct buffer *text, size_t count) {
    cr_assert_eq(text->length, count * LINE, "%zu lines, not %zu", text->length / LINE, count);
    size_t good = 0;
    while (good < count && strtoul(text->data + good * LINE + 1, NULL, 10) == good)
        good++;
    cr_assert_eq(good, count, "line %zu is out of place", good);
}

/* Fills the descriptor, which nobody reads, and suspends once the writer has stopped on it. */
static struct sink_backlog suspend_when_stalled(int fd, int count) {
    limit_test_time();
    start(fd);
    write_numbered(0, count);
    eventually(poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) == 0);
    sink_flush(sink, clock_now() + 200 * MILLISECOND);
    return sink_suspend(sink);
}

static void expect_backlog_to_carry_over(int reader, int writer) {
    const struct sink_backlog backlog = suspend_when_stalled(writer, 5000);
    cr_assert_eq(backlog.dropped, 0);
    cleanup_buffer struct buffer text = {0};
    collect(&text, reader);
    cr_assert_gt(text.length, 0);
    sink_flush(sink, clock_now() + 50 * MILLISECOND); /* there is room, but it must not write */
    collect(&text, reader);

    start(memfd_create("next", 0));
    sink_adopt(sink, &backlog);
    flush();
    lseek(sink_fd(sink), 0, SEEK_SET);
    collect(&text, sink_fd(sink));
    expect_numbered(&text, 5000);
}

Test(sink, what_a_stalled_blocking_pipe_did_not_take_is_carried_over) {
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    expect_backlog_to_carry_over(ends[0], ends[1]);
}

Test(sink, what_a_stalled_blocking_socket_did_not_take_is_carried_over) {
    int ends[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    expect_backlog_to_carry_over(ends[0], ends[1]);
}

Test(sink, a_resumed_sink_writes_each_line_once) {
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    suspend_when_stalled(ends[1], 5000);
    sink_resume(sink);
    cleanup_buffer struct buffer text = {0};
    while (text.length < (size_t)5000 * LINE) {
        await_events(ends[0], POLLIN);
        collect(&text, ends[0]);
        sink_suspend(sink);
        sink_resume(sink);
    }
    expect_numbered(&text, 5000);
    cr_expect_eq(sink_dropped(sink), 0);
}

Test(sink, a_full_backlog_is_adopted_whole_ahead_of_newer_lines) {
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    const int count = 3 * MIB / LINE;
    const struct sink_backlog backlog = suspend_when_stalled(ends[1], count);
    cr_assert_gt(backlog.dropped, 0);
    cleanup_buffer struct buffer text = {0};
    collect(&text, ends[0]);

    start(memfd_create("next", 0));
    sink_suspend(sink);
    sink_write(sink, "new\n", 4);
    sink_adopt(sink, &backlog);
    sink_resume(sink);
    flush();
    lseek(sink_fd(sink), 0, SEEK_SET);
    collect(&text, sink_fd(sink));
    cr_expect_eq(sink_dropped(sink), backlog.dropped);
    cr_assert_eq(text.length, (count - backlog.dropped) * LINE + 4);
    cr_expect_str_eq(text.data + text.length - 4, "new\n");
}

Test(sink, what_an_oversized_backlog_loses_is_counted) {
    static char newlines[3 * MIB];
    memset(newlines, '\n', sizeof newlines);
    start(memfd_create("log", 0));
    sink_adopt(sink, &(struct sink_backlog){.parts = {{newlines, sizeof newlines}}});
    flush();
    cr_expect_gt(sink_dropped(sink), 0);
    cr_expect_eq(size_of(sink_fd(sink)) + sink_dropped(sink), sizeof newlines);
}

Test(sink, a_redirect_frees_it_from_a_stalled_reader) {
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    suspend_when_stalled(ends[1], 5000);
    sink_resume(sink);
    sink_flush(sink, clock_now() + 50 * MILLISECOND);
    const int file = memfd_create("log", 0);
    cr_assert_eq(sink_redirect(sink, file), 0);
    flush();
    cleanup_buffer struct buffer text = {0};
    collect(&text, ends[0]);
    lseek(file, 0, SEEK_SET);
    collect(&text, file);
    expect_numbered(&text, 5000);
}
