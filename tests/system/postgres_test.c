/* PostgreSQL through the proxy while an operator works on it. */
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
