/* Each case sets a real socket at one of the kernel's edges, and checks what is made of it. */
#include "net/channel.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>

#include "net/socket.h"
#include "unit/fixtures.h"
#include "unit/simulation.h"

static struct channel channel;
static struct buffer_pool buffers;
static struct output *pipe_in_use;
static int peer;
static char got[64];

static void use(struct pair pair, bool is_unix) {
    channel = (struct channel){.fd = pair.near, .is_unix = is_unix, .writable = true};
    peer = pair.far;
}

static void set_up(void) {
    signal(SIGPIPE, SIG_IGN);
    simulation_start();
    buffer_pool_init(&buffers, simulated_loop, 1);
    use(tcp_pair(), false);
}

TestSuite(channel, .init = set_up, .fini = simulation_stop);

/* poll() and epoll share their event bits. */
static void notice(short events) {
    channel_note_events(&channel, await_events(channel.fd, events));
}

static size_t finish_read(ssize_t result, size_t asked, nanos now) {
    static char data[64];
    struct transfer transfer = {.data = data, .length = asked, .result = result};
    cr_assert_eq(channel_finish_read(&channel, &transfer, now), 0);
    return transfer.length;
}

static size_t read_once(void) {
    const size_t asked = sizeof got - strlen(got) - 1;
    const ssize_t result = recv(channel.fd, got + strlen(got), asked, 0);
    return finish_read(result < 0 ? -errno : result, asked, simulated_now);
}

/* Reads as the relay does: for as long as the channel says that there may be more. */
static void read_dry(void) {
    while (channel.readable && channel.input == INPUT_OPEN)
        read_once();
}

static void write_once(void) {
    const ssize_t result = send(channel.fd, "x", 1, 0);
    channel_finish_write(&channel, result < 0 ? -errno : result, simulated_now);
}

static size_t splice_once(void) {
    pipe_in_use = buffer_pool_take_pipe(&buffers);
    const size_t moved = channel_splice_in(&channel, pipe_in_use, KIB, simulated_now);
    cr_assert(moved == 0 || read(pipe_in_use->pipe[0], got + strlen(got), moved) > 0);
    output_consume(&buffers, &pipe_in_use, moved);
    return moved;
}

