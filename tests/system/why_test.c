/* `why`, with each trouble really caused. */
#include <sched.h>

#include "support/culvertctl.h"
#include "support/databases.h"
#include "support/harness.h"
#include "support/offloaded.h"
#include "support/tls_proxied.h"
#include "support/upgrades.h"

#define VERDICT_SECONDS 5
#define WINDOW_SECONDS 4

/* A server or worker that waits for a CPU really is slow, so these tests get one first. */
static void take_priority(void) {
    if (sched_setscheduler(0, SCHED_RR, &(struct sched_param){.sched_priority = 1}) < 0 &&
        setpriority(PRIO_PROCESS, 0, -20) < 0)
        cr_skip_test("needs the right to raise its priority");
}

static bool has_verdict(json_t *item, const char *verdict) {
    return strcmp(json_text_at(item, "verdict"), verdict) == 0;
}

static json_t *await_verdict(const struct culvertd *daemon, const char *verdict) {
    for (const double started = now_seconds();; pause_seconds(0.1)) {
        const bool is_last_try = now_seconds() - started >= VERDICT_SECONDS;
        json_t *reply = control_ok(daemon, "why");
        if (has_verdict(reply, verdict) && json_number_at(reply, "certain"))
            return reply;
        cr_assert(!is_last_try, "not %s: %s", verdict, json_dumps(reply, 0));
    }
}

static void expect_summary(const struct culvertd *daemon, const char *pattern) {
    const char *output;
    eventually_or(has_line(output = culvertctl_ok(daemon, "why"), format("^%s", pattern)),
                  "no %s in:\n%s", pattern, output);
}

/* `step` keeps some traffic going. */
#define expect_healthy_throughout(daemon, step)                                                    \
    for (const double until = now_seconds() + WINDOW_SECONDS; now_seconds() < until;               \
         pause_seconds(0.2)) {                                                                     \
        step;                                                                                      \
        json_t *reply = control_ok(daemon, "why");                                                 \
        cr_assert(has_verdict(reply, "healthy"), "%s", json_dumps(reply, 0));                      \
    }

static void lose_packets(const struct rig *rig, struct netns where, const char *match) {
    netns_enter(where);
    netns_drop(format("%s tcp flags != syn numgen inc mod 5 == 0", match));
    netns_enter(rig->clients.end);
}

static void stop_losing(const struct rig *rig, struct netns where) {
    netns_enter(where);
    netns_drop_nothing();
    netns_enter(rig->clients.end);
}

/* One PostgreSQL on five addresses stands for a pool, and a table says how slow each one is. */
struct cluster {
    const struct rig *rig;
    struct program postgres;
    struct culvertd *daemon;
    const char *login, *pgbench;
};

static void cluster_query(const struct cluster *cluster, const char *sql) {
    netns_enter(cluster->rig->servers.end);
    postgres_query(&cluster->postgres, sql);
    netns_enter(cluster->rig->clients.end);
}

static struct cluster cluster_start(void) {
    const char *data = postgres_create("data");
    take_priority();
    const struct rig *rig = rig_create((struct rig_options){0});
    run_ok("echo 'host all all 198.51.100.0/24 trust' >> %s/pg_hba.conf", data);
    netns_enter(rig->servers.end);
    run_ok("for n in 1 2 3 4 5; do ip address add 198.51.100.1$n/25 dev back; done");
    struct cluster cluster = {rig, .postgres = postgres_start_in(data, 5432, "-h 0.0.0.0")};
    cluster_query(&cluster, "create table delays (server inet, seconds float)");
    cluster.daemon = rig_start_daemon(
        rig, &(struct culvertd_options){0},
        "listeners: {front: {listen: ':5432', to: db}}\n"
        "pools: {db: {servers: ['198.51.100.11:5432', '198.51.100.12:5432', '198.51.100.13:5432', "
        "'198.51.100.14:5432', '198.51.100.15:5432']}}");
    cluster.login = format("-h %s -U postgres", rig->clients.proxy_ip);
    const char *script =
        file_write(scratch_path("script.sql"),
                   "select pg_sleep(seconds) from delays where server >>= inet_server_addr();\n"
                   "\\sleep 30 ms\n");
    cluster.pgbench =
        format("env PGDATABASE=postgres pgbench %s -n -f %s -T 170", cluster.login, script);
    return cluster;
}

