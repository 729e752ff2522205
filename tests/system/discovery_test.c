/* Host names in a pool, against a scripted DNS server. Server 'a' is 127.0.0.2, 'b' 127.0.0.3. */
#include "support/dns.h"
#include "support/dns_server.h"
#include "support/harness.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define FRONT "127.0.0.1:1000"
#define FILE_WITH(pool) "listeners: {front: {listen: '" FRONT "', to: {" pool "}}}"
#define BRISK_DB FILE_WITH("servers: ['db.test:80'], resolve_interval: 50ms")

/* Longer than any test waits, so that whatever is held up by a silent query fails the test. */
#define NO_TIMEOUT "options timeout:30 attempts:5"

static struct dns_server *start_network(const char *resolv_conf) {
    dns_start_private(format("nameserver 127.0.0.1\nsearch .\n%s", resolv_conf));
    named_server_start("127.0.0.2:80", 'a');
    named_server_start("127.0.0.3:80", 'b');
    return dns_server_start("127.0.0.1");
}

static bool is_listed(const struct culvertd *daemon, const char *address) {
    cleanup_json json_t *reply = control_ok(daemon, "servers");
    return json_find(json_at(reply, "servers"), "address", address);
}

static const char *many_names(const char *prefix, int count) {
    char *names = allocate((strlen(prefix) + 32) * count), *end = names;
    for (int i = 0; i < count; i++)
        end += sprintf(end, "'%s%d.test:%d', ", prefix, i, 2000 + i);
    return names;
}

/* With queries outstanding, it would not come to rest. */
static void finish(struct culvertd *daemon) {
    culvertd_stop(daemon);
}

static void expect_followed_beside_silent_names(int count) {
    struct dns_server *dns = start_network(NO_TIMEOUT);
    dns_server_set(dns, "db.test A 1 127.0.0.2\n* * 0 silent");
    struct culvertd *daemon =
        culvertd_start(FILE_WITH("servers: [%s 'db.test:80', %s]"), many_names("early", count / 2),
                       many_names("late", count / 2));
    eventually(is_listed(daemon, "127.0.0.2:80"));
    dns_server_set(dns, "db.test A 1 127.0.0.3\n* * 0 silent");
    eventually(is_listed(daemon, "127.0.0.3:80"));
    expect_visits(FRONT, "b");
    cr_assert_leq(process_descriptors(daemon->process), (size_t)daemon->resting_descriptors + 3);
    finish(daemon);
}

SystemTest(discovery, a_name_is_followed_beside_16_silent_ones) {
    expect_followed_beside_silent_names(16);
}

SystemTest(discovery, a_name_is_followed_beside_more_silent_ones_than_are_sent_at_once) {
    expect_followed_beside_silent_names(500);
}

SystemTest(discovery, ten_thousand_names_start_without_a_lost_query) {
    struct dns_server *dns = start_network(NO_TIMEOUT);
    dns_server_set(dns, "* A 3600 127.0.0.2");
    const struct culvertd *daemon =
        culvertd_start(FILE_WITH("servers: [%s], resolve_interval: 1h"), many_names("n", 10000));
    eventually(dns_server_queries(dns, "n9999.test A") > 0);
    eventually(culvertd_log_count(daemon, " is now 127.0.0.2:") == 10000);
    cr_assert_eq(dns_server_queries(dns, "n5000.test A"), 1);
}

SystemTest(discovery, a_silent_aaaa_delays_neither_the_search_nor_a_move) {
    struct dns_server *dns = start_network("search one.test test\n" NO_TIMEOUT);
    dns_server_set(dns, "db.test A 1 127.0.0.2\ndb.test AAAA 0 silent\ndb.one.test AAAA 0 silent\n"
                        "db.one.test A 0 nxdomain");
    struct culvertd *daemon = culvertd_start(FILE_WITH("servers: ['db:80']"));
    expect_visits(FRONT, "a");
    dns_server_set(dns, "db.test A 1 127.0.0.3\ndb.test AAAA 0 silent\ndb.one.test AAAA 0 silent\n"
                        "db.one.test A 0 nxdomain");
    eventually(visit_from(NULL, FRONT) == 'b');
    cr_assert_eq(dns_server_queries(dns, "db.test AAAA"), 1);
    finish(daemon);
}

