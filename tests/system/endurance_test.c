/* Reloads and upgrades under load: many in a row, and beneath real programs. */
#include "support/databases.h"
#include "support/harness.h"
#include "support/programs.h"
#include "support/sshd.h"
#include "support/upgrades.h"
#include "support/visits.h"

/* The buffers that traffic happens to touch make up this much. */
#define MEMORY_SLACK_KIB 2048

/* Each round replaces a server, and changes a listener and the balancing. */
static const char *file_for_round(int round, const char *const servers[static 3]) {
    return format("threads: {workers: 2}\n"
                  "listeners: {front: {listen: 0, to: main, timeouts: {connect: %ds}}}\n"
                  "pools: {main: {servers: ['%s', {address: '%s', weight: %d}], balance: %s, "
                  "check: {interval: 200ms, timeout: 60s}}}",
                  60 + round, servers[round % 3], servers[(round + 1) % 3], 1 + round % 5,
                  round % 2 ? "source_hash" : "least_connections");
}

static void endure(const char *command, int rounds) {
    harness_allow_seconds(600);
    const char *servers[3];
    for (size_t i = 0; i < ARRAY_SIZE(servers); i++)
        servers[i] = echo_server_start(LOOPBACK, "")->address;
    const struct culvertd *daemon = culvertd_start("%s", file_for_round(0, servers));
    struct traffic *traffic = traffic_start(culvertd_address(daemon, "front"), 2, 2);

    long memory = 0, threads = 0;
    for (int round = 1; round <= rounds; round++) {
        culvertd_rewrite(daemon, "%s", file_for_round(round, servers));
        json_decref(control_ok(daemon, "%s", command));
        if (round % (rounds / 10) == 0)
            traffic_expect_progress(traffic);
        if (round == rounds / 5) {
            memory = process_status_value(daemon->process, "RssAnon");
            threads = process_status_value(daemon->process, "Threads");
        }
    }
    const struct traffic_totals totals = traffic_finish(traffic);
    expect_stat(daemon, format("%ss", command), rounds);
    expect_stat(daemon, "totals.closed.finished", totals.connections);
    expect_stat(daemon, "totals.bytes_out", totals.bytes);
    expect_stat(daemon, "snapshots", 1);
    eventually(process_status_value(daemon->process, "Threads") <= threads);
    const long growth = process_status_value(daemon->process, "RssAnon") - memory;
    cr_assert(growth < MEMORY_SLACK_KIB || SANITIZED, "it grew by %ld KiB", growth);
}

SystemTest(endurance, a_thousand_reloads_lose_nothing_and_keep_nothing) {
    endure("reload", 1000);
}

SystemTest(endurance, a_hundred_upgrades_lose_nothing_and_keep_nothing) {
    endure("upgrade", SANITIZED ? 20 : 100);
}

static void expect_output(const struct process *process, const char *text) {
    eventually_or(strstr(file_read(process->output_path), text), "`%s` never said \"%s\":\n%s",
                  process->command, text, file_read(process->errors_path));
}

SystemTest(endurance, a_redis_subscriber_lives_through_an_upgrade) {
    const struct program redis = redis_start("");
    const struct culvertd *daemon = culvertd_start_proxy(redis.address, "");
    const int port = address_port(culvertd_address(daemon, "front"));
    struct process *subscriber = process_start("redis-cli -p %d subscribe news", port);
    expect_output(subscriber, "subscribe\nnews\n1\n");
    upgrade(daemon);
    cr_assert_str_eq(run_ok("redis-cli -p %d publish news upgraded", port), "1\n");
    expect_output(subscriber, "message\nnews\nupgraded\n");
    process_kill(subscriber);
}

SystemTest(endurance, an_ssh_session_lives_through_an_upgrade) {
    const char *key = scratch_path("key");
    run_ok("ssh-keygen -q -t ed25519 -N '' -f %s", key);
    const char *sshd = reserve_address();
    sshd_start(sshd, key);
    const struct culvertd *daemon = culvertd_start_proxy(sshd, "");

    /* The session forwards a port, since the user may have no shell. */
    const char *tunnel = reserve_address();
    struct process *ssh = ssh_tunnel_start(culvertd_address(daemon, "front"), key, tunnel,
                                           echo_server_start(LOOPBACK, "")->address);
    struct traffic *traffic = traffic_start(tunnel, 2, 0);
    upgrade(daemon);
    traffic_expect_progress(traffic);
    traffic_finish(traffic);
    expect_stat(daemon, "totals.accepted", 1);
    process_kill(ssh);
}
