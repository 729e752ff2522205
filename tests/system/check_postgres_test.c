/* The postgres check against the real server, with pg_isready as the judge of each state. */
#include "support/checks.h"
#include "support/databases.h"
#include "support/harness.h"

static void expect_as_pg_isready(const struct program *postgres, const char *result) {
    const int status = strncmp(result, "up", 2) == 0 ? 0 : 1;
    eventually(run("pg_isready -h 127.0.0.1 -p %d -U postgres", postgres->port).status == status);
    expect_contains(check_once(postgres->address, "", "protocol: postgres"), result);
}

static const char *log_since_ready(const struct program *postgres) {
    return strchr(strstr(file_read(postgres->process->errors_path), "ready to accept"), '\n') + 1;
}

SystemTest(check_postgres, it_is_down_in_recovery_and_while_shutting_down) {
    const char *data = postgres_create("data");
    const int port = reserve_port();
    file_write(format("%s/standby.signal", data), "\n");
    const struct program postgres = postgres_launch(data, port, "-c hot_standby=off");
    expect_as_pg_isready(&postgres, "down: rejecting connections: the database system is");

    postgres_run("pg_ctl promote -D %s", data);
    expect_as_pg_isready(&postgres, "up: accepting connections");

    process_start("psql -X -h 127.0.0.1 -p %d -U postgres -c 'select pg_sleep(170)'", port);
    eventually(atoi(postgres_query(
        &postgres, "select count(*) from pg_stat_activity where wait_event = 'PgSleep'")));
    process_signal(postgres.process, SIGTERM); /* which waits for that client */
    expect_as_pg_isready(&postgres, "down: rejecting connections: the database system is shutting");
    postgres_stop(&postgres);
}

SystemTest(check_postgres, it_is_up_and_unlogged_under_each_method_with_and_without_tls) {
    netns_create();
    const char *data = postgres_create("data");
    file_write(format("%s/pg_hba.conf", data), "host all all 127.0.0.1/32 trust\n"
                                               "host all all 127.0.0.2/32 scram-sha-256\n"
                                               "host all all 127.0.0.3/32 password\n");
    const char *own = certificate_make("db", "IP:127.0.0.1");
    run_ok("chmod 600 %s && chown --reference %s %s", own, data, own);
    const struct program postgres = postgres_start_in(
        data, reserve_port(), format("-l -c ssl_cert_file=%s -c ssl_key_file=%s", own, own));

    for (int i = 1; i <= 3; i++) {
        const char *source = format("source: 127.0.0.%d", i);
        cr_assert_str_eq(check_once(postgres.address, source, "protocol: postgres"),
                         "up: accepting connections");
        cr_assert_str_eq(check_once(postgres.address, source,
                                    format("protocol: postgres, tls: true, ca: %s", own)),
                         "up: accepting connections");
    }
    expect_contains(check_once(postgres.address, "",
                               format("protocol: postgres, tls: true, ca: %s, host: a.test", own)),
                    "down: TLS: name mismatch");
    cr_assert_str_eq(log_since_ready(&postgres), "");

    expect_contains(check_once(postgres.address, "source: 127.0.0.4", "protocol: postgres"),
                    "up: accepting connections, but: no pg_hba.conf entry");
    expect_contains(check_once(postgres.address, "source: 127.0.0.4",
                               "protocol: postgres, user: ann, database: shop"),
                    "user \"ann\", database \"shop\"");
    postgres_stop(&postgres);
}

SystemTest(check_postgres, it_follows_a_proxy_header_and_needs_tls_if_told_to) {
    const struct program postgres = postgres_start();
    const struct program haproxy =
        haproxy_start(format("accept-proxy\n server db %s", postgres.address));
    for (int version = 1; version <= 2; version++)
        expect_contains(
            check_once(haproxy.address, format("send_proxy: v%d", version), "protocol: postgres"),
            "up: ");
    cr_assert_str_eq(check_once(postgres.address, "", "protocol: postgres, tls: true"),
                     "down: TLS: the server does not offer it");
    cr_assert_str_eq(log_since_ready(&postgres), "");
    postgres_stop(&postgres);
}
