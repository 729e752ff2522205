/* Port ranges, each test in a network namespace of its own, where every port is free. */
#include "support/harness.h"
#include "support/upgrades.h"

#define MAPPED(listen, to) "listeners: {front: {listen: '" listen "', to: " to "}}"

/* Each greets with its own address. */
static void start_servers(const char *ip, int first, int last) {
    for (int port = first; port <= last; port++)
        echo_server_start(format("%s:%d", ip, port), format("%s:%d\n", ip, port));
}

static int expect_route(const char *address, const char *server) {
    const int client = client_connect(address);
    expect_text(client, format("%s\n", server));
    return client;
}

SystemTest(port_ranges, map_port_to_port_as_one_server) {
    netns_create();
    start_servers("127.0.0.1", 9000, 9002);
    struct culvertd *daemon =
        culvertd_start_flags("--listen 8000-8002 --listen 127.0.0.2:7000-7002 --to 9000-9002");
    expect_route("127.0.0.1:8000", "127.0.0.1:9000");
    expect_route("127.0.0.1:8002", "127.0.0.1:9002");
    expect_route("127.0.0.2:7001", "127.0.0.1:9001");
    expect_refused("127.0.0.1:8003");

    json_t *stats = control_ok(daemon, "stats");
    cr_assert_eq(json_array_size(json_at(stats, "listeners.proxy.addresses")), 2);
    cr_assert_str_eq(json_text_at(stats, "listeners.proxy.addresses.0"), "127.0.0.1:8000-8002");
    cr_assert_eq(json_array_size(json_at(stats, "servers")), 1);
    cr_assert_eq(json_number_at(stats, "servers.0.active"), 3);
    culvertd_expect_log(daemon, "listening on 127.0.0.2:7000-7002\n");
    cr_assert_eq(culvertd_log_count(daemon, "proxy: listening on"), 2);
    control_ok(daemon, "drain 9000-9002");
    expect_server_state(daemon, "127.0.0.1:9000-9002", "draining");
}

SystemTest(port_ranges, a_plain_server_gets_the_whole_range) {
    netns_create();
    start_servers("127.0.0.1", 9000, 9000);
    culvertd_start(MAPPED(":8000-8002", "9000"));
    expect_route("127.0.0.1:8000", "127.0.0.1:9000");
    expect_route("127.0.0.1:8002", "127.0.0.1:9000");
}

SystemTest(port_ranges, work_with_host_names_through_an_upgrade) {
    netns_create();
    start_servers("127.0.0.3", 9000, 9002);
    struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.hosts = "127.0.0.2 front.test\n127.0.0.3 back.test"},
        MAPPED("front.test:8000-8002", "'back.test:9000-9002'"));
    const int client = expect_route("127.0.0.2:8001", "127.0.0.3:9001");
    upgrade(daemon);
    expect_route("127.0.0.2:8002", "127.0.0.3:9002");
    expect_echo(client, "still there");
    cr_assert_str_eq(stat_text(daemon, "servers.0.address"), "127.0.0.3:9000-9002");
    expect_stat(daemon, "servers.0.active", 2);
}

SystemTest(port_ranges, reloads_and_upgrades_widen_and_narrow_them) {
    netns_create();
    start_servers("127.0.0.1", 9000, 9004);
    struct culvertd *daemon = culvertd_start(MAPPED("8001-8002", "9001-9002"));
    const int client = expect_route("127.0.0.1:8001", "127.0.0.1:9001");
    culvertd_reload(daemon, MAPPED(":8000-8003", "9000-9003"));
    expect_route("127.0.0.2:8000", "127.0.0.1:9000");
    expect_route("127.0.0.1:8002", "127.0.0.1:9002");
    cr_assert_eq(json_array_size(json_at(control_ok(daemon, "stats"), "listeners.front.addresses")),
                 1);

    culvertd_rewrite(daemon, MAPPED("8002-8004", "9002-9004"));
    upgrade(daemon);
    expect_refused("127.0.0.1:8001");
    expect_route("127.0.0.1:8004", "127.0.0.1:9004");
    cr_assert_str_eq(stat_text(daemon, "listeners.front.addresses.0"), "127.0.0.1:8002-8004");
    expect_echo(client, "still there");
}

SystemTest(port_ranges, a_client_that_came_before_a_reload_keeps_its_port) {
    netns_create();
    start_servers("127.0.0.1", 9000, 9003);
    struct culvertd *daemon =
        culvertd_start(MAPPED("8002-8003", "{servers: []}, timeouts: {queue: 1m}"));
    const int client = client_connect("127.0.0.1:8003");
    expect_stat(daemon, "totals.active", 1);
    culvertd_reload(daemon, MAPPED("8000-8003", "9000-9003"));
    expect_text(client, "127.0.0.1:9003\n");
}

