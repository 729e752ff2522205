#include "net/acceptor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "net/socket.h"
#include "unit/fixtures.h"
#include "unit/simulation.h"

static struct acceptor acceptor;
static struct address address;
static struct peer last_peer;
static int last_result;
static int calls;

static void take_one(struct acceptor *ready) {
    calls++;
    last_result = acceptor_take(ready, &last_peer);
}

static void set_up(void) {
    simulation_start();
    acceptor = (struct acceptor){
        .ready = take_one, .loop = simulated_loop, .fd = listen_on_loopback(&address)};
    acceptor_start(&acceptor);
}

TestSuite(acceptor, .init = set_up, .fini = simulation_stop);

static int add_client(void) {
    const int fd = connect_to(&address);
    await_events(acceptor.fd, POLLIN);
    return fd;
}

static void turn_without_descriptors(void) {
    capture_stderr();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    turn();
    setrlimit(RLIMIT_NOFILE, &limit);
    cr_assert(calls == 1 && last_result == -EMFILE);
}

Test(acceptor, a_client_comes_with_its_address_and_flags) {
    struct address client;
    cr_assert_eq(socket_local_address(add_client(), &client), 0);
    turn();
    const struct address seen = address_from_ip(&last_peer.ip, last_peer.port);
    cr_expect(address_equal(&seen, &client));
    cr_expect_eq(fcntl(last_result, F_GETFD), FD_CLOEXEC);
    cr_expect(fcntl(last_result, F_GETFL) & O_NONBLOCK);
}

Test(acceptor, clients_left_over_come_in_later_turns) {
    for (int i = 0; i < 3; i++)
        add_client();
    turn_until(calls == 3);
    turn();
    cr_expect(calls == 3 && last_result >= 0);
}

Test(acceptor, an_empty_backlog_does_not_pause_it) {
    cr_expect_eq(acceptor_take(&acceptor, &last_peer), -EAGAIN);
    add_client();
    turn();
    cr_expect_eq(calls, 1);
}

Test(acceptor, while_it_is_stopped_clients_wait) {
    acceptor_stop(&acceptor);
    add_client();
    pass_time(HOUR);
    cr_expect_eq(calls, 0);
    acceptor_start(&acceptor);
    acceptor_start(&acceptor);
    turn();
    cr_expect(calls == 1 && last_result >= 0);
}

Test(acceptor, out_of_descriptors_it_pauses_and_recovers) {
    add_client();
    turn_without_descriptors();
    pass_time(10 * MILLISECOND);
    cr_expect_eq(calls, 1);
    cr_expect(strstr(captured_stderr(), "cannot accept: Too many open files"));
    pass_time(SECOND);
    turn();
    cr_expect(calls == 2 && last_result >= 0);
}

Test(acceptor, stopping_it_during_a_pause_holds) {
    add_client();
    turn_without_descriptors();
    acceptor_stop(&acceptor);
    pass_time(SECOND);
    turn();
    cr_expect_eq(calls, 1);
}
