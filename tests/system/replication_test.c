/* Real primaries and replicas change roles behind the shipped examples. */
#include "support/culvertctl.h"
#include "support/databases.h"
#include "support/harness.h"

/* An example's text, with a free port and these servers in place of `subnet`.1, .2 and so on. */
static const char *example_on_loopback(const char *name, const char *subnet,
                                       const char *const *servers) {
    const char *edits = "s|listen: .*|listen: 0|; s|10.0.0.0/8|127.0.0.0/8|";
    for (int i = 0; servers[i]; i++)
        edits = format("%s; s|%s.%d:[0-9]+|%s|", edits, subnet, i + 1, servers[i]);
    const char *text = run_ok("sed -E '%s' '" SOURCE_DIR "/conf/examples/%s'", edits, name);
    cr_assert_not(has_line(text, "[^0-9.]10\\.[0-9]+\\."), "another host is left in:\n%s", text);
    return text;
}

#define REDIS_FLAGS "--repl-diskless-sync-delay 0"

struct redis_set {
    struct program old, next, spare; /* the first primary, and its two replicas */
    struct culvertd *daemon;
    const char *front;
};

static const char *redis_ask(const struct program *redis, const char *command) {
    return run_ok("redis-cli -p %d %s", redis->port, command);
}

static struct program redis_replica_start(const struct program *primary) {
    const struct program replica =
        redis_start(format(REDIS_FLAGS " --replicaof 127.0.0.1 %d", primary->port));
    eventually(strstr(redis_ask(&replica, "info replication"), "master_link_status:up"));
    return replica;
}

static struct redis_set redis_set_start(void) {
    struct redis_set set = {.old = redis_start(REDIS_FLAGS)};
    set.next = redis_replica_start(&set.old);
    set.spare = redis_replica_start(&set.old);
    const char *const *servers = STRINGS(set.old.address, set.next.address, set.spare.address);
    set.daemon = culvertd_start("%s", example_on_loopback("redis-primary.yaml", "10.0.2", servers));
    set.front = culvertd_address(set.daemon, "redis");
    return set;
}

/* A new client that has asked to add one to a counter. */
static int write_begin(const struct redis_set *set, const char *counter) {
    const int client = client_connect(set->front);
    send_text(client, format("INCR %s\r\n", counter));
    return client;
}

static int write_done(const struct redis_set *set, const char *counter, int expected) {
    const int client = write_begin(set, counter);
    cr_assert_str_eq(receive_line(client), format(":%d\r\n", expected));
    return client;
}

static void wait_until_replicated(const struct redis_set *set, const char *counter) {
    eventually(atoi(redis_ask(&set->next, format("get %s", counter))) == 1);
}

/* Two servers now call themselves primary. The counter "after" stands at 1. */
static void expect_writes_to_shun_the_old_primary(const struct redis_set *set) {
    expect_server_state(set->daemon, set->old.address, "up");
    culvertd_expect_log(set->daemon, "also passes its check");
    for (int count = 2; count <= 20; count++)
        close(write_done(set, "after", count));
    cr_assert_str_eq(redis_ask(&set->next, "get after"), "20\n");
    cr_assert_str_eq(redis_ask(&set->old, "exists after"), "0\n");
}

SystemTest(replication, redis_loses_no_write_to_a_crashed_primary_that_returns) {
    struct redis_set set = redis_set_start();
    write_done(&set, "before", 1);
    wait_until_replicated(&set, "before");

    process_kill(set.old.process);
    const int in_the_gap = write_begin(&set, "after");
    expect_server_state(set.daemon, set.old.address, "down");
    redis_ask(&set.next, "replicaof no one");
    expect_text(in_the_gap, ":1\r\n");

    set.old = redis_start_on(set.old.port, REDIS_FLAGS);
    expect_writes_to_shun_the_old_primary(&set);
}

/* Unlike a crash, this leaves the old primary its connections. */
SystemTest(replication, redis_acknowledges_no_write_from_a_frozen_primary_that_wakes) {
    const struct redis_set set = redis_set_start();
    const int lasting = write_done(&set, "before", 1);
    wait_until_replicated(&set, "before");

    process_freeze(set.old.process);
    send_text(lasting, "INCR before\r\n");
    redis_ask(&set.next, "replicaof no one");
    expect_server_state(set.daemon, set.old.address, "down");
    write_done(&set, "after", 1);

    process_signal(set.old.process, SIGCONT);
    expect_reset(lasting);
    expect_writes_to_shun_the_old_primary(&set);
}

