/* Checks against a server that the test plays, on the simulated clock. */
#include <stdio.h>
#include <string.h>

#include "unit/pool/one_pool.h"

#define INTERVAL (10 * SECOND)
#define TIMEOUT SECOND

static int listening_fd;
static struct server *checked;

static void set_up(void) {
    one_pool_start();
    struct address address;
    listening_fd = listen_on_loopback(&address);
    configure("servers: [%u], check: {interval: 10s, timeout: 1s, fall: 3, rise: 2, send: ping, "
              "expect: pong}",
              address_peer(&address).port);
    checked = pool->servers;
    pools_start(&pools);
}

TestSuite(health, .init = set_up);

static int take_check(void) {
    pass_time(INTERVAL);
    const int fd = accept_from(listening_fd);
    turn_until(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1);
    expect_text(fd, "ping");
    return fd;
}

/* Answers one check for each '+' (well) and '-' (badly). Gives the state after each: 'u' or 'd'. */
static const char *answer_checks(const char *answers) {
    static char states[32];
    memset(states, 0, sizeof states);
    for (size_t i = 0; answers[i]; i++) {
        const int fd = take_check();
        put_text(fd, answers[i] == '+' ? "pong" : "busy");
        close(fd);
        turn_until(!checked->probe);
        states[i] = server_state_name(checked)[0];
    }
    return states;
}

Test(health, it_falls_only_after_failures_in_a_row) {
    cr_expect_str_eq(answer_checks("+--+---"), "uuuuuud");
}

Test(health, it_rises_only_after_successes_in_a_row) {
    cr_expect_str_eq(answer_checks("-+-++"), "ddddu");
}

Test(health, each_change_is_logged_once_with_its_cause) {
    capture_stderr();
    log_set_level(LEVEL_INFO);
    answer_checks("---++++");
    const char *log = captured_stderr();
    cr_expect_eq(count_of('\n', log), 2, "%s", log);
    cr_expect(strstr(log, "is down: the reply lacks the expected text; it starts \"busy\""));
}

Test(health, a_silent_server_fails_at_the_timeout) {
    const int fd = take_check();
    pass_time(TIMEOUT - 1);
    cr_expect_str_eq(server_state_name(checked), "checking");
    pass_time(1);
    cr_expect_str_eq(server_state_name(checked), "down");
    cr_expect_str_eq(checked->last_check, "timed out waiting for the reply");
    cr_expect_eq(await_end(fd), 0);
}

Test(health, checks_come_an_interval_apart) {
    answer_checks("++");
    pass_time(INTERVAL - 1);
    cr_expect_null(checked->probe);
    pass_time(1);
    cr_expect(checked->probe);
}

Test(health, removing_the_server_ends_its_check) {
    const int fd = take_check();
    configure("servers: [1]");
    cr_expect_eq(await_end(fd), 0);
    pass_time(HOUR);
}

Test(health, a_failed_check_or_connect_brings_the_next_check_forward) {
    answer_checks("++-");
    pass_time(INTERVAL / 4);
    cr_expect(checked->probe);
    const int fd = accept_from(listening_fd);
    put_text(fd, "pong");
    turn_until(!checked->probe);
    struct client client = {0};
    arrive(&client);
    fail_and_retry(&client);
    turn();
    pass_time(INTERVAL / 4 - 1);
    cr_expect_null(checked->probe);
    pass_time(1);
    cr_expect(checked->probe);
}

Test(health, a_newcomer_beside_a_server_that_is_up_must_pass_rise_checks) {
    static const char keys[] = "servers: [1%s], check: {interval: 10s, timeout: 1s, fall: 9, "
                               "rise: 3, send: ping, expect: pong}";
    char newcomer[ADDRESS_TEXT_MAX];
    snprintf(newcomer, sizeof newcomer, ", %u", address_peer(&checked->address).port);
    configure(keys, "");
    set_health("a", HEALTH_UP);
    configure(keys, newcomer);
    checked = server('a')->hh.next;
    cr_expect_str_eq(answer_checks("+++"), "ccu");
}
