/* Real clients and servers, from Debian, with the kernel forwarding between them. */
#include "support/databases.h"
#include "support/harness.h"
#include "support/offloaded.h"
#include "support/sshd.h"
#include "support/upgrades.h"

#define FRONT_IP "192.0.2.1"
#define SERVER_IP "198.51.100.2"

/* Leaves the test among the servers, to start one. */
static const struct rig *begin(void) {
    skip_unless_offload_is_possible();
    const struct rig *rig = rig_create((struct rig_options){0});
    netns_enter(rig->servers.end);
    return rig;
}

static const struct culvertd *start_in_front_of(const struct rig *rig, int port) {
    return offloaded_start_daemon(rig,
                                  "listeners: {front: {listen: '" FRONT_IP ":2000', to: '" SERVER_IP
                                  ":%d', offload: true}}",
                                  port);
}

static const char *expect_success(struct process *process) {
    const struct outcome outcome = process_wait(process);
    cr_assert_eq(outcome.status, 0, "%s%s", outcome.output, outcome.errors);
    return outcome.output;
}

SystemTest(offload_programs, pgbench_and_psql_work_through_an_upgrade) {
    const struct rig *rig = begin();
    const char *data = postgres_create("data");
    run_ok("echo host all all samenet trust >> %s/pg_hba.conf", data);
    const struct program postgres = postgres_start_in(data, 5432, "-h " SERVER_IP);
    const struct culvertd *daemon = start_in_front_of(rig, postgres.port);
    const char *login = "-h " FRONT_IP " -p 2000 -U postgres";
    run_ok("psql -X %s -c 'create table done (client int)'", login);

    struct process *pgbench = process_start(
        "pgbench %s -n -c 4 -R 200 -T 170 -f %s postgres", login,
        file_write(scratch_path("script.sql"), "insert into done values (:client_id);\n"));
    expect_stat(daemon, "offload.connections", 4);
    upgrade(daemon);
    const long before = stat_number(daemon, "totals.bytes_in");
    eventually(stat_number(daemon, "totals.bytes_in") > before + 2000);
    process_signal(pgbench, SIGALRM); /* its time is up */
    expect_contains(expect_success(pgbench),
                    format("actually processed: %s",
                           run_ok("psql -XtA %s -c 'select count(*) from done'", login)));
    postgres_stop(&postgres);
}

SystemTest(offload_programs, redis_cli_loses_no_command) {
    const struct rig *rig = begin();
    const struct program redis = redis_start("--bind 127.0.0.1 " SERVER_IP " --protected-mode no");
    const struct culvertd *daemon = start_in_front_of(rig, redis.port);
    cr_assert_str_eq(run_ok("redis-cli -h " FRONT_IP " -p 2000 -r 200 -i 0.01 incr count"),
                     run_ok("seq 200"));
    expect_stat(daemon, "offload.handed_over", 1);
    expect_stat(daemon, "totals.closed.finished", 1);
}

/* Returns how many connections were handed over in one run. */
static long run_iperf3(const struct rig *rig, const struct culvertd *daemon) {
    const long before = stat_number(daemon, "offload.handed_over");
    netns_enter(rig->servers.end);
    struct process *server = process_start("iperf3 -s -1 --forceflush -B " SERVER_IP " -p 5201");
    netns_enter(rig->clients.end);
    eventually(strstr(file_read(server->output_path), "listening"));
    json_t *report =
        json_loads(run_ok("iperf3 -c " FRONT_IP " -p 2000 -J --bidir -b 200M -t 2"), 0, NULL);
    expect_success(server);
    eventually(stat_number(daemon, "totals.bytes_in") >=
               json_number_at(report, "end.sum_received.bytes"));
    return stat_number(daemon, "offload.handed_over") - before;
}

/* On a loaded machine a run may end before its streams have had a safe moment. */
SystemTest(offload_programs, iperf3_runs_both_ways) {
    const struct rig *rig = begin();
    const struct culvertd *daemon = start_in_front_of(rig, 5201);
    eventually(run_iperf3(rig, daemon) >= 2);
}

SystemTest(offload_programs, an_ssh_session_lives_through_an_upgrade) {
    const struct rig *rig = begin();
    const char *key = scratch_path("key");
    run_ok("ssh-keygen -q -t ed25519 -N '' -f %s", key);
    sshd_start(SERVER_IP ":22", key);
    const char *echo = echo_server_start(LOOPBACK, "")->address;
    const struct culvertd *daemon = start_in_front_of(rig, 22);

    const char *tunnel = reserve_address();
    struct process *ssh = ssh_tunnel_start(FRONT_IP ":2000", key, tunnel, echo);
    struct traffic *traffic = traffic_start(tunnel, 2, 0);
    expect_stat(daemon, "offload.connections", 1);
    upgrade(daemon);
    traffic_expect_progress(traffic);
    traffic_finish(traffic);
    process_kill(ssh);
}

/* The reply has no length, so only the way that it ends tells curl whether it is whole. */
static int status_of_curl(const struct proxied *proxy, bool cut) {
    struct process *curl = process_start("curl -sSN --noproxy '*' http://%s/", proxy->address);
    const int server = server_accept(&proxy->server);
    while (strcmp(receive_line(server), "\r\n") != 0)
        continue;
    send_text(server, "HTTP/1.0 200 OK\r\n\r\n");
    eventually((send_text(server, "."), stat_number(proxy->daemon, "offload.connections") == 1));
    send_text(server, "the end");
    eventually(strstr(file_read(curl->output_path), ".the end"));
    if (cut)
        control_ok(proxy->daemon, "kill listener=front");
    else
        close(server);
    expect_stat(proxy->daemon, "offload.connections", 0);
    return process_wait(curl).status;
}

SystemTest(offload_programs, curl_tells_a_whole_reply_from_a_cut_one) {
    const struct proxied proxy = offloaded_start(begin(), "", "");
    cr_assert_eq(status_of_curl(&proxy, false), 0);
    cr_assert_eq(status_of_curl(&proxy, true), 56); /* a failure in receiving */
}
