/* Pools and the front door with real programs: HAProxy, nginx, curl, OpenSSL and Redis. */
#include "support/databases.h"
#include "support/harness.h"
#include "support/openings.h"
#include "support/programs.h"
#include "support/visits.h"

#define CLIENT_IP "127.0.1.5"

/* The last hop tells an echo server who the client is, in v1, and so the client itself. */
static void expect_own_address_back(const char *front) {
    const int client = client_connect_from(CLIENT_IP ":0", front);
    expect_text(client, proxy_v1_line(socket_local_address(client), front));
    payload_transfer(client, client, 1, 256 * KIB);
}

static const char *echo_address(void) {
    return echo_server_start(LOOPBACK, "")->address;
}

static const char *start_sending(const char *server, const char *version) {
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: {servers: ['%s'], send_proxy: %s, "
                       "check: {interval: 24h, timeout: 60s}}}}",
                       server, version);
    return culvertd_address(daemon, "front");
}

static const char *start_accepting(void) {
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, accept_proxy: [127.0.0.1], "
                       "to: {servers: ['%s'], send_proxy: v1}}}",
                       echo_address());
    return culvertd_address(daemon, "front");
}

SystemTest(interop, haproxy_reads_our_headers) {
    const struct program haproxy =
        haproxy_start(format("accept-proxy\n server echo %s send-proxy", echo_address()));
    expect_own_address_back(start_sending(haproxy.address, "v1"));
    expect_own_address_back(start_sending(haproxy.address, "v2"));
}

SystemTest(interop, we_read_haproxys_headers) {
    const char *ours = start_accepting();
    const char *const *option =
        STRINGS("send-proxy", "send-proxy-v2",
                "send-proxy-v2 proxy-v2-options crc32c,unique-id\n unique-id-format %ci");
    for (; *option; option++)
        expect_own_address_back(
            haproxy_start(format("\n server culvert %s %s", ours, *option)).address);
}

SystemTest(interop, nginx_reads_our_headers) {
    const struct program nginx =
        nginx_stream_start("proxy_protocol; return '$proxy_protocol_addr:$proxy_protocol_port "
                           "$proxy_protocol_server_addr:$proxy_protocol_server_port';");
    for (const char *const *version = STRINGS("v1", "v2"); *version; version++) {
        const char *front = start_sending(nginx.address, *version);
        const int client = client_connect_from(CLIENT_IP ":0", front);
        cr_assert_str_eq(receive_to_eof(client),
                         format("%s %s", socket_local_address(client), front));
    }
}

SystemTest(interop, we_read_nginxs_headers) {
    expect_own_address_back(
        nginx_stream_start(format("; proxy_pass %s; proxy_protocol on;", start_accepting()))
            .address);
}

/* Each client trusts only the certificate of the server that it should reach. */
SystemTest(interop, curl_and_openssl_reach_the_right_tls_server_by_name) {
    const char *names[] = {"api.test", "eu.shop.test", "other.test"};
    const char *certificates[ARRAY_SIZE(names)], *servers[ARRAY_SIZE(names)];
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        certificates[i] = certificate_make(names[i], format("DNS:%s", names[i]));
        servers[i] = tls_server_start(certificates[i]).address;
    }
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, routes: {api.test: '%s', '*.shop.test': '%s'}, to: '%s'}}",
        servers[0], servers[1], servers[2]);
    const char *front = culvertd_address(daemon, "front");

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        run_ok("curl -fsS --noproxy '*' --cacert %s --connect-to ::%s https://%s/", certificates[i],
               front, names[i]);
        run_ok(
            "openssl s_client -tls1_2 -verify_return_error -CAfile %s -servername %s -connect %s",
            certificates[i], names[i], front);
    }
    expect_contains(run_ok("openssl s_client -noservername -connect %s", front), "other.test");
}

static const char *redis_say(int port, const char *command) {
    return run("redis-cli -p %d %s", port, command).output;
}

/* A replica would answer READONLY. */
static void expect_writes_to_count(int port, int from) {
    for (int count = from; count < from + 6; count++)
        cr_assert_str_eq(redis_say(port, "incr writes"), format("%d\n", count));
}

SystemTest(interop, redis_writes_reach_only_the_primary_and_follow_a_failover) {
    const struct program primary = redis_start("--repl-diskless-sync-delay 0");
    const struct program replica = redis_start(format("--replicaof 127.0.0.1 %d", primary.port));
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, to: redis}}\n"
        "pools: {redis: {servers: ['%s', '%s'], on_down: close, check: {" BRISK_CHECK ", "
        "send: \"INFO replication\\r\\nQUIT\\r\\n\", expect: 'role:master'}}}",
        replica.address, primary.address);
    const char *front = culvertd_address(daemon, "front");
    expect_writes_to_count(address_port(front), 1);
    const int pooled = client_open_with(front, BYTES("PING\r\n"));
    expect_text(pooled, "+PONG\r\n");

    eventually(strcmp(redis_say(replica.port, "get writes"), "6\n") == 0);
    cr_assert_str_eq(redis_say(primary.port, "failover"), "OK\n");
    expect_server_state(daemon, primary.address, "down");
    expect_server_state(daemon, replica.address, "up");
    expect_reset(pooled);
    expect_writes_to_count(address_port(front), 7);
}

static void expect_service(const char *front) {
    for (int i = 0; i < 30; i++) {
        const int client = client_open_with(front, BYTES("PING\r\n"));
        expect_text(client, "+PONG\r\n");
        hang_up(client);
    }
}

/* Connections that the victim had already taken die with it, so the load makes light of errors. */
static void expect_a_kill_to_fail_no_new_connection(const char *pool_keys) {
    const struct program servers[] = {redis_start(""), redis_start(""), redis_start("")};
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: {servers: ['%s', '%s', '%s'], %s}}}",
                       servers[0].address, servers[1].address, servers[2].address, pool_keys);
    const char *front = culvertd_address(daemon, "front");
    struct process *load = process_start(
        "sh -c 'for i in $(seq 5000); do redis-cli -p %d -r 20 ping; done'", address_port(front));
    eventually(server_number(daemon, servers[1].address, "connections") >= 3);

    process_kill(servers[1].process);
    expect_service(front);
    process_kill(load);
    cr_assert_gt(stat_number(daemon, "totals.retries"), 0);
    expect_stat(daemon, "totals.closed.connect_failed", 0);
    expect_stat(daemon, "totals.closed.no_server", 0);
}

SystemTest(interop, killing_one_of_three_unchecked_servers_fails_no_new_connection) {
    expect_a_kill_to_fail_no_new_connection("");
}

SystemTest(interop, killing_one_of_three_servers_between_checks_fails_no_new_connection) {
    expect_a_kill_to_fail_no_new_connection("check: {interval: 24h, timeout: 60s}");
}