static void cause_client_troubles(const struct cluster *cluster) {
    const struct rig *rig = cluster->rig;
    struct process *reader = process_start(
        "sh -c \"psql -X %s -c \\\"copy (select repeat('x', 9999) from generate_series(1, 9999)) "
        "to stdout\\\" | sleep 170\"",
        cluster->login);
    json_t *reply = await_verdict(cluster->daemon, "client_slow");
    cr_assert_str_eq(json_text_at(reply, "clients.0.client"), rig->clients.ip);
    expect_summary(cluster->daemon, "Client 192.0.2.2 is slow to read");
    process_kill(reader);

    lose_packets(rig, rig->proxy, "iifname front");
    reply = await_verdict(cluster->daemon, "client_network");
    cr_assert_str_eq(json_text_at(reply, "clients.0.verdict"), "client_network");
    expect_summary(cluster->daemon, "The network to client 192.0.2.2 is losing packets");
    stop_losing(rig, rig->proxy);
}

static void expect_only_trouble_at(json_t *reply, const char *address) {
    size_t index;
    json_t *server;
    json_array_foreach (json_at(reply, "servers"), index, server) {
        const bool is_troubled = strcmp(json_text_at(server, "address"), address) == 0;
        cr_assert(has_verdict(server, is_troubled ? json_text_at(reply, "verdict") : "healthy"),
                  "%s", json_dumps(reply, 0));
    }
    cr_assert_eq(index, 5);
}

static void cause_server_troubles(const struct cluster *cluster) {
    const struct culvertd *daemon = cluster->daemon;
    cluster_query(cluster, "insert into delays values ('198.51.100.13', 0.1)");
    expect_only_trouble_at(await_verdict(daemon, "server_slow"), "198.51.100.13:5432");
    expect_summary(daemon, "Server 198.51.100.13:5432 in pool db is slow: it takes");
    eventually(has_verdict(control_ok(daemon, "why server=198.51.100.13"), "server_slow"));
    cr_assert(!has_verdict(control_ok(daemon, "why server=198.51.100.14"), "server_slow"));
    cluster_query(cluster, "delete from delays");

    lose_packets(cluster->rig, cluster->rig->servers.end, "ip daddr 198.51.100.12");
    await_verdict(daemon, "server_network");
    expect_summary(daemon, "The network to server 198.51.100.12:5432 in pool db is losing packets");
    stop_losing(cluster->rig, cluster->rig->servers.end);
}

/* It is stopped for most of the time, as by a CPU quota. */
static void starve(const struct culvertd *daemon) {
    for (int i = 0; i < 5; i++) {
        process_freeze(daemon->process);
        pause_seconds(0.4);
        culvertd_signal(daemon, SIGCONT);
        pause_seconds(0.05);
    }
}

SystemTest(why, gives_each_verdict_in_turn_under_pgbench) {
    const struct cluster cluster = cluster_start();
    const struct culvertd *daemon = cluster.daemon;
    expect_summary(daemon, "Cannot tell: there was no traffic");
    struct process *pgbench = process_start("%s -c 5", cluster.pgbench);
    eventually(stat_number(daemon, "totals.bytes_out") > 10000);
    await_verdict(daemon, "healthy");
    expect_healthy_throughout(daemon, cr_assert(process_running(pgbench)));
    expect_summary(daemon, "Nothing looks slow: replies take");

    cause_client_troubles(&cluster);
    cause_server_troubles(&cluster);

    for (int n = 1; n <= 5; n++)
        control_ok(daemon, "drain 198.51.100.1%d", n);
    cr_assert_neq(run("psql -X %s -c ''", cluster.login).status, 0);
    await_verdict(daemon, "no_server");
    expect_summary(daemon, "Pool db has no server up, so clients are being turned away");
    expect_summary(daemon, "db +198.51.100.11:5432 +drain");
    control_ok(daemon, "enable 198.51.100.11");

    starve(daemon);
    await_verdict(daemon, "proxy_busy");
    expect_summary(daemon, "Culvert itself is not getting enough CPU time");
    await_verdict(daemon, "healthy");

    cluster_query(&cluster, "insert into delays values ('0.0.0.0/0', 0.3)");
    await_verdict(daemon, "server_slow");
    expect_summary(daemon, "Server .* is slow: it takes");
    process_kill(pgbench);
    postgres_stop(&cluster.postgres);
}