SystemTest(discovery, a_failure_keeps_its_familys_answer_and_nodata_does_not) {
    struct dns_server *dns = start_network("options timeout:1 attempts:1");
    skip_unless_ipv6();
    named_server_start("[::1]:80", 'c');
    dns_server_set(dns, "db.test A 1 127.0.0.2\ndb.test AAAA 1 ::1");
    const struct culvertd *daemon = culvertd_start(BRISK_DB);
    expect_visits(FRONT, "a");
    for (const char *const *failure = STRINGS("servfail", "refused", "silent"); *failure;
         failure++) {
        dns_server_set(dns, "db.test A 0 %s\ndb.test AAAA 1 ::1", *failure);
        dns_server_await(dns, "db.test A", 2);
        expect_visits(FRONT, "aa");
        dns_server_set(dns, "db.test * 0 %s", *failure);
        dns_server_await(dns, "db.test A", 2);
        expect_visits(FRONT, "aa");
    }
    dns_server_set(dns, "db.test AAAA 1 ::1");
    eventually(!is_listed(daemon, "127.0.0.2:80"));
    expect_visits(FRONT, "c");
}

/* In real time, which costs no CPU. */
SystemTest(discovery, nxdomain_drops_a_name_after_30_seconds_and_failures_never_do) {
    struct dns_server *dns = start_network("");
    dns_server_set(dns, "db.test A 1 127.0.0.2\nother.test A 1 127.0.0.3");
    const struct culvertd *daemon = culvertd_start(
        FILE_WITH("servers: ['db.test:80', 'other.test:80'], resolve_interval: 500ms"));
    eventually(is_listed(daemon, "127.0.0.2:80") && is_listed(daemon, "127.0.0.3:80"));
    const double began = now_seconds();
    dns_server_set(dns, "other.test * 0 servfail");
    dns_server_await(dns, "db.test A", 20);
    upgrade(daemon);
    eventually(!is_listed(daemon, "127.0.0.2:80"));
    cr_assert_geq(now_seconds() - began, 30);
    expect_visits(FRONT, "bb");
    culvertd_expect_log(daemon, "does not resolve: no such name");

    dns_server_set(dns, "db.test A 1 127.0.0.2");
    eventually(visit_from(NULL, FRONT) == 'a');
}

SystemTest(discovery, a_failure_does_not_hand_a_name_to_a_later_search_domain) {
    struct dns_server *dns = start_network("search bad.test one.test two.test");
    const char *others = "db.bad.test * 0 refused\ndb.two.test A 1 127.0.0.3";
    dns_server_set(dns, "%s\ndb.one.test A 1 127.0.0.2", others);
    const struct culvertd *daemon =
        culvertd_start(FILE_WITH("servers: ['db:80'], resolve_interval: 50ms"));
    expect_visits(FRONT, "a");
    dns_server_set(dns, "%s\ndb.one.test * 0 servfail", others);
    culvertd_expect_log(daemon, "keeping its last answer");
    upgrade(daemon);
    dns_server_await(dns, "db.one.test A", 6);
    expect_visits(FRONT, "aa");
    cr_assert_eq(dns_server_queries(dns, "db.two.test A"), 0);

    dns_server_set(dns, "%s", others);
    eventually(visit_from(NULL, FRONT) == 'b');
}

SystemTest(discovery, a_name_that_leaves_the_hosts_file_is_searched_for_past_a_failure) {
    struct dns_server *dns = start_network("search bad.test one.test");
    dns_server_set(dns, "db.bad.test * 0 servfail\ndb.one.test A 1 127.0.0.3");
    dns_set_hosts("127.0.0.2 db");
    culvertd_start(FILE_WITH("servers: ['db:80'], resolve_interval: 50ms"));
    expect_visits(FRONT, "a");
    dns_set_hosts("");
    eventually(visit_from(NULL, FRONT) == 'b');
}

SystemTest(discovery, ndots_decides_whether_the_search_domains_come_first) {
    struct dns_server *dns = start_network("search one.test");
    dns_server_set(dns, "db.test A 1 127.0.0.2\ndb.test.one.test A 1 127.0.0.3");
    culvertd_start(BRISK_DB);
    expect_visits(FRONT, "a");
    dns_set_resolv_conf("nameserver 127.0.0.1\nsearch one.test\noptions ndots:2");
    eventually(visit_from(NULL, FRONT) == 'b');
}