SystemTest(port_ranges, a_resized_server_stays_drained_or_active) {
    netns_create();
    start_servers("127.0.0.2", 9000, 9002);
    start_servers("127.0.0.3", 9000, 9002);
    static const char file[] = "listeners: {front: {listen: 8000-800%1$d, to: back}}\n"
                               "pools: {back: {balance: failover, servers: "
                               "[127.0.0.2:9000-900%1$d, 127.0.0.3:9000-900%1$d]}}";
    struct culvertd *daemon = culvertd_start(file, 1);
    control_ok(daemon, "drain 127.0.0.2");
    const int client = expect_route("127.0.0.1:8001", "127.0.0.3:9001");
    culvertd_reload(daemon, file, 2);
    expect_server_state(daemon, "127.0.0.2:9000-9002", "drained");

    control_ok(daemon, "enable 127.0.0.2");
    expect_server_state(daemon, "127.0.0.2:9000-9002", "up");
    expect_route("127.0.0.1:8002", "127.0.0.3:9002");
    culvertd_rewrite(daemon, file, 3);
    upgrade(daemon);
    expect_route("127.0.0.1:8000", "127.0.0.3:9000");
    expect_echo(client, "still there");

    control_ok(daemon, "drain 127.0.0.3");
    expect_reset(client);
}

SystemTest(port_ranges, a_closed_port_does_not_count_against_the_server) {
    netns_create();
    struct culvertd *daemon =
        culvertd_start(MAPPED("8000-8001", "{servers: 9000-9001, retries: 0}"));
    expect_turned_away("127.0.0.1:8001");
    cr_assert_str_eq(stat_text(daemon, "servers.0.state"), "up");
}

SystemTest(port_ranges, a_loop_through_any_port_is_refused) {
    netns_create();
    struct culvertd *daemon = culvertd_start(MAPPED(":8000-8009", "7990-7999"));
    culvertd_rewrite(daemon, MAPPED(":8000-8009", "7991-8000"));
    expect_contains(control_error(daemon, "reload"), "proxy loop");
    culvertd_rewrite(daemon, MAPPED(":8000-8009", "8009"));
    expect_contains(control_error(daemon, "reload"), "proxy loop");
}

SystemTest(port_ranges, one_that_exceeds_the_descriptors_is_refused) {
    netns_create();
    struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.max_descriptors = 1024}, MAPPED("8000-8499", "9000"));
    cr_assert_lt(stat_number(daemon, "max_connections"), (1024 - 500) / 2);
    culvertd_rewrite(daemon, MAPPED("8000-8999", "9000"));
    expect_contains(control_error(daemon, "reload"), "limit on open files");
    culvertd_rewrite(daemon, MAPPED("7000-7599", "9000"));
    expect_contains(control_error(daemon, "reload"), "limit on open files");
    expect_contains(control_error(daemon, "upgrade"), "limit on open files");
    culvertd_reload(daemon, MAPPED("8100-8699", "9000"));
}

/* Debian's own file for vsftpd, with the lines that the example gives. It serves its own address.
 */
static void start_vsftpd(const char *ip) {
    const char *folder = scratch_path(ip);
    run_ok("ip address add %1$s dev lo && mkdir -m 755 %2$s && cd %2$s && echo %1$s > name && "
           "{ cat /etc/vsftpd.conf; sed -n 's/^#   //p' '" SOURCE_DIR "/conf/examples/ftp.yaml'; "
           "printf '%%s\\n' listen_address=%1$s anonymous_enable=YES anon_root=%2$s "
           "secure_chroot_dir=%2$s xferlog_enable=NO; } > conf",
           ip, folder);
    process_start("/usr/sbin/vsftpd %s/conf", folder);
    wait_until_listening(format("%s:21", ip));
}

SystemTest(port_ranges, the_ftp_example_serves_curl_from_two_servers) {
    const struct netns proxy = netns_create(), servers = netns_create();
    netns_join("back", servers, "10.0.1.254/24", proxy, "10.0.1.1/24");
    start_vsftpd("10.0.1.2");
    start_vsftpd("10.0.1.3");
    netns_enter(proxy);
    run_ok("ip address add 192.0.2.10/24 dev lo");
    culvertd_start("%s", file_read(SOURCE_DIR "/conf/examples/ftp.yaml"));
    const char *names = "";
    for (int client = 100; client < 112; client++)
        names =
            format("%s%s", names,
                   run_ok("curl -sS --noproxy '*' --interface 192.0.2.%d %s ftp://192.0.2.10/name",
                          client, client % 2 ? "--disable-epsv --no-ftp-skip-pasv-ip" : ""));
    expect_contains(names, "10.0.1.2\n");
    expect_contains(names, "10.0.1.3\n");
}