SystemTest(why, sees_loss_on_connections_that_have_closed) {
    take_priority();
    const struct rig *rig = rig_create((struct rig_options){0});
    const struct proxied proxy =
        proxied_start_in(rig, false, &(struct culvertd_options){0}, "", "");
    netns_enter(rig->servers.end);
    netns_drop("tcp flags & psh == psh numgen inc mod 2 == 0");
    netns_enter(rig->clients.end);
    for (int i = 0; i < 4; i++) {
        const struct link link = proxied_link(&proxy);
        expect_relayed(link);
        abort_connection(link.client);
    }
    expect_stat(proxy.daemon, "totals.active", 0);
    await_verdict(proxy.daemon, "server_network");
    cr_assert(has_verdict(control_ok(proxy.daemon, "why listener=front client=192.0.2.2"),
                          "server_network"));
    cr_assert(!json_number_at(control_ok(proxy.daemon, "why listener=other"), "certain"));
    cr_assert(!json_number_at(control_ok(proxy.daemon, "why client=192.0.2.3"), "certain"));
}

SystemTest(why, blames_the_network_for_a_request_that_was_never_acknowledged) {
    take_priority();
    const struct rig *rig = rig_create((struct rig_options){0});
    const struct proxied proxy =
        proxied_start_in(rig, false, &(struct culvertd_options){0}, "", "");
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    rig_cut_off(rig, &rig->servers);
    send_text(link.client, "lost");
    await_verdict(proxy.daemon, "server_network");
    expect_summary(proxy.daemon, "The network to server .* is not delivering");
    rig_reconnect(rig, &rig->servers);
}

/* We send an uploader nothing but ACKs, so nothing of ours is ever sent again. */
SystemTest(why, does_not_call_an_upload_that_loses_packets_healthy) {
    take_priority();
    const struct rig *rig = rig_create((struct rig_options){0});
    const struct proxied proxy =
        proxied_start_in(rig, false, &(struct culvertd_options){0}, "", "");
    const struct link link = proxied_link(&proxy);
    lose_packets(rig, rig->proxy, "iifname front");
    char bytes[64 * KIB] = {0};
    const char *summary;
    eventually_or(({
                      for (int i = 0; i < 20; i++)
                          send(link.client, bytes, KIB, MSG_DONTWAIT | MSG_EOR);
                      while (recv(link.server, bytes, sizeof bytes, MSG_DONTWAIT) > 0)
                          continue;
                      strstr(summary = json_text_at(control_ok(proxy.daemon, "why"), "summary"),
                             "came out of order");
                  }),
                  "%s", summary);
}

SystemTest(why, finds_a_query_without_a_reply_behind_tls) {
    take_priority();
    const struct tls_proxied proxy = tls_proxied_start(TLS_IN);
    const struct tls_link link = tls_proxied_link(&proxy, 0);
    for (int i = 0; i < 100; i++) {
        tls_send_text(link.client, "query");
        expect_text(link.sockets.server, "query");
        send_text(link.sockets.server, "rows");
        tls_expect_text(link.client, "rows");
    }
    tls_send_text(link.client, "query");
    expect_text(link.sockets.server, "query");
    cr_assert_eq(json_number_at(await_verdict(proxy.daemon, "server_slow"), "servers.0.overdue"),
                 1);
    expect_summary(proxy.daemon, "Server .* has left 1 request unanswered");
    cr_assert(has_verdict(control_ok(proxy.daemon, "why waiting_for=server"), "server_slow"));
    cr_assert(has_verdict(control_ok(proxy.daemon, "why waiting_for=client"), "healthy"));
}

SystemTest(why, tells_time_queued) {
    take_priority();
    const struct server server = server_listen(LOOPBACK);
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: db, timeouts: {queue: 1m}}}\n"
                       "pools: {db: {servers: [{address: '%s', max_connections: 1}]}}",
                       server.address);
    const struct link first = link_open(culvertd_address(daemon, "front"), &server);
    const int second = client_connect(culvertd_address(daemon, "front"));
    cr_assert_eq(json_number_at(await_verdict(daemon, "no_server"), "pools.0.queued"), 1);
    abort_connection(first.client);
    expect_relayed((struct link){second, server_accept(&server)});
    expect_summary(daemon, "Pool db has no server free, so clients have waited");
}

SystemTest(why, takes_redis_subscribers_and_bulk_downloads_for_healthy) {
    take_priority();
    const struct program redis = redis_start(""), nginx = nginx_files_start();
    run_ok("truncate -s 20M %s", scratch_path("large"));
    const struct culvertd *daemon =
        culvertd_start("listeners: {redis: {listen: 0, to: '%s'}, files: {listen: 0, to: '%s'}}",
                       redis.address, nginx.address);
    const char *front = culvertd_address(daemon, "redis");
    const int subscriber = client_connect(front), quiet = client_connect(front);
    const int publisher = client_connect(front);
    send_text(subscriber, "SUBSCRIBE news\r\n");
    send_text(quiet, "SUBSCRIBE nothing\r\n");
    cr_assert_str_eq(receive_line(subscriber), "*3\r\n");
    expect_healthy_throughout(daemon, {
        send_text(publisher, "PUBLISH news item\r\n");
        expect_text(publisher, ":1\r\n");
        run_ok("curl -fso /dev/null http://%s/large", culvertd_address(daemon, "files"));
    });
    expect_summary(daemon, "Nothing looks slow");
}

