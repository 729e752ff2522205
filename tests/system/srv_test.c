/* `srv:` names. Server 'a' is 127.0.0.2:81, 'b' 127.0.0.3:82. */
#include "support/dns.h"
#include "support/dns_server.h"
#include "support/handshakes.h"
#include "support/harness.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define FRONT "127.0.0.1:1000"
#define SRV "_db._tcp.test"
#define FILE_WITH(keys)                                                                            \
    "listeners: {front: {listen: '" FRONT "', to: {servers: ['srv:" SRV "'], " keys "}}}"
#define BRISK FILE_WITH("resolve_interval: 50ms")
#define HOSTS "a.test A 1 127.0.0.2\nb.test A 1 127.0.0.3\n"

static struct dns_server *start_network(void) {
    dns_start_private("nameserver 127.0.0.1\nsearch .");
    named_server_start("127.0.0.2:81", 'a');
    named_server_start("127.0.0.3:82", 'b');
    return dns_server_start("127.0.0.1");
}

SystemTest(srv, ports_weights_and_priorities_come_from_dns) {
    struct dns_server *dns = start_network();
    dns_server_set(dns, HOSTS SRV " SRV 1 10 3 81 a.test\n" SRV " SRV 1 10 1 82 b.test");
    culvertd_start(BRISK);
    cr_assert_eq(count_occurrences(visit_in_turn(FRONT, 8), "a"), 6);
    dns_server_set(dns, HOSTS SRV " SRV 1 20 3 81 a.test\n" SRV " SRV 1 10 1 82 b.test");
    eventually(strcmp(visit_in_turn(FRONT, 8), "bbbbbbbb") == 0);
}

SystemTest(srv, answers_outlast_failures_and_an_upgrade) {
    struct dns_server *dns = start_network();
    dns_server_set(dns, HOSTS SRV " SRV 1 20 0 81 a.test\n" SRV " SRV 1 10 0 82 b.test");
    const struct culvertd *daemon = culvertd_start(BRISK);
    expect_visits(FRONT, "bb");
    dns_server_set(dns, "* * 0 servfail");
    culvertd_expect_log(daemon, "cannot resolve b.test");
    upgrade(daemon);
    dns_server_await(dns, SRV " SRV", 4);
    expect_visits(FRONT, "bb");

    named_server_start("127.0.0.4:82", 'c');
    dns_server_set(dns, "b.test A 1 127.0.0.4\n* * 0 servfail");
    eventually(visit_from(NULL, FRONT) == 'c');
}

SystemTest(srv, glue_serves_a_target_that_has_no_answer_of_its_own) {
    struct dns_server *dns = start_network();
    dns_server_set(dns, SRV " SRV 1 0 0 81 a.test\n" SRV " SRV 1 glue a.test 127.0.0.2");
    culvertd_start(BRISK);
    expect_visits(FRONT, "a");
    named_server_start("127.0.0.4:81", 'c');
    dns_server_set(dns, SRV " SRV 1 0 0 81 a.test\n" SRV " SRV 1 glue a.test 127.0.0.4");
    eventually(visit_from(NULL, FRONT) == 'c');
}

SystemTest(srv, old_targets_serve_until_a_new_one_has_an_address) {
    struct dns_server *dns = start_network();
    dns_server_set(dns, HOSTS SRV " SRV 1 0 0 81 a.test");
    struct culvertd *daemon = culvertd_start(FILE_WITH(""));
    expect_visits(FRONT, "a");
    dns_server_set(dns, "b.test * 0 servfail\n" SRV " SRV 1 0 0 82 b.test");
    dns_server_await(dns, SRV " SRV", 2);
    expect_visits(FRONT, "a");
    dns_server_set(dns, SRV " SRV 1 0 0 82 missing.test");
    dns_server_await(dns, "missing.test A", 2);
    expect_visits(FRONT, "a");
    dns_server_set(dns, "* * 0 silent\n" SRV " SRV 1 0 0 82 c.test");
    dns_server_await(dns, SRV " SRV", 3);
    expect_visits(FRONT, "a");

    dns_server_set(dns, "* * 0 silent\n" HOSTS SRV " SRV 1 0 0 82 b.test\n" SRV
                        " SRV 1 0 0 83 silent.test");
    eventually(visit_from(NULL, FRONT) == 'b');
    culvertd_stop(daemon); /* with queries outstanding, it would not come to rest */
}

