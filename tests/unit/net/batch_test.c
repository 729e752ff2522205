#include "net/batch.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "unit/fixtures.h"

static struct batch batch;

static void open_ring(void) {
    const int result = batch_open_ring(&batch);
    if (result < 0)
        cr_skip_test("io_uring is not available: %s", strerror(-result));
}

static void close_ring(void) {
    batch_close_ring(&batch);
}

TestSuite(batch, .init = limit_test_time, .fini = close_ring);

static void run(enum transfer_kind kind, struct transfer *transfers, size_t count) {
    const size_t through_ring = batch.ring ? count : 0;
    cr_assert_eq(batch_run(&batch, kind, transfers, count), through_ring);
}

/* The ring and plain calls are held to the same results. */
#define BatchTest(name)                                                                            \
    static void name(void);                                                                        \
    Test(batch, name##__plain) {                                                                   \
        name();                                                                                    \
    }                                                                                              \
    Test(batch, name##__ring) {                                                                    \
        open_ring();                                                                               \
        name();                                                                                    \
    }                                                                                              \
    static void name(void)

static int socket_after_reset(void) {
    const struct pair pair = tcp_pair();
    close_with_reset(pair.far);
    await_events(pair.near, POLLERR);
    return pair.near;
}

static int socket_holding(const char *text) {
    const struct pair pair = tcp_pair();
    put_text(pair.far, text);
    close(pair.far);
    await_events(pair.near, POLLRDHUP);
    return pair.near;
}

BatchTest(each_read_has_its_own_result) {
    char data[6][8] = {""};
    const int fds[] = {socket_holding("abc"), tcp_pair().near,      socket_holding("0123456789"),
                       socket_holding(""),    socket_after_reset(), -1};
    const ssize_t results[] = {3, -EAGAIN, 7, 0, -ECONNRESET, -EBADF};
    struct transfer transfers[6];
    for (size_t i = 0; i < 6; i++)
        transfers[i] = (struct transfer){.fd = fds[i], .data = data[i], .length = 7};
    run(TRANSFER_RECV, transfers, 6);
    for (size_t i = 0; i < 6; i++)
        cr_expect_eq(transfers[i].result, results[i], "read %zu: %zd", i, transfers[i].result);
    cr_expect_str_eq(data[0], "abc");
    cr_expect_str_eq(data[2], "0123456");
}

BatchTest(each_write_has_its_own_result_and_raises_no_signal) {
    static char data[MIB];
    signal(SIGPIPE, SIG_DFL);
    const struct pair fine = tcp_pair(), small = unix_pair(), full = unix_pair(), shut = tcp_pair();
    size_t offset = 0;
    stream_send(full.near, &offset, SIZE_MAX);
    shutdown(shut.near, SHUT_WR);
    struct transfer transfers[] = {
        {.fd = socket_after_reset(), .data = data, .length = 5},
        {.fd = shut.near, .data = data, .length = 5},
        {.fd = full.near, .data = data, .length = 5},
        {.fd = small.near, .data = data, .length = sizeof data},
        {.fd = fine.near, .data = data, .length = 5},
    };
    stream_fill(data, sizeof data, 0);
    run(TRANSFER_SEND, transfers, ARRAY_SIZE(transfers));
    cr_expect_eq(transfers[0].result, -ECONNRESET);
    cr_expect_eq(transfers[1].result, -EPIPE);
    cr_expect_eq(transfers[2].result, -EAGAIN);
    cr_expect_eq(transfers[4].result, 5);

    size_t received = 0;
    stream_receive(small.far, &received);
    cr_expect(received > 0 && received < sizeof data);
    cr_expect_eq(transfers[3].result, (ssize_t)received);
}

BatchTest(a_read_that_found_nothing_does_not_stay_in_flight) {
    const struct pair pairs[] = {tcp_pair(), tcp_pair()};
    char data[2][8] = {""};
    struct transfer transfers[] = {{.fd = pairs[0].near, .data = data[0], .length = 7},
                                   {.fd = pairs[1].near, .data = data[1], .length = 7}};
    run(TRANSFER_RECV, transfers, 2);
    put_text(pairs[0].far, "late");
    await_events(pairs[0].near, POLLIN);
    cr_expect_str_empty(data[0]);
    run(TRANSFER_RECV, transfers, 2);
    cr_expect(transfers[0].result == 4 && transfers[1].result == -EAGAIN);
}

BatchTest(full_batches_follow_one_another) {
    struct pair pairs[BATCH_MAX];
    struct transfer sends[BATCH_MAX], reads[BATCH_MAX];
    char sent[BATCH_MAX], got[BATCH_MAX];
    for (size_t i = 0; i < BATCH_MAX; i++) {
        pairs[i] = unix_pair();
        sends[i] = (struct transfer){.fd = pairs[i].far, .data = &sent[i], .length = 1};
        reads[i] = (struct transfer){.fd = pairs[i].near, .data = &got[i], .length = 1};
    }
    for (size_t round = 0; round < 10; round++) {
        stream_fill(sent, sizeof sent, round);
        run(TRANSFER_SEND, sends, BATCH_MAX);
        run(TRANSFER_RECV, reads, BATCH_MAX);
        cr_assert_arr_eq(got, sent, sizeof sent);
    }
}

Test(batch, one_transfer_alone_is_a_plain_call) {
    open_ring();
    char data[8];
    struct transfer transfer = {.fd = socket_holding("abc"), .data = data, .length = sizeof data};
    cr_expect_eq(batch_run(&batch, TRANSFER_RECV, &transfer, 1), 0);
    cr_expect_eq(transfer.result, 3);
}
