/* Every kind of address, to listen on and to connect to. */
#include <sys/stat.h>

#include "support/harness.h"

static void expect_echo_to_the_end(const char *address) {
    const int client = client_connect(address);
    expect_echo(client, "hello");
    struct sender *sender = sender_start(client, 1, 2 * MIB, THEN_HALF_CLOSE);
    payload_expect(client, &(struct payload){.seed = 1}, 2 * MIB);
    expect_eof(client);
    cr_assert_eq(sender_finish(sender), 0);
}

/* `target` is the listener's `mode` or `to`. */
static void serve_on_every_family(const char *target) {
    const struct culvertd *daemon =
        culvertd_start("listeners: {all: {listen: ['" LOOPBACK "', '" LOOPBACK6 "', '%s'], %s}}",
                       unix_address("front.sock"), target);
    for (int i = 0; i < 3; i++)
        expect_echo_to_the_end(stat_text(daemon, "listeners.all.addresses.%d", i));
    expect_stat(daemon, "totals.closed.finished", 3);
}

static void proxy_every_family_to(const char *address) {
    skip_unless_ipv6();
    serve_on_every_family(format("to: '%s'", echo_server_start(address, "")->address));
}

SystemTest(addresses, every_family_echoes) {
    skip_unless_ipv6();
    serve_on_every_family("mode: echo");
}

SystemTest(addresses, every_family_reaches_an_ipv4_server) {
    proxy_every_family_to(LOOPBACK);
}

SystemTest(addresses, every_family_reaches_an_ipv6_server) {
    proxy_every_family_to(LOOPBACK6);
}

DataPathTest(addresses, every_family_reaches_a_unix_server) {
    proxy_every_family_to(unix_address("server.sock"));
}

SystemTest(addresses, a_unix_server_that_closes_with_input_unread_is_a_reset) {
    const struct server server = server_listen(unix_address("server.sock"));
    const struct culvertd *daemon = culvertd_start_proxy(server.address, "");
    const struct link link = link_open(culvertd_address(daemon, "front"), &server);
    send_text(link.client, "half read");
    expect_text(link.server, "half");
    send_text(link.server, "no");
    close(link.server);
    expect_text(link.client, "no");
    expect_reset(link.client);
}

SystemTest(addresses, a_bare_port_is_loopback_only_and_says_so) {
    const int port = reserve_port();
    const struct culvertd *daemon =
        culvertd_start("listeners: {echo: {listen: %d, mode: echo}}", port);
    expect_echo(client_connect(format("127.0.0.1:%d", port)), "hello");
    expect_refused(format("127.0.0.2:%d", port));
    culvertd_expect_log(daemon,
                        format("listener echo: listening on 127.0.0.1:%d (loopback only; write :%d "
                               "for every address)",
                               port, port));
}

SystemTest(addresses, a_colon_or_a_star_is_every_address_of_both_families) {
    skip_unless_ipv6();
    const int ports[] = {reserve_port(), reserve_port()};
    culvertd_start("listeners: {echo: {listen: [':%d', '*:%d'], mode: echo}}", ports[0], ports[1]);
    for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
        expect_echo(client_connect(format("127.0.0.2:%d", ports[i])), "IPv4");
        expect_echo(client_connect(format("[::1]:%d", ports[i])), "IPv6");
    }
}

SystemTest(addresses, a_host_name_may_be_listened_on) {
    const int port = reserve_port();
    culvertd_start_with(&(struct culvertd_options){.hosts = "127.0.0.3 self.test"},
                        "listeners: {echo: {listen: 'self.test:%d', mode: echo}}", port);
    expect_echo(client_connect(format("127.0.0.3:%d", port)), "hello");
}

/* The first client may come before the name has resolved. */
SystemTest(addresses, to_may_be_a_host_name) {
    const struct server server = server_listen("127.0.0.3:0");
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.hosts = "127.0.0.3 db.test"},
        "listeners: {front: {listen: 0, to: 'db.test:%d'}}", address_port(server.address));
    expect_relayed(link_open(culvertd_address(daemon, "front"), &server));
}

static struct culvertd *start_with_two_servers(const char *first, const char *second) {
    return culvertd_start("listeners: {front: {listen: 0, to: ['%s', '%s']}}", first, second);
}

SystemTest(addresses, a_list_is_used_in_turn) {
    const struct culvertd *daemon = start_with_two_servers(
        echo_server_start(LOOPBACK, "a")->address, echo_server_start(LOOPBACK, "b")->address);
    char order[7] = "";
    for (size_t i = 0; i < sizeof order - 1; i++)
        receive_bytes(client_connect(culvertd_address(daemon, "front")), &order[i], 1);
    cr_assert(strcmp(order, "ababab") == 0 || strcmp(order, "bababa") == 0, "%s", order);
}

SystemTest(addresses, a_refused_connect_moves_on_to_the_next_with_no_byte_lost) {
    const struct culvertd *daemon =
        start_with_two_servers(reserve_address(), echo_server_start(LOOPBACK, "")->address);
    for (int i = 0; i < 4; i++)
        expect_echo(client_connect(culvertd_address(daemon, "front")), "sent before the connect");
    cr_assert_geq(stat_number(daemon, "totals.retries"), 1);
}

SystemTest(addresses, a_client_is_reset_while_its_server_refuses_and_served_once_it_is_back) {
    const char *address = reserve_address();
    const struct culvertd *daemon = culvertd_start_proxy(address, "");
    expect_turned_away(culvertd_address(daemon, "front"));
    expect_stat(daemon, "totals.closed.connect_failed", 1);
    echo_server_start(address, "");
    expect_echo(client_connect(culvertd_address(daemon, "front")), "hello");
}
