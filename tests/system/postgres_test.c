/* PostgreSQL through the proxy while an operator works on it. */
#include "support/certificates.h"
#include "support/databases.h"
#include "support/harness.h"
#include "support/upgrades.h"

/* One server on two addresses stands for a pool of two. */
#define POSTGRES_FILE                                                                              \
    "listeners: {front: {listen: 0, to: db, keepalive: %ds}}\n"                                    \
    "pools: {db: {servers: ['127.0.0.1:%d', '127.0.0.2:%d']}}"

static void expect_more_traffic(const struct culvertd *daemon) {
    const long before = stat_number(daemon, "totals.bytes_out");
    eventually(stat_number(daemon, "totals.bytes_out") > before + 2000);
}

/* SIGALRM is how pgbench learns that its time is up. */
static long pgbench_finish(struct process *pgbench) {
    process_signal(pgbench, SIGALRM);
    const struct outcome outcome = process_wait(pgbench);
    cr_assert_eq(outcome.status, 0, "%s%s", outcome.output, outcome.errors);
    expect_contains(outcome.output, "number of failed transactions: 0 ");
    const char *label = "number of transactions actually processed: ";
    expect_contains(outcome.output, label);
    return atol(strstr(outcome.output, label) + strlen(label));
}

SystemTest(postgres, pgbench_fails_no_transaction_in_reloads_a_paced_drain_and_an_upgrade) {
    const struct program postgres = postgres_start();
    const char *login = "-h 127.0.0.1 -U postgres";
    run_ok("psql -X %s -p %d -c 'create table done (client int)'", login, postgres.port);
    const char *script = file_write(scratch_path("script.sql"),
                                    "begin;\ninsert into done values (:client_id);\ncommit;\n");
    const struct culvertd *daemon = culvertd_start(POSTGRES_FILE, 60, postgres.port, postgres.port);
    const char *front = culvertd_address(daemon, "front");

    /* The other server gets idle clients, and pgbench's lasting ones go to the first. */
    control_ok(daemon, "drain 127.0.0.1");
    const int idlers[] = {client_connect(front), client_connect(front), client_connect(front)};
    expect_stat(daemon, "servers.1.active", ARRAY_SIZE(idlers));
    control_ok(daemon, "enable 127.0.0.1");
    control_ok(daemon, "drain 127.0.0.2");
    const char *bench = format("env PGDATABASE=postgres pgbench %s -p %d -n -f %s -T 170", login,
                               address_port(front), script);
    struct process *lasting = process_start("%s -c 4 -R 200", bench);
    struct process *reconnecting = process_start("%s -C -R 20", bench);
    eventually(stat_number(daemon, "servers.0.connections") >= 10);

    control_ok(daemon, "drain 127.0.0.2 --over 1s");
    for (int i = 1; i <= 10; i++) {
        culvertd_reload(daemon, POSTGRES_FILE, 60 + i, postgres.port, postgres.port);
        if (i == 3)
            upgrade(daemon);
        expect_more_traffic(daemon);
    }
    expect_stat(daemon, "totals.closed.drained", ARRAY_SIZE(idlers));

    const long committed = pgbench_finish(lasting) + pgbench_finish(reconnecting);
    cr_assert_eq(
        atol(run_ok("psql -XtA %s -p %d -c 'select count(*) from done'", login, postgres.port)),
        committed);
    postgres_stop(&postgres);
}

/* TLS is passed through, ended, ended and begun again, and begun by us. */
#define TLS_LISTENERS STRINGS("passed", "ended", "both", "begun")

static const struct culvertd *start_with_tls(struct program *postgres) {
    const struct test_certificate *own = certificate_issue("db", .names = "IP:127.0.0.1");
    *postgres = postgres_start_with_tls(own->path);
    return culvertd_start(
        "log: {format: json, access: '%3$s'}\n"
        "listeners:\n"
        "  passed: {listen: 0, to: plain}\n"
        "  ended: {listen: 0, protocol: postgres, tls: {certificate: '%1$s'}, to: plain}\n"
        "  both: {listen: 0, protocol: postgres, tls: {certificate: '%1$s'}, to: secure}\n"
        "  begun: {listen: 0, protocol: postgres, to: secure}\n"
        "pools:\n"
        "  plain: {servers: ['%2$s']}\n"
        "  secure: {servers: ['%2$s'], tls: {ca: '%1$s'}}",
        own->path, postgres->address, scratch_path("access.log"));
}

static const char *psql_through(const struct culvertd *daemon, const char *listener) {
    return format("psql -XtA -h 127.0.0.1 -p %d -U postgres",
                  address_port(culvertd_address(daemon, listener)));
}

/* Each \\connect ends a session as the end of psql does, at less cost than a new process. */
SystemTest(postgres, psql_sessions_over_tls_count_as_finished) {
    const int sessions = 20;
    struct program postgres;
    const struct culvertd *daemon = start_with_tls(&postgres);
    for (const char *const *name = TLS_LISTENERS; *name; name++) {
        run_ok("yes 'select 1; \\connect' | head -n %d | %s", sessions - 1,
               psql_through(daemon, *name));
        expect_stat(daemon, format("listeners.%s.closed.finished", *name), sessions);
    }
    postgres_stop(&postgres);
}

SystemTest(postgres, source_joins_with_pg_stat_activity_and_waiting_for_agrees_with_its_state) {
    struct program postgres;
    const struct culvertd *daemon = start_with_tls(&postgres);
    for (const char *const *name = TLS_LISTENERS; *name; name++) {
        const char *const states[] = {"idle", "active"}, *const sides[] = {"client", "server"};
        const char *const ends[] = {"\\! sleep 170", "select pg_sleep(170)"};
        for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
            const char *query =
                format("select host(client_addr) || ':' || client_port from pg_stat_activity "
                       "where application_name = '%s%zu' and state = '%s' and query like '%%%s%%'",
                       *name, i, states[i], i ? "sleep" : "select");
            struct process *psql = process_start("env PGAPPNAME=%s%zu %s -c 'select 1' -c '%s'",
                                                 *name, i, psql_through(daemon, *name), ends[i]);
            const char *row;
            eventually(*(row = postgres_query(&postgres, query)));
            const char *source = format("%.*s", (int)strcspn(row, "\n"), row);
            json_t *found;
            eventually((found = json_at(control_ok(daemon, "connections source=%s waiting_for=%s",
                                                   source, sides[i]),
                                        "connections.0")));
            cr_assert_str_eq(json_text_at(found, "listener"), *name);
            process_kill(psql);
            control_ok(daemon, "kill source=%s", source);
            eventually(
                strstr(file_read(scratch_path("access.log")), format("\"source\":\"%s\"", source)));
        }
    }
    postgres_stop(&postgres);
}
