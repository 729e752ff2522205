#include "daemon/stop.h"

#include <errno.h>

#include "unit/service/one_service.h"

static struct stop stop;

static void set_up(void) {
    unsetenv("NOTIFY_SOCKET");
    one_service_start();
}

TestSuite(stop, .init = set_up, .fini = one_service_stop);

static int stop_with_a_client(const char *shutdown) {
    apply("{shutdown: {%s}, listeners: {a: {listen: 0, mode: echo}}}", shutdown);
    const int client = open_echo_client(0);
    stop_request(&stop, &service);
    return client;
}

static void ignore(struct task *task) {
    (void)task;
}

/* A loop that was told to stop refuses new work. */
static bool has_stopped(void) {
    static struct task task = {.run = ignore};
    return loop_offer(simulated_loop, &task) == -ESHUTDOWN;
}

static void await_stop(void) {
    eventually((pass_time(20 * MILLISECOND), has_stopped()));
}

Test(stop, it_accepts_during_the_delay_and_then_closes_the_listeners) {
    stop_with_a_client("delay: 5s");
    pass_time(5 * SECOND - 1);
    cr_expect(service.is_stopping && stop.phase == STOP_DELAYING);
    open_echo_client(0);
    pass_time(1);
    turn_until(stop.phase == STOP_DRAINING);
    cr_expect_null(service.sockets.by_key);
}

Test(stop, it_ends_when_the_last_connection_does) {
    const int client = stop_with_a_client("timeout: off");
    turn_until(stop.phase == STOP_DRAINING);
    pass_time(DAY);
    put_text(client, "still");
    expect_text(client, "still");
    cr_expect_not(has_stopped());
    shutdown(client, SHUT_WR);
    await_stop();
    cr_expect_eq(await_end(client), 0);
}

Test(stop, the_timeout_runs_from_the_end_of_the_delay_and_resets_what_is_left) {
    const int client = stop_with_a_client("delay: 5s, timeout: 10s");
    pass_time(5 * SECOND);
    turn_until(stop.phase == STOP_DRAINING);
    pass_time(9 * SECOND);
    cr_expect_eq(stop.phase, STOP_DRAINING);
    pass_time(SECOND);
    cr_expect_eq(await_end(client), ECONNRESET);
    await_stop();
}

Test(stop, a_second_request_skips_the_delay_and_the_timeout) {
    const int client = stop_with_a_client("delay: 1h, timeout: 1h");
    stop_request(&stop, &service);
    turn_until(service_open_connections(&service) == 0);
    cr_expect_eq(await_end(client), ECONNRESET);
    await_stop();
}

Test(stop, a_quiet_connection_is_ended_in_order) {
    const int client = stop_with_a_client("quiet_period: 10ms, timeout: off");
    await_stop();
    cr_expect_eq(await_end(client), 0);
}