SystemTest(discovery, outstanding_queries_go_to_the_new_server_in_resolv_conf) {
    struct dns_server *old = start_network(NO_TIMEOUT);
    dns_server_set(old, "* * 0 silent");
    dns_server_set(dns_server_start("127.0.0.9"), "db.test A 1 127.0.0.3");
    const struct culvertd *daemon = culvertd_start(BRISK_DB);
    eventually(dns_server_queries(old, "db.test A") > 0);
    dns_set_resolv_conf("nameserver 127.0.0.9");
    eventually(is_listed(daemon, "127.0.0.3:80"));
}

SystemTest(discovery, a_ttl_is_followed_but_not_below_a_second) {
    struct dns_server *dns = start_network("");
    dns_server_set(dns, "db.test A 0 127.0.0.2\nlasting.test A 3600 127.0.0.3");
    const double began = now_seconds();
    culvertd_start(FILE_WITH("servers: ['db.test:80', 'lasting.test:80'], resolve_interval: 1h"));
    eventually(dns_server_queries(dns, "db.test A") >= 3);
    cr_assert_geq(now_seconds() - began, 2);
    cr_assert_eq(dns_server_queries(dns, "lasting.test A"), 1);
}

SystemTest(discovery, with_no_interval_only_a_reload_or_an_upgrade_asks_again) {
    struct dns_server *dns = start_network("");
    dns_server_set(dns, "db.test A 1 127.0.0.2\nmissing.test * 0 servfail");
    const struct culvertd *daemon =
        culvertd_start(FILE_WITH("servers: ['db.test:80', 'missing.test:80'], "
                                 "resolve_interval: off"));
    eventually(is_listed(daemon, "127.0.0.2:80"));
    dns_server_set(dns, "db.test A 3600 127.0.0.3\nmissing.test A 1 127.0.0.4");
    eventually(is_listed(daemon, "127.0.0.4:80"));
    cr_assert_eq(dns_server_queries(dns, "db.test A"), 1);

    control_ok(daemon, "reload");
    eventually(is_listed(daemon, "127.0.0.3:80"));
    dns_server_set(dns, "db.test A 3600 127.0.0.5\nmissing.test A 1 127.0.0.4");
    control_ok(daemon, "reload");
    eventually(is_listed(daemon, "127.0.0.5:80"));
    dns_server_set(dns, "db.test A 1 127.0.0.2\nmissing.test A 1 127.0.0.4");
    upgrade(daemon);
    eventually(is_listed(daemon, "127.0.0.2:80"));
}

SystemTest(discovery, the_hosts_file_comes_before_dns_and_is_followed) {
    struct dns_server *dns = start_network("");
    dns_server_set(dns, "db.test A 1 127.0.0.3");
    dns_set_hosts("nonsense\n127.0.0.9 other # db.test\n127.0.0.2\tfirst DB.test");
    const struct culvertd *daemon = culvertd_start(BRISK_DB);
    expect_visits(FRONT, "aa");
    cr_assert_not(is_listed(daemon, "127.0.0.9:80"));
    cr_assert_eq(dns_server_queries(dns, "db.test A"), 0);
    dns_set_hosts("");
    eventually(visit_from(NULL, FRONT) == 'b');
}

SystemTest(discovery, localhost_needs_no_hosts_file) {
    struct dns_server *dns = start_network("");
    named_server_start("127.0.0.1:80", 'c');
    culvertd_start(FILE_WITH("servers: ['localhost:80']"));
    expect_visits(FRONT, "c");
    cr_assert_eq(dns_server_queries(dns, "localhost A"), 0);
}

SystemTest(discovery, another_nss_source_serves_until_dns_has_the_name) {
    struct dns_server *dns = start_network("");
    const struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.hosts = "127.0.0.2 db.test"}, BRISK_DB);
    expect_visits(FRONT, "a");
    dns_server_await(dns, "db.test A", 3);
    cr_assert_eq(culvertd_log_count(daemon, "cannot resolve"), 0);
    dns_server_set(dns, "db.test A 1 127.0.0.3");
    eventually(visit_from(NULL, FRONT) == 'b');
}

/* The other tests rely on this to keep away from the machine's resolver. */
SystemTest(discovery, with_no_attempts_nothing_is_sent) {
    struct dns_server *dns = start_network("options attempts:0");
    expect_server_state(culvertd_start(BRISK_DB), "db.test:80", "down");
    cr_assert_eq(dns_server_queries(dns, "db.test A"), 0);
}