static void send_around_an_urgent_byte(void) {
    cr_assert_eq(socket_set_option(peer, IPPROTO_TCP, TCP_NODELAY, 1), 0);
    put_text(peer, "before");
    cr_assert_eq(send(peer, "!", 1, MSG_OOB), 1);
    put_text(peer, "after");
    int unacknowledged;
    eventually(ioctl(peer, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0);
    notice(POLLPRI);
}

Test(channel, a_short_tcp_read_proves_the_socket_empty) {
    put_text(peer, "abc");
    notice(POLLIN);
    cr_expect_eq(read_once(), 3);
    cr_expect(!channel.readable && channel.bytes_read == 3 && channel.read_at == simulated_now);
}

Test(channel, a_full_read_proves_nothing) {
    channel.readable = true;
    finish_read(64, 64, simulated_now);
    finish_read(-EINTR, 64, simulated_now);
    cr_expect(channel.readable && channel.input == INPUT_OPEN);
}

Test(channel, a_unix_socket_is_read_until_eagain) {
    use(unix_pair(), true);
    put_text(peer, "abc");
    notice(POLLIN);
    read_once();
    cr_expect(channel.readable);
    read_once();
    cr_expect(!channel.readable && channel.input == INPUT_OPEN);
}

Test(channel, an_end_that_came_with_the_bytes_is_not_missed) {
    put_text(peer, "abc");
    shutdown(peer, SHUT_WR);
    notice(POLLRDHUP);
    read_dry();
    cr_expect_str_eq(got, "abc");
    cr_expect_eq(channel.input, INPUT_ENDED);
}

Test(channel, reading_carries_on_past_an_urgent_byte) {
    send_around_an_urgent_byte();
    read_dry();
    cr_expect_str_eq(got, "before!after");
    cr_expect_eq(channel.input, INPUT_OPEN);
}

Test(channel, a_splice_that_stops_at_an_urgent_byte_is_no_end) {
    send_around_an_urgent_byte();
    while (splice_once() > 0)
        continue;
    read_dry();
    cr_expect_str_eq(got, "before!after");
    cr_expect_eq(channel.input, INPUT_OPEN);
}

Test(channel, a_short_splice_is_confirmed_with_recv) {
    put_text(peer, "abc");
    notice(POLLIN);
    cr_expect_eq(splice_once(), 3);
    cr_expect(channel.readable && channel.bytes_read == 3);
    channel_finish_peek(&channel, 1, simulated_now);
    cr_expect(channel.readable && channel.bytes_read == 3);
    channel_finish_peek(&channel, -EAGAIN, simulated_now);
    cr_expect(!channel.readable);
}

static void send_and_reset(void) {
    put_text(peer, "last words");
    await_events(channel.fd, POLLIN);
    close_with_reset(peer);
    await_events(channel.fd, POLLERR);
}

static void expect_cut_after_last_words(void) {
    read_dry();
    cr_expect_str_eq(got, "last words");
    cr_expect(channel.input == INPUT_CUT && channel.error == ECONNRESET);
}

Test(channel, a_reset_that_an_event_brings_is_a_cut) {
    send_and_reset();
    notice(POLLERR);
    expect_cut_after_last_words();
}

Test(channel, a_reset_that_a_write_consumed_is_still_a_cut) {
    send_and_reset();
    write_once();
    write_once();
    expect_cut_after_last_words();
}

Test(channel, a_reset_that_a_splice_met_is_still_a_cut) {
    send_and_reset();
    channel.readable = true;
    splice_once();
    splice_once();
    expect_cut_after_last_words();
}

Test(channel, a_reset_after_the_peers_end_leaves_its_stream_whole) {
    put_text(peer, "whole");
    close(peer);
    await_events(channel.fd, POLLRDHUP);
    write_once();
    notice(POLLERR);
    read_dry();
    cr_expect_str_eq(got, "whole");
    cr_expect(channel.input == INPUT_ENDED && channel.error == EPIPE);
}

Test(channel, shutting_a_socket_that_was_reset_keeps_its_error) {
    send_and_reset();
    channel_shut(&channel);
    notice(POLLERR);
    expect_cut_after_last_words();
}

static void expect_flush_to_deliver(size_t length) {
    channel_flush(&channel, &buffers, simulated_now);
    cr_assert(channel.output && !channel.writable, "the socket should have filled up");
    size_t received = 0;
    while (channel.output) {
        stream_receive(peer, &received);
        notice(POLLOUT);
        channel_flush(&channel, &buffers, simulated_now);
    }
    stream_receive(peer, &received);
    cr_expect(received == length && channel.bytes_written == length);
    cr_expect(buffers.bytes_held == 0 && buffers.pipes_held == 0);
}

Test(channel, a_buffer_and_a_pipe_are_flushed_as_room_comes) {
    static char data[PIPE_CAPACITY];
    stream_fill(data, sizeof data, 0);
    use(unix_pair(), true);
    cr_assert_eq(output_append(&buffers, &channel.output, data, sizeof data), 0);
    expect_flush_to_deliver(sizeof data);

    use(unix_pair(), true);
    channel.output = buffer_pool_take_pipe(&buffers);
    channel.output->length = (size_t)write(channel.output->pipe[1], data, sizeof data);
    expect_flush_to_deliver(sizeof data);
}

Test(channel, only_an_orderly_close_gives_the_peer_an_end) {
    channel_close(&channel, simulated_loop, false);
    cr_expect_eq(await_end(peer), ECONNRESET);
    use(tcp_pair(), false);
    channel_close(&channel, simulated_loop, true);
    cr_expect_eq(await_end(peer), 0);
    cr_expect_eq(channel.fd, -1);
}

Test(channel, bytes_that_leave_the_send_queue_are_progress) {
    size_t sent = 0, received = 0;
    stream_send(channel.fd, &sent, SIZE_MAX);
    channel_finish_write(&channel, (ssize_t)sent, DAY);
    cr_assert(channel_has_undelivered(&channel));
    channel_check_delivery(&channel, DAY);

    eventually((stream_receive(peer, &received), !channel_has_undelivered(&channel)));
    channel_check_delivery(&channel, 2 * DAY);
    cr_expect_gt(channel.written_at, 2 * DAY - MINUTE);
    channel_check_delivery(&channel, 3 * DAY);
    cr_expect_leq(channel.written_at, 2 * DAY);
}

static void flush_large_pipe(const char *congestion) {
    if (setsockopt(channel.fd, IPPROTO_TCP, TCP_CONGESTION, congestion, strlen(congestion)) < 0)
        cr_skip_test("%s is not available", congestion);
    static char bytes[200 * KIB];
    stream_fill(bytes, sizeof bytes, 0);
    channel.output = buffer_pool_take_pipe(&buffers);
    cr_assert_eq(write(channel.output->pipe[1], bytes, sizeof bytes), sizeof bytes);
    channel.output->length = sizeof bytes;
    for (size_t received = 0; received < sizeof bytes; stream_receive(peer, &received)) {
        notice(POLLOUT);
        channel_flush(&channel, &buffers, simulated_now);
    }
    cr_expect(!channel.output && channel.bytes_written == sizeof bytes);
}

Test(channel, a_large_pipe_goes_to_a_bbr_socket_in_whole_segments) {
    flush_large_pipe("bbr");
    cr_expect_not(channel.is_unpaced);
    int mss;
    cr_assert_eq(getsockopt(channel.fd, IPPROTO_TCP, TCP_MAXSEG, &mss, &(socklen_t){sizeof mss}),
                 0);
    const size_t size = socket_packet_size(channel.fd);
    cr_expect(size % (size_t)mss == 0 && size > 32 * KIB - 321 && size < 64 * KIB, "%zu", size);
}

Test(channel, another_socket_is_known_to_be_unpaced_after_a_large_pipe) {
    flush_large_pipe("reno");
    cr_expect(channel.is_unpaced);
}
