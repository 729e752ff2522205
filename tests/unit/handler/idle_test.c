#include <stdio.h>
#include <string.h>

#include "connection/pipeline.h"
#include "unit/connection/one_worker.h"

static int client;

static void open_echo(const char *keys) {
    char all[256];
    snprintf(all, sizeof all, "mode: echo, %s", keys);
    start_listener(all);
    client = open_unix_client();
}

static void echo_once(void) {
    put_text(client, "x");
    turn();
    expect_text(client, "x");
}

static void expect_close_after(nanos duration, enum counter_id reason) {
    let_pass(duration - 1);
    cr_assert(newest(), "it closed early");
    pass_time(1);
    cr_assert(!newest() && count(reason) == 1);
}

Test(idle, the_timeout_runs_from_the_last_byte) {
    open_echo("timeouts: {idle: 10s}");
    for (int i = 0; i < 3; i++) {
        let_pass(7 * SECOND);
        echo_once();
    }
    expect_close_after(10 * SECOND, CLOSED_IDLE);
}

Test(idle, traffic_does_not_touch_the_timer) {
    open_echo("timeouts: {idle: 10s}");
    const nanos due = newest()->timer.node.key;
    let_pass(SECOND);
    echo_once();
    cr_expect_eq(newest()->timer.node.key, due);
}

Test(idle, with_timeouts_off_no_timer_is_set) {
    open_echo("timeouts: {idle: off}, keepalive: off");
    cr_expect_eq(pipeline_deadline(newest()), NEVER);
    pass_time(365 * DAY);
    echo_once();
}

/* Sends a byte a second for longer than any timeout here. */
static void drip(int from, int to) {
    for (int i = 0; i < 4; i++) {
        let_pass(SECOND);
        const uint64_t before = count(COUNT_BYTES_IN) + count(COUNT_BYTES_OUT);
        put_text(from, "x");
        turn_until(count(COUNT_BYTES_IN) + count(COUNT_BYTES_OUT) > before);
        expect_text(to, "x");
    }
}

Test(idle, read_idle_goes_by_the_client_alone) {
    start_listener("to: server, timeouts: {idle: 2s, read_idle: 5s}");
    client = open_unix_client();
    drip(accept_server(), client);
    expect_close_after(SECOND, CLOSED_READ_IDLE);
}

Test(idle, write_idle_goes_by_what_is_sent_to_the_client_alone) {
    start_listener("to: server, timeouts: {idle: 2s, write_idle: 5s}");
    client = open_unix_client();
    drip(client, accept_server());
    expect_close_after(SECOND, CLOSED_WRITE_IDLE);
}

static void stall(void) {
    for (size_t sent = 0; !newest()->io.channels[CLIENT].output; turn())
        stream_send(client, &sent, SIZE_MAX);
}

Test(idle, a_client_is_not_silent_while_it_is_not_being_read) {
    open_echo("timeouts: {read_idle: 1s}");
    stall();
    let_pass(10 * SECOND);
    cr_expect(newest());
}

Test(idle, bytes_leaving_the_kernels_queue_are_progress_until_they_stop) {
    open_echo("timeouts: {idle: 2s}");
    for (int i = 0; i < 10; i++) {
        put_text(client, "x");
        turn();
    }
    for (int i = 0; i < 9; i++) {
        let_pass(SECOND);
        cr_assert(newest(), "it was cut while it was reading");
        expect_text(client, "x");
    }
    let_pass(4 * SECOND);
    cr_expect_eq(count(CLOSED_IDLE), 1);
}

Test(idle, the_half_closed_timeout_takes_over) {
    start_listener("to: server, timeouts: {idle: 1h, read_idle: 2s, half_closed: 3s}");
    client = open_unix_client();
    accept_server();
    let_pass(SECOND);
    shutdown(client, SHUT_WR);
    expect_close_after(3 * SECOND, CLOSED_HALF_CLOSED);
}

Test(idle, logged_events_repeat_and_the_first_of_each_run_is_marked) {
    open_echo("timeouts: {idle: 2s}, on_idle: log");
    capture_stderr();
    log_set_level(LEVEL_INFO);
    let_pass(7 * SECOND);
    cr_expect_eq(count(COUNT_IDLE_EVENTS), 3);
    echo_once();
    let_pass(2 * SECOND);
    cr_expect_eq(count(COUNT_IDLE_EVENTS), 4);

    const char *log = captured_stderr();
    const char *const expected[] = {"is idle", "is still idle", "is still idle", "is idle"};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        log = strstr(log, expected[i]);
        cr_assert(log++, "event %zu is missing from:\n%s", i, captured_stderr());
    }
}

Test(idle, a_quiet_period_ends_only_a_connection_with_nothing_under_way) {
    start_listener("mode: echo");
    worker->quiet_period = SECOND;
    client = open_unix_client();
    stall();
    const int quiet = open_tcp_client("127.0.0.1");
    let_pass(5 * SECOND);
    cr_expect(count(CLOSED_SHUTDOWN) == 1 && newest());
    cr_expect_eq(await_end(quiet), 0);
}

static bool server_has_keepalive(void) {
    int is_on = 0;
    socklen_t length = sizeof is_on;
    const int fd = connection_channel(newest(), SERVER)->fd;
    cr_assert_eq(getsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &is_on, &length), 0);
    return is_on;
}

static void expect_keepalive_after_a_second(bool upgrades) {
    start_listener("to: server");
    open_unix_client();
    accept_server();
    let_pass(SECOND - 1);
    if (upgrades)
        upgrade_worker(true);
    cr_assert_not(server_has_keepalive());
    pass_time(1);
    cr_assert(server_has_keepalive());
}

Test(idle, keepalive_is_set_once_the_connection_has_lasted) {
    expect_keepalive_after_a_second(false);
}

Test(idle, keepalive_is_still_set_after_an_upgrade_in_the_first_second) {
    expect_keepalive_after_a_second(true);
}
