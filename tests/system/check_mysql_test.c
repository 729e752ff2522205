/* Checks against the real MariaDB. It never blocks 127.0.0.1, nor a host whose name it could not
 * look up, so they come from another address, which has a name. */
#include "support/checks.h"
#include "support/databases.h"
#include "support/harness.h"

#define SOURCE "source: 127.0.0.9"
#define LOGIN "protocol: mysql, user: app, password: hunter2"
#define PAST_THE_LIMIT 120 /* max_connect_errors is 100 */

static struct program start(const char *flags) {
    netns_create();
    const struct program mariadb = mariadb_start("127.0.0.1", "127.0.0.9 proxy.test", flags);
    mariadb_query(&mariadb, "create user app identified by 'hunter2'");
    return mariadb;
}

static const char *log_of(const struct program *mariadb) {
    return file_read(mariadb->process->errors_path);
}

static void expect_client_admitted(const struct program *mariadb) {
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, to: {servers: ['%s'], " SOURCE "}}}", mariadb->address);
    cr_assert_str_eq(run_ok("mariadb --no-defaults -BN -h 127.0.0.1 -P %d -u app -phunter2 "
                            "--ssl -e 'select user()'",
                            address_port(culvertd_address(daemon, "front"))),
                     "app@proxy.test\n");
}

static void expect_harmless(const struct program *mariadb, long count, const char *keys,
                            const char *result) {
    struct culvertd *daemon = checker_start(mariadb->address, SOURCE, keys);
    wait_for_checks(count);
    expect_check_result(daemon, result);
    culvertd_stop(daemon);
    cr_assert_eq(culvertd_log_count(daemon, "hunter"), 0);
    expect_client_admitted(mariadb);
}

SystemTest(check_mysql, clients_are_admitted_after_300_checks_of_each_kind) {
    const struct program mariadb = start("");
    expect_harmless(&mariadb, 300, "", "up: connected");
    expect_harmless(&mariadb, 300, LOGIN, "up: logged in");
    expect_harmless(&mariadb, 300, "protocol: mysql", "up: it answers a login");
}

SystemTest(check_mysql, nothing_is_logged_if_the_account_exists) {
    const struct program mariadb = start("");
    mariadb_query(&mariadb, "create user culvert");
    const char *before = log_of(&mariadb);
    cr_assert_str_eq(check_once(mariadb.address, SOURCE, ""), "up: connected");
    cr_assert_str_eq(check_once(mariadb.address, SOURCE, LOGIN), "up: logged in");
    cr_assert_str_eq(check_once(mariadb.address, SOURCE, "protocol: mysql"), "up: logged in");
    cr_assert_str_eq(log_of(&mariadb), before);
    cr_assert_str_eq(mariadb_query(&mariadb, "select sum(variable_value) from "
                                             "information_schema.global_status "
                                             "where variable_name like 'aborted%'"),
                     "0\n");
}

SystemTest(check_mysql, failing_checks_do_not_block_the_host) {
    const struct program mariadb = start("--plugin-load-add=auth_ed25519");
    expect_harmless(&mariadb, PAST_THE_LIMIT, "protocol: mysql, user: app, password: hunter3",
                    "down: the user or password is wrong: Access denied for user 'app'");
    expect_harmless(&mariadb, PAST_THE_LIMIT, LOGIN ", tls: true",
                    "down: TLS: the server does not offer it");
    mariadb_query(&mariadb, "create user culvert identified via ed25519 using password('x')");
    expect_harmless(&mariadb, PAST_THE_LIMIT, "protocol: mysql, password: x",
                    "down: the user is unknown or has the plugin client_ed25519");
    expect_harmless(&mariadb, PAST_THE_LIMIT, "protocol: mysql", "up: it answers a login");
}

SystemTest(check_mysql, one_without_a_password_locks_no_account) {
    const struct program mariadb = start("--max-password-errors=2");
    mariadb_query(&mariadb, "create user culvert identified by 'hunter2'");
    expect_harmless(&mariadb, 10, "protocol: mysql", "up: it answers a login");
    cr_assert_str_eq(check_once(mariadb.address, SOURCE, "protocol: mysql, password: hunter2"),
                     "up: logged in");
}

SystemTest(check_mysql, checks_that_time_out_do_not_block_the_host) {
    const struct program mariadb = start("--max-connect-errors=10");
    expect_client_admitted(&mariadb);
    process_freeze(mariadb.process);
    struct culvertd *daemon = checker_start(mariadb.address, SOURCE, LOGIN ", timeout: 10ms");
    wait_for_checks(30);
    expect_check_result(daemon, "down: timed out");
    culvertd_stop(daemon);
    process_signal(mariadb.process, SIGCONT);
    eventually(count_occurrences(log_of(&mariadb), "[Warning] A") >= 20);
    expect_client_admitted(&mariadb);
}

SystemTest(check_mysql, tls_starts_after_the_greeting_and_a_bad_certificate_does_not_block) {
    const char *own = certificate_make("db", "IP:127.0.0.1");
    const struct program mariadb =
        start(format("--ssl-cert=%s --ssl-key=%s --require-secure-transport", own, own));
    cr_assert_str_eq(check_once(mariadb.address, SOURCE, format(LOGIN ", tls: true, ca: %s", own)),
                     "up: logged in");
    expect_harmless(&mariadb, PAST_THE_LIMIT,
                    format(LOGIN ", tls: true, ca: %s", certificate_make("other", "IP:127.0.0.1")),
                    "down: TLS: self");
    expect_harmless(&mariadb, PAST_THE_LIMIT, "protocol: mysql", "up: it answers a login");
    expect_harmless(&mariadb, PAST_THE_LIMIT, LOGIN, "down: ");
}

SystemTest(check_mysql, it_works_behind_a_proxy_header_and_on_a_unix_socket) {
    const struct program mariadb = start("--proxy-protocol-networks=127.0.0.9");
    const char *before = log_of(&mariadb);
    cr_assert_str_eq(check_once(mariadb.address, SOURCE ", send_proxy: v1", LOGIN),
                     "up: logged in");
    cr_assert_str_eq(check_once(mariadb.address, SOURCE ", send_proxy: v2", LOGIN),
                     "up: logged in");
    const char *socket = unix_address(format("mariadb-%d.sock", mariadb.port));
    cr_assert_str_eq(check_once(socket, "", LOGIN), "up: logged in");
    cr_assert_str_eq(log_of(&mariadb), before);
}
