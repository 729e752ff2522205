/* The daemon is stopped for longer than a timeout. What arrived meanwhile counts before any timer,
 * however many sockets it came on. */
#include "support/harness.h"
#include "support/openings.h"
#include "support/visits.h"

/* More than one epoll_wait returns. */
#define SOCKETS 400

/* Long enough to set a test up on a busy machine. */
#define TIMEOUT "6s"
#define TIMEOUT_SECONDS 6

struct stopped {
    struct culvertd *daemon;
    int clients[SOCKETS];
    double since;
};

static struct stopped *start(const char *keys) {
    harness_need_descriptors(4 * (rlim_t)SOCKETS);
    struct stopped *stopped = allocate(sizeof *stopped);
    stopped->daemon =
        culvertd_start("threads: {workers: 1}\nlisteners: {front: {listen: 0, %s}}", keys);
    return stopped;
}

/* They wait in the backlog first, so that their timers start together. */
static void connect_clients(struct stopped *stopped) {
    const char *address = culvertd_address(stopped->daemon, "front");
    process_freeze(stopped->daemon->process);
    for (int i = 0; i < SOCKETS; i++)
        stopped->clients[i] = client_connect(address);
    culvertd_signal(stopped->daemon, SIGCONT);
    expect_stat(stopped->daemon, "totals.active", SOCKETS);
}

static void stop(struct stopped *stopped) {
    process_freeze(stopped->daemon->process);
    stopped->since = now_seconds();
}

static void continue_after_timeout(const struct stopped *stopped) {
    pause_seconds(MAX(0, stopped->since + TIMEOUT_SECONDS + 0.2 - now_seconds()));
    culvertd_signal(stopped->daemon, SIGCONT);
}

static int *accept_all(const struct server *server) {
    int *fds = allocate(SOCKETS * sizeof *fds);
    for (int i = 0; i < SOCKETS; i++)
        fds[i] = server_accept(server);
    return fds;
}

static void send_on_all(const int *fds, struct bytes bytes) {
    for (int i = 0; i < SOCKETS; i++)
        send_opening(fds[i], bytes);
}

static void expect_on_all(const int *fds, char wanted) {
    int missed = 0;
    for (int i = 0; i < SOCKETS; i++) {
        char got;
        missed += try_receive(fds[i], &got, 1) != 1 || got != wanted;
    }
    cr_assert_eq(missed, 0, "%d of %d connections were cut or misrouted", missed, SOCKETS);
}

/* Each client sends `opening` during the stop, and must then get `reply`. */
static void expect_opening_to_count(const char *keys, struct bytes opening, char reply) {
    struct stopped *stopped = start(keys);
    connect_clients(stopped);
    stop(stopped);
    send_on_all(stopped->clients, opening);
    continue_after_timeout(stopped);
    expect_on_all(stopped->clients, reply);
}

static void greet(int fd, const void *name) {
    try_send(fd, name, 1);
}

/* Its threads end at once, which spares a sanitizer hundreds of them. */
static const char *greeting_server(const char *name) {
    return background_server_start(LOOPBACK, greet, name)->address;
}

static const char *routing_keys(void) {
    return format("timeouts: {handshake: " TIMEOUT ", connect: 60s}, to: '%s', "
                  "routes: {api.test: '%s'}",
                  greeting_server("b"), greeting_server("a"));
}

SystemTest(sigstop, hellos_are_routed_by_their_name) {
    expect_opening_to_count(routing_keys(), client_hello("api.test"), 'a');
}

SystemTest(sigstop, hellos_that_take_several_reads_behind_a_proxy_header_are_routed) {
    const struct bytes header = proxy_v2_header("192.0.2.1:1", "192.0.2.2:2", 0);
    expect_opening_to_count(format("accept_proxy: [127.0.0.1], %s", routing_keys()),
                            bytes_join(header, client_hello_shaped("api.test", 20000, 16 * KIB)),
                            'a');
}

