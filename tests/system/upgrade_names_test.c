/* A listener's host name has all its addresses after an upgrade, whichever sockets it reuses. */
#include "support/harness.h"
#include "support/takeover.h"
#include "support/upgrades.h"

#define HOSTS "127.0.0.1 both.test\n127.0.0.2 both.test"
#define ECHO_ON "listeners: {echo: {mode: echo, listen: '%s:%d'}}"

static int port;

static struct culvertd *start_on(const char *host) {
    port = reserve_port();
    return culvertd_start_with(&(struct culvertd_options){.hosts = HOSTS, .steer_takeover = true},
                               ECHO_ON, host, port);
}

static void expect_both_addresses(void) {
    expect_echo(client_connect(format("127.0.0.1:%d", port)), "first");
    expect_echo(client_connect(format("127.0.0.2:%d", port)), "second");
}

/* The closing checks expect as many sockets as at the start. */
static void go_back_to(const struct culvertd *daemon, const char *host) {
    culvertd_reload(daemon, ECHO_ON, host, port);
}

SystemTest(upgrade_names, a_new_name_reuses_a_socket_and_is_looked_up_only_in_the_rehearsal) {
    const struct culvertd *daemon = start_on("127.0.0.1");
    culvertd_rewrite(daemon, ECHO_ON, "both.test", port);
    const int request = takeover_hold(daemon);
    culvertd_set_hosts(daemon, "127.0.0.3 other.test");
    cr_assert(json_number_at(takeover_release(daemon, request), "ok"));
    expect_both_addresses();
    upgrade(daemon);
    expect_both_addresses();
    go_back_to(daemon, "127.0.0.1");
}

SystemTest(upgrade_names, a_name_keeps_the_socket_that_a_reload_reused) {
    const struct culvertd *daemon = start_on("127.0.0.1");
    culvertd_reload(daemon, ECHO_ON, "both.test", port);
    upgrade(daemon);
    expect_both_addresses();
    go_back_to(daemon, "127.0.0.1");
}

SystemTest(upgrade_names, a_name_that_comes_back_is_looked_up_again) {
    const struct culvertd *daemon = start_on("both.test");
    culvertd_reload(daemon, ECHO_ON, "127.0.0.1", port);
    culvertd_rewrite(daemon, ECHO_ON, "both.test", port);
    upgrade(daemon);
    expect_both_addresses();
}

SystemTest(upgrade_names, listeners_on_one_name_and_any_port_keep_their_own_sockets) {
    const struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.hosts = HOSTS},
                            "listeners: {a: {mode: echo, listen: 'both.test:0'},"
                            " b: {mode: echo, listen: 'both.test:0'}}");
    const char *address = culvertd_address(daemon, "b");
    upgrade(daemon);
    expect_echo(client_connect(address), "hello");
    expect_stat(daemon, "listeners.b.accepted", 1);
}
