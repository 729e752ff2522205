/* How bytes move: budgets, back-pressure, and the choice between copying and splicing. */
#include "unit/connection/one_worker.h"

/* A client of the echo listener, and its place in the stream. */
struct talker {
    int fd;
    size_t sent;
    size_t received;
};

static void exchange(struct talker *talker, size_t length) {
    const size_t until = talker->sent + length;
    while (talker->received < until) {
        stream_send(talker->fd, &talker->sent, until);
        turn();
        stream_receive(talker->fd, &talker->received);
    }
}

static void start_echo(void) {
    start_listener("mode: echo");
}

static uint64_t bytes_in_one_turn(void) {
    const uint64_t before = count(COUNT_BYTES_IN);
    turn();
    return count(COUNT_BYTES_IN) - before;
}

/* A message that carries a descriptor ends a read, so each of these takes a read of its own. */
static void send_apart(int fd, int messages) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &(int){STDERR_FILENO}, sizeof(int));
    const struct msghdr message = {.msg_iov = &(struct iovec){(char[]){'x'}, 1},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = sizeof control};
    for (int i = 0; i < messages; i++)
        cr_assert_eq(sendmsg(fd, &message, 0), 1);
}

Test(pump, a_socket_gets_its_reads_per_turn_and_the_rest_follows_without_an_event) {
    start_echo();
    worker->pump.reads_per_turn = 4;
    const int busy = open_unix_client(), other = open_unix_client();
    send_apart(busy, 10);
    put_text(other, "y");
    cr_expect_eq(bytes_in_one_turn(), 4 + 1);
    cr_expect_eq(bytes_in_one_turn(), 4);
    loop_turn(simulated_loop, true);
    cr_expect_eq(count(COUNT_BYTES_IN), 10 + 1);
}

Test(pump, bulk_streams_get_a_smaller_budget_beside_small_messages_and_take_turns) {
    start_echo();
    struct talker bulk[16];
    for (size_t i = 0; i < ARRAY_SIZE(bulk); i++) {
        bulk[i] = (struct talker){.fd = open_unix_client()};
        exchange(&bulk[i], 128 * KIB);
    }
    struct talker small = {.fd = open_unix_client()};
    for (size_t i = 0; i < ARRAY_SIZE(bulk); i++)
        stream_send(bulk[i].fd, &bulk[i].sent, 256 * KIB);

    stream_send(small.fd, &small.sent, 10);
    cr_expect_leq(bytes_in_one_turn(), 256 * KIB);
    stream_receive(small.fd, &small.received);
    cr_expect_eq(small.received, 10);

    simulated_now += SECOND;
    const uint64_t alone = bytes_in_one_turn();
    cr_expect(alone > 256 * KIB && alone < 15 * 128 * KIB, "%ju bytes", (uintmax_t)alone);
    turn();
    cr_expect_eq(count(COUNT_BYTES_IN), ARRAY_SIZE(bulk) * 256 * KIB + 10);
}

Test(pump, a_flow_changes_between_copying_and_splicing_with_its_reads) {
    start_echo();
    struct talker talker = {.fd = open_unix_client()};
    const counter *spliced = &worker->pump.counts[PUMP_SPLICED_BYTES];
    exchange(&talker, 16 * KIB);
    exchange(&talker, 16 * KIB);
    cr_expect_eq(*spliced, 0);
    exchange(&talker, 4 * MIB);
    cr_expect_gt(*spliced, 3 * MIB);
    for (int i = 0; i < 20; i++)
        exchange(&talker, 10);
    const uint64_t before = *spliced;
    exchange(&talker, 10);
    cr_expect_eq(*spliced, before);
    cr_expect(worker->buffers.bytes_held == 0 && worker->buffers.pipes_held == 0);
}

Test(pump, copying_takes_over_when_there_is_no_pipe) {
    start_echo();
    worker->buffers.max_pipes = 0;
    struct talker talker = {.fd = open_unix_client()};
    exchange(&talker, 4 * MIB);
    cr_expect_eq(worker->pump.counts[PUMP_COPIED_BYTES], 4 * MIB);
}

Test(pump, a_short_write_stops_the_reads_and_the_loop_has_nothing_to_do) {
    start_echo();
    struct talker talker = {.fd = open_unix_client()};
    for (int i = 0; i < 50; i++) {
        stream_send(talker.fd, &talker.sent, SIZE_MAX);
        turn();
    }
    cr_expect_leq(count(COUNT_BYTES_IN) - count(COUNT_BYTES_OUT), PIPE_CAPACITY);
    cr_expect_gt(talker.sent, count(COUNT_BYTES_IN));
    const uint64_t empty_turns = loop_stats(simulated_loop).empty_turns;
    turn();
    cr_expect_eq(loop_stats(simulated_loop).empty_turns, empty_turns + 1);
    exchange(&talker, 1);
}

Test(pump, more_sockets_than_a_batch_holds_each_get_their_own_bytes) {
    start_echo();
    struct talker talkers[2 * BATCH_MAX + 1];
    for (size_t i = 0; i < ARRAY_SIZE(talkers); i++)
        talkers[i] =
            (struct talker){.fd = open_unix_client(), .sent = i * KIB, .received = i * KIB};
    for (size_t i = 0; i < ARRAY_SIZE(talkers); i++)
        stream_send(talkers[i].fd, &talkers[i].sent, i * KIB + i + 1);
    turn();
    for (size_t i = 0; i < ARRAY_SIZE(talkers); i++) {
        stream_receive(talkers[i].fd, &talkers[i].received);
        cr_assert_eq(talkers[i].received, talkers[i].sent);
    }
}