SystemTest(replication, redis_clients_follow_a_switchover) {
    const struct redis_set set = redis_set_start();
    const int lasting = write_done(&set, "count", 1);
    eventually(count_occurrences(redis_ask(&set.old, "info replication"), "state=online") == 2);
    cr_assert_str_eq(redis_ask(&set.old, format("failover to 127.0.0.1 %d", set.next.port)),
                     "OK\n");
    expect_reset(lasting);
    write_done(&set, "count", 2);
    cr_assert_str_eq(redis_ask(&set.next, "get count"), "2\n");
}

struct postgres_pair {
    struct program primary, replica;
    const char *replica_data;
    const char *file; /* the example, in which the replica is drained */
};

static struct postgres_pair postgres_pair_start(const char *replica_flags) {
    struct postgres_pair pair = {.primary = postgres_start(),
                                 .replica_data = scratch_path("replica")};
    postgres_query(&pair.primary, "create table done (step text)");
    postgres_run("pg_basebackup -h 127.0.0.1 -p %d -U postgres -D %s -R -c fast --no-sync",
                 pair.primary.port, pair.replica_data);
    pair.replica = postgres_launch(pair.replica_data, reserve_port(), replica_flags);
    eventually(strstr(postgres_query(&pair.primary, "select state from pg_stat_replication"),
                      "streaming"));
    pair.file = example_on_loopback("postgres.yaml", "10.0.5",
                                    STRINGS(pair.primary.address, pair.replica.address));
    return pair;
}

static struct process *insert_begin(const struct culvertd *daemon, const char *step) {
    return process_start("psql -X -h 127.0.0.1 -p %d -U postgres -c \"insert into done values "
                         "('%s')\"",
                         address_port(culvertd_address(daemon, "postgres")), step);
}

static void insert_finish(struct process *psql) {
    const struct outcome outcome = process_wait(psql);
    cr_assert_eq(outcome.status, 0, "%s", outcome.errors);
}

/* Drains, stops and promotes, with a new client after each step but the last. `admit` is the
 * file that then lets the replica serve, or NULL if it needs none. */
static void expect_switchover(const struct postgres_pair *pair, const struct culvertd *daemon,
                              const char *admit) {
    insert_finish(insert_begin(daemon, "before"));

    control_ok(daemon, "drain db1 --wait");
    struct process *after_drain = insert_begin(daemon, "drained");
    expect_stat(daemon, "totals.active", 1);

    process_signal(pair->primary.process, SIGINT); /* a fast shutdown sends the replica all */
    cr_assert_eq(process_wait(pair->primary.process).status, 0);
    struct process *after_stop = insert_begin(daemon, "stopped");
    expect_stat(daemon, "totals.active", 2);

    postgres_run("pg_ctl promote -D %s", pair->replica_data);
    if (admit)
        culvertd_reload(daemon, "%s", admit);
    insert_finish(after_drain);
    insert_finish(after_stop);
    insert_finish(insert_begin(daemon, "switched"));
    cr_assert_str_eq(postgres_query(&pair->replica, "select step from done order by step"),
                     "before\ndrained\nstopped\nswitched\n");
    postgres_stop(&pair->replica);
}

static const char *edited(const char *text, const char *edits) {
    return run_ok("sed -E '%s' %s", edits, file_write(scratch_path("edited"), "%s", text));
}

/* A hot standby passes the check, so only its drain keeps clients from it until it is promoted. */
SystemTest(replication, postgres_clients_wait_out_a_switchover_to_a_drained_hot_standby) {
    const struct postgres_pair pair = postgres_pair_start("");
    expect_switchover(&pair, culvertd_start("%s", pair.file),
                      edited(pair.file, "s/, drain: true//; /name: db1/s/\\}/, drain: true}/"));
}

SystemTest(replication, postgres_clients_wait_out_a_switchover_to_a_standby_that_admits_nobody) {
    const struct postgres_pair pair = postgres_pair_start("-c hot_standby=off");
    expect_switchover(&pair, culvertd_start("%s", edited(pair.file, "s/, drain: true//")), NULL);
}