SystemTest(sigstop, proxy_headers_are_accepted) {
    expect_opening_to_count(
        "mode: echo, accept_proxy: [127.0.0.1], timeouts: {handshake: " TIMEOUT "}",
        bytes_join(proxy_v2_header("192.0.2.1:1", "192.0.2.2:2", 0), BYTES("x")), 'x');
}

SystemTest(sigstop, clients_that_sent_are_not_idle) {
    expect_opening_to_count("mode: echo, timeouts: {idle: " TIMEOUT "}", BYTES("x"), 'x');
}

SystemTest(sigstop, clients_that_sent_are_not_read_idle_or_write_idle) {
    expect_opening_to_count(
        "mode: echo, timeouts: {read_idle: " TIMEOUT ", write_idle: " TIMEOUT "}", BYTES("x"), 'x');
}

SystemTest(sigstop, servers_that_sent_are_not_idle) {
    const struct server server = server_listen(LOOPBACK);
    struct stopped *stopped =
        start(format("to: '%s', timeouts: {idle: " TIMEOUT ", connect: 60s}", server.address));
    connect_clients(stopped);
    const int *servers = accept_all(&server);
    stop(stopped);
    send_on_all(servers, BYTES("x"));
    continue_after_timeout(stopped);
    expect_on_all(stopped->clients, 'x');
}

SystemTest(sigstop, silent_clients_still_time_out) {
    struct stopped *stopped = start("mode: echo, timeouts: {idle: " TIMEOUT "}");
    connect_clients(stopped);
    stop(stopped);
    continue_after_timeout(stopped);
    expect_stat(stopped->daemon, "totals.closed.idle", SOCKETS);
}

SystemTest(sigstop, connects_that_were_answered_succeed) {
    const struct server server = server_unresponsive();
    struct stopped *stopped =
        start(format("to: '%s', timeouts: {connect: " TIMEOUT "}", server.address));
    connect_clients(stopped);
    expect_stat(stopped->daemon, "servers.0.connections", SOCKETS);
    expect_quiet(stopped->daemon);
    stop(stopped);
    server_accept(&server); /* the one that filled its backlog */
    cr_assert_eq(listen(server.fd, SOMAXCONN), 0);
    send_on_all(accept_all(&server), BYTES("x")); /* the kernel sends each SYN again */
    continue_after_timeout(stopped);
    expect_on_all(stopped->clients, 'x');
    cr_assert_eq(stat_number(stopped->daemon, "servers.0.failures"), 0);
}

/* The daemon may limit the checks that run at once, so the test answers those that have come. */
SystemTest(sigstop, checks_that_were_answered_pass) {
    const struct server server = server_listen(LOOPBACK);
    const char *routes = "";
    for (int i = 0; i < SOCKETS; i++)
        routes = format("%sr%d.test: {servers: ['%s'], "
                        "check: {expect: ok, interval: 24h, timeout: " TIMEOUT "}}, ",
                        routes, i, server.address);
    struct stopped *stopped = start(format("routes: {%s}", routes));
    eventually(server_has_client(&server));
    pause_seconds(1); /* first checks are spread over half a second */
    stop(stopped);
    pause_seconds(0.5); /* the kernel may hold back a handshake's last ACK */
    while (server_has_client(&server))
        send_text(server_accept(&server), "ok");
    continue_after_timeout(stopped);

    for (int i = 0; i < SOCKETS;) {
        while (server_has_client(&server))
            send_text(server_accept(&server), "ok");
        cleanup_json json_t *reply = control_ok(stopped->daemon, "servers");
        for (; i < SOCKETS; i++) {
            const char *state = json_text_at(reply, format("servers.%d.state", i));
            if (strcmp(state, "checking") == 0)
                break;
            cr_assert_str_eq(state, "up", "server %d is %s", i, state);
        }
    }
}