SystemTest(srv, dns_cannot_choose_the_name_that_tls_verifies) {
    struct dns_server *dns = start_network();
    const struct test_certificate *ca = authority_make("ca");
    const struct culvertd *server = tls_echo_start(
        "certificate: %s", certificate_issue("a", ca, "DNS:a.test,DNS:a.latest")->path);
    const int port = address_port(culvertd_address(server, "front"));
    dns_server_set(dns, "a.latest A 1 127.0.0.1\n" SRV " SRV 1 0 0 %d a.latest", port);
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: '" FRONT "', to: {servers: ['srv:" SRV ".'], "
                       "resolve_interval: 50ms, tls: {ca: ca.pem}}}}");
    cr_assert_eq(visit_open_with(NULL, FRONT, "x").server, TURNED_AWAY);
    culvertd_expect_log(daemon, "the certificate is not for test");
    dns_server_set(dns, "a.test A 1 127.0.0.1\n" SRV " SRV 1 0 0 %d a.test", port);
    eventually(visit_open_with(NULL, FRONT, "x").server == 'x');
}

SystemTest(srv, a_dot_ends_the_service_at_once) {
    struct dns_server *dns = start_network();
    dns_server_set(dns, HOSTS SRV " SRV 1 0 0 81 a.test");
    const struct culvertd *daemon = culvertd_start(BRISK);
    expect_visits(FRONT, "a");
    dns_server_set(dns, HOSTS SRV " SRV 1 0 0 0 .");
    culvertd_expect_log(daemon, "no such service");
    expect_turned_away(FRONT);
}

/* It reads the scratch file "dnsmasq.hosts" again on SIGHUP. */
static struct process *dnsmasq_start(const char *settings) {
    struct process *dnsmasq = process_start(
        "dnsmasq --keep-in-foreground --conf-file=%s --no-resolv --no-hosts --addn-hosts=%s "
        "--local=/test/ --local-ttl=1 --listen-address=127.0.0.1 --bind-interfaces --user=root "
        "--pid-file= --log-facility=-",
        file_write(scratch_path("dnsmasq.conf"), "%s\n", settings), scratch_path("dnsmasq.hosts"));
    wait_until_listening("127.0.0.1:53");
    return dnsmasq;
}

SystemTest(srv, an_answer_too_large_for_udp_arrives_whole) {
    dns_start_private("nameserver 127.0.0.1\nsearch .");
    file_write(scratch_path("dnsmasq.hosts"), "127.0.0.2 a.test\n");
    const char *settings = "";
    for (int port = 1; port <= 300; port++)
        settings = format("%ssrv-host=" SRV ",a.test,%d\n", settings, port);
    dnsmasq_start(settings);
    const struct culvertd *daemon = culvertd_start(FILE_WITH(""));
    eventually(json_array_size(json_at(control_ok(daemon, "servers"), "servers")) == 300);
}

SystemTest(srv, no_client_fails_while_dnsmasq_moves_names_and_records) {
    dns_start_private("nameserver 127.0.0.1\nsearch .");
    const char *hosts = file_write(scratch_path("dnsmasq.hosts"), "127.0.1.1 a.test\n");
    struct process *dnsmasq = dnsmasq_start("srv-host=" SRV ",a.test,81");
    struct background_server *server = echo_server_start("127.0.1.1:81", "");
    const struct culvertd *daemon = culvertd_start(FILE_WITH(""));
    struct traffic *traffic = traffic_start(FRONT, 2, 4);

    for (int step = 2; step <= 5; step++) {
        const bool moves_record = step == 5;
        struct background_server *next =
            echo_server_start(format("127.0.1.%d:%d", step, moves_record ? 82 : 81), "");
        file_write(hosts, "127.0.1.%d %s\n", step, moves_record ? "b.test" : "a.test");
        if (moves_record) {
            process_kill(dnsmasq);
            culvertd_expect_log(daemon, "keeping its last answer");
            dnsmasq = dnsmasq_start("srv-host=" SRV ",b.test,82");
        } else {
            process_signal(dnsmasq, SIGHUP);
        }
        eventually(next->accepted > 0);
        traffic_expect_progress(traffic);
        background_server_stop(server);
        server = next;
    }
    traffic_expect_progress(traffic);
    cr_assert_gt(traffic_finish(traffic).connections, 0);
    cr_assert_eq(stat_number(daemon, "totals.closed.no_server"), 0);
}
