/* Link-local IPv6 addresses with a zone, each test in a network namespace of its own. */
#include "support/harness.h"

/* Clients on loopback reach an echo listener through a link-local address. */
#define THROUGH(listen, server)                                                                    \
    "listeners: {front: {listen: 0, to: '" server "'}, back: {listen: '" listen "', mode: echo}}"

static void add_interface(const char *name) {
    run_ok("ip link add %s type veth peer name %s-peer && ip link set %s up && "
           "ip link set %s-peer up && ip address add fe80::2/64 dev %s nodad",
           name, name, name, name, name);
    eventually(strstr(run_ok("ip -6 route show table local dev %s", name), "local fe80::2 "));
}

static void enter_namespace(void) {
    netns_create();
    skip_unless_ipv6();
    add_interface("lan0");
}

SystemTest(zones, a_listener_and_a_server_last_through_a_reload_and_an_upgrade) {
    enter_namespace();
    struct culvertd *daemon =
        culvertd_start("%s", THROUGH("[fe80::2%lan0]:9000", "[fe80::2%lan0]:9000"));
    cr_assert_str_eq(culvertd_address(daemon, "back"), "[fe80::2%lan0]:9000");
    cr_assert_str_eq(stat_text(daemon, "servers.0.address"), "[fe80::2%lan0]:9000");
    const int client = client_connect(culvertd_address(daemon, "front"));
    expect_echo(client, "one");
    control_ok(daemon, "reload");
    control_ok(daemon, "upgrade");
    expect_echo(client, "two");
    expect_echo(client_connect(culvertd_address(daemon, "front")), "three");
}

SystemTest(zones, a_zone_may_be_an_index) {
    enter_namespace();
    const char *index = run_ok("ip -o link show lan0 | cut -d: -f1 | tr -d '\\n'");
    struct culvertd *daemon =
        culvertd_start(THROUGH("[fe80::2%%%s]:9000", "[fe80::2%%%s]:9000"), index, index);
    control_ok(daemon, "upgrade");
    expect_echo(client_connect(culvertd_address(daemon, "front")), "one");
}

SystemTest(zones, one_address_on_two_interfaces_is_two_sockets) {
    enter_namespace();
    add_interface("lan1");
    struct culvertd *daemon =
        culvertd_start("%s", "listeners: {front: {listen: 0, to: '[fe80::2%lan1]:9000'},"
                             " a: {listen: '[fe80::2%lan0]:9000', mode: echo}, b: {listen: "
                             "'[fe80::2%lan1]:9000', mode: echo}}");
    expect_echo(client_connect(culvertd_address(daemon, "front")), "one");
    expect_stat(daemon, "listeners.b.active", 1);
    expect_stat(daemon, "listeners.a.active", 0);
}

SystemTest(zones, a_server_is_reached_whenever_its_interface_exists) {
    enter_namespace();
    struct culvertd *daemon = culvertd_start("%s", THROUGH("[::]:9000", "[fe80::2%vpn0]:9000"));
    const char *front = culvertd_address(daemon, "front");
    expect_turned_away(front);
    for (int round = 0; round < 2; round++) { /* the interface gets a new index each time */
        add_interface("vpn0");
        const int client = client_connect(front);
        expect_echo(client, "one");
        abort_connection(client);
        expect_stat(daemon, "listeners.back.active", 0);
        run_ok("ip link delete vpn0");
    }
}

SystemTest(zones, a_missing_interface_passes_the_check_and_stops_the_start) {
    enter_namespace();
    run_ok(CULVERTD " --check --echo '[fe80::2%%vpn0]:9000'");
    const struct outcome start =
        run(CULVERTD " --echo '[fe80::2%%vpn0]:9000' --control %s/c", scratch_folder());
    cr_assert_neq(start.status, 0);
    expect_contains(start.errors, "[fe80::2%vpn0]:9000: No such device");
}
