/* A client that has to wait for a server costs the same however many wait already. Here each has
 * first been refused by the one server that has room. */
#include "support/harness.h"
#include "support/openings.h"

#define FULL_SERVERS 50
#define BATCH (SANITIZED ? 50 : 250)
#define BATCHES 20

struct queue {
    struct culvertd *daemon;
    const char *address;
    int clients;
};

/* Returns the daemon's CPU time for them. PROXY headers on a Unix socket give them addresses of
 * their own, without using up the ports that other tests need. */
static double add_clients(struct queue *queue, int count) {
    const double before = process_cpu_seconds(queue->daemon->process);
    for (const int end = queue->clients + count; queue->clients < end; queue->clients++) {
        const char *source = format("198.18.%d.%d:1", queue->clients / 256, queue->clients % 256);
        client_open_with(queue->address, bytes_of_text(proxy_v1_line(source, "192.0.2.1:2")));
    }
    expect_stat(queue->daemon, "totals.active", queue->clients);
    expect_quiet(queue->daemon);
    return process_cpu_seconds(queue->daemon->process) - before;
}

static void expect_linear_cost(const char *balance, bool are_backups) {
    harness_need_descriptors(3 * (rlim_t)BATCH * BATCHES + 1000);
    const char *servers = format("'%s'", reserve_address());
    for (int i = 0; i < FULL_SERVERS; i++)
        servers = format("%s, {address: '%s', max_connections: 1, backup: %s}", servers,
                         server_listen(LOOPBACK).address, are_backups ? "true" : "false");
    struct queue queue = {.address = unix_address("front")};
    queue.daemon = culvertd_start("threads: {workers: 1}\n"
                                  "listeners: {front: {listen: '%s', accept_proxy: [127.0.0.1], "
                                  "timeouts: {connect: 3m, handshake: 3m}, to: main}}\n"
                                  "pools: {main: {balance: %s, servers: [%s]}}",
                                  queue.address, balance, servers);
    add_clients(&queue, FULL_SERVERS);

    const double first = add_clients(&queue, BATCH);
    add_clients(&queue, BATCH * (BATCHES - 2));
    const double last = add_clients(&queue, BATCH);
    cr_assert_gt(stat_number(queue.daemon, "servers.0.failures"), 0);
    cr_expect(SANITIZED || last <= 3 * first + 0.02,
              "%d clients took %.0f ms of CPU at first, and %.0f ms behind %d others", BATCH,
              first * 1000, last * 1000, queue.clients - BATCH);
    control_ok(queue.daemon, "kill listener=front");
}

SystemTest(balance_cost, source_hash_with_full_servers) {
    expect_linear_cost("source_hash", false);
}

SystemTest(balance_cost, round_robin_with_full_servers) {
    expect_linear_cost("round_robin", false);
}

SystemTest(balance_cost, least_connections_with_full_servers) {
    expect_linear_cost("least_connections", false);
}

SystemTest(balance_cost, source_hash_with_a_full_backup) {
    expect_linear_cost("source_hash", true);
}

SystemTest(balance_cost, round_robin_with_a_full_backup) {
    expect_linear_cost("round_robin", true);
}