SystemTest(why, does_not_blame_redis_for_its_blocking_commands) {
    take_priority();
    const struct culvertd *daemon = culvertd_start_proxy(redis_start("").address, "");
    const char *front = culvertd_address(daemon, "front");
    const int client = client_connect(front), blocked = client_connect(front);
    for (int i = 0; i < 100; i++) {
        send_text(blocked, "PING\r\n");
        expect_text(blocked, "+PONG\r\n");
    }
    send_text(blocked, "BLPOP never 0\r\n");
    struct process *poller =
        process_start("redis-cli -p %d -r -1 BLPOP jobs 1", address_port(front));
    for (const double until = now_seconds() + 2; now_seconds() < until; pause_seconds(0.2)) {
        send_text(client, "PING\r\n");
        expect_text(client, "+PONG\r\n");
    }
    expect_healthy_throughout(daemon, cr_assert(process_running(poller)));
    expect_summary(daemon, "Cannot tell: server .* waiting for a second or more");
    expect_summary(daemon, "POOL +SERVER");
    process_kill(poller);
}

/* The subscriber acknowledges each message, so it always seems to wait for a reply. */
SystemTest(why, takes_mqtt_and_syslog_publishers_and_subscribers_for_healthy) {
    take_priority();
    const struct program broker = mosquitto_start();
    const struct server syslog = server_listen(LOOPBACK);
    const struct culvertd *daemon = culvertd_start(
        "listeners: {publish: {listen: 0, to: '%1$s'}, subscribe: {listen: 0, to: '%1$s'}, "
        "syslog: {listen: 0, to: '%2$s'}}",
        broker.address, syslog.address);
    const int publish = address_port(culvertd_address(daemon, "publish"));
    struct process *subscriber = process_start("mosquitto_sub -h 127.0.0.1 -p %d -q 1 -t news",
                                               address_port(culvertd_address(daemon, "subscribe")));
    struct process *publisher = process_start(
        "sh -c '(echo once; sleep 170) | mosquitto_pub -h 127.0.0.1 -p %d -l -t other'", publish);
    send_text(link_open(culvertd_address(daemon, "syslog"), &syslog).client, "<14>once\n");
    expect_healthy_throughout(daemon, {
        pause_seconds(1.2);
        run_ok("mosquitto_pub -h 127.0.0.1 -p %d -q 1 -t news -m item", publish);
    });
    expect_contains(file_read(subscriber->output_path), "item\nitem\n");
    expect_summary(daemon, "2 connections are without a reply, which is not counted");
    process_kill(subscriber);
    process_kill(publisher);
}

SystemTest(why, says_what_it_cannot_see_of_offloaded_connections) {
    take_priority();
    const struct proxied proxy = offloaded_start(rig_create((struct rig_options){0}), "", "");
    const struct link link = proxied_link(&proxy);
    expect_relayed(link);
    expect_summary(proxy.daemon, "Cannot tell: the kernel forwards all");
    expect_summary(proxy.daemon, "1 connection is offloaded");
    static const char bytes[64 * KIB];
    eventually(
        send(link.server, bytes, sizeof bytes, MSG_DONTWAIT) < 0 &&
        json_is_string(json_at(control_ok(proxy.daemon, "connections"), "connections.0.stalled")));
    await_verdict(proxy.daemon, "client_slow");
}

SystemTest(why, keeps_a_servers_usual_reply_time_through_an_upgrade) {
    const struct culvertd *daemon =
        culvertd_start_proxy(echo_server_start(LOOPBACK, "")->address, "");
    const int client = client_connect(culvertd_address(daemon, "front"));
    eventually((expect_echo(client, "ping"),
                json_is_real(json_at(control_ok(daemon, "why"), "servers.0.usual_seconds"))));
    json_t *before = json_at(control_ok(daemon, "why"), "servers.0.usual_seconds");
    upgrade(daemon);
    cr_assert(json_equal(json_at(control_ok(daemon, "why"), "servers.0.usual_seconds"), before));
}
