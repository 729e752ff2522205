/* Routes and the shipped TLS examples, with the real clients and servers on their defaults. */
#include "support/certificates.h"
#include "support/databases.h"
#include "support/harness.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define PATIENT "timeouts: {handshake: 60s}"

/* `edits` are for sed, and put loopback in place of the example's servers. */
static struct culvertd *start_example(const char *name, const char *edits) {
    return culvertd_start(
        "defaults: {" PATIENT "}\n%s",
        run_ok("sed -E 's|listen: .*|listen: 0|; s|/etc/culvert(/certs)?|%s|; %s' "
               "'" SOURCE_DIR "/conf/examples/%s.yaml'",
               scratch_folder(), edits, name));
}

static int port_of(const struct culvertd *daemon, const char *listener) {
    return address_port(culvertd_address(daemon, listener));
}

/* It has TLS, and wants the password "secret" by SCRAM. */
static struct program start_cluster(const char *name, const char *template,
                                    const struct test_certificate *certificate) {
    const char *data = scratch_path(name);
    run_ok("cp -a %s %s && cd %s && cat %s | tee server.crt > server.key && "
           "chmod 600 server.key && chown --reference=. server.*",
           template, data, data, certificate->path);
    const struct program cluster =
        postgres_start_in(data, reserve_port(), format("-l -c cluster_name=%s", name));
    postgres_query(&cluster, "create role app login password 'secret'");
    return cluster;
}

static const char *create_template(void) {
    const char *data = postgres_create("template");
    file_write(format("%s/pg_hba.conf", data),
               "host all postgres all trust\nhost all app all scram-sha-256\n");
    return data;
}

static const char *psql(int port, const char *host, const char *settings, const char *sql) {
    return format("psql -XtAw 'host=%s hostaddr=127.0.0.1 port=%d dbname=postgres user=app "
                  "password=secret %s' -c '%s'",
                  host, port, settings, sql);
}

static void expect_cluster(int port, const char *host, const char *settings, const char *name) {
    cr_assert_str_eq(run_ok("%s", psql(port, host, settings, "show cluster_name")),
                     format("%s\n", name));
}

static void expect_failure(int port, const char *host, const char *settings, const char *words) {
    const struct outcome outcome = run("%s", psql(port, host, settings, "show cluster_name"));
    cr_assert(outcome.status != 0 && strstr(outcome.errors, words), "%s%s", outcome.output,
              outcome.errors);
}

static void expect_ctrl_c_to_work(const struct culvertd *daemon, int port, const char *host,
                                  const struct program *cluster) {
    struct process *client = process_start("%s", psql(port, host, "", "select pg_sleep(600)"));
    eventually(
        *postgres_query(cluster, "select 1 from pg_stat_activity where wait_event = 'PgSleep'"));
    upgrade(daemon);
    process_signal(client, SIGINT);
    cr_assert(strstr(process_wait(client).errors, "canceling statement due to user request"));
}

SystemTest(routing_clients, psql_reaches_the_cluster_that_it_names_and_no_other) {
    const struct test_certificate *ours = certificate_issue("db", .names = "DNS:*.db.example.com");
    const char *template = create_template();
    const struct program orders = start_cluster("orders", template, ours);
    const struct program reports = start_cluster("reports", template, certificate_issue("other"));

    const struct culvertd *example = start_example(
        "postgres-clusters", format("s|10.0.0.5:5432|%s|; s|10.0.0.6:5432|%s|; s|check: .*|check: "
                                    "{protocol: postgres, timeout: 60s}|",
                                    orders.address, reports.address));
    int port = port_of(example, "postgres");
    expect_cluster(port, "orders.db.example.com", "", "orders");
    expect_cluster(port, "reports.db.example.com", "channel_binding=require", "reports");
    expect_failure(port, "odrers.db.example.com", "", "use a host name that has a route");
    expect_ctrl_c_to_work(example, port, "reports.db.example.com", &reports);

    const struct culvertd *daemon =
        culvertd_start("defaults: {protocol: postgres, " PATIENT "}\n"
                       "pools: {orders: '%s', reports: '%s'}\n"
                       "listeners:\n"
                       "  lenient: {listen: 0, routes: {a: reports, down: '%s'}, to: orders}\n"
                       "  client: {listen: 0, to: {servers: '%s', tls: {verify: false}}}\n"
                       "  ended:\n    listen: 0\n    tls: {certificate: '%s'}\n"
                       "    routes: {plain: reports, through: {to: reports, passthrough: true},\n"
                       "      same: {servers: '%s', tls: {verify: false}},\n"
                       "      other: {servers: '%s', tls: {verify: false}}}",
                       orders.address, reports.address, reserve_address(), orders.address,
                       ours->path, orders.address, reports.address);
    port = port_of(daemon, "lenient");
    expect_cluster(port, "a", "sslmode=disable", "orders");
    expect_failure(port, "down", "", "would reach another");
    expect_failure(port, "a", "password=wrong", "would reach another");

    port = port_of(daemon, "ended");
    expect_cluster(port, "plain", "", "reports");
    expect_cluster(port, "through", "channel_binding=require", "reports");
    expect_cluster(port, "same", "channel_binding=require", "orders");
    expect_failure(port, "other", "", "channel binding check failed");
    expect_cluster(port, "other", "channel_binding=disable", "reports");
    expect_failure(port, "plain", "sslmode=disable", "requires TLS");
    expect_ctrl_c_to_work(daemon, port, "plain", &reports);

    port = port_of(daemon, "client");
    expect_cluster(port, "a", "user=postgres", "orders");
    expect_failure(port, "a", "", "over a non-SSL connection"); /* as the manual warns */
    postgres_stop(&orders);
    postgres_stop(&reports);
}

/* What a server's greeting and the handshake show of where a client went. */
static const char *s_client(int port, const char *name, const char *flags) {
    struct process *client = process_start("openssl s_client -ign_eof -nameopt RFC2253 -connect "
                                           "127.0.0.1:%d -servername %s %s </dev/null",
                                           port, name, flags);
    eventually(strstr(file_read(client->output_path), "Verify return code"));
    const char *output = file_read(client->output_path);
    process_kill(client);
    return output;
}

SystemTest(routing_clients, one_port_ends_some_names_and_protocols_and_passes_others_through) {
    const struct program through = tls_server_start(certificate_issue("theirs")->path);
    const struct server mqtt = server_listen(LOOPBACK), web = server_listen(LOOPBACK);
    const struct culvertd *daemon = culvertd_start(
        "pools: {through: '%s'}\n"
        "listeners: {front: {listen: 0, tls: {certificate: '%s'}, " PATIENT ", routes: {"
        "git.test: {to: through, passthrough: true}, '*': [{to: through, alpn: acme-tls/1, "
        "passthrough: true}, {to: '%s', alpn: mqtt}, {to: '%s'}]}}}",
        through.address, certificate_issue("ours")->path, mqtt.address, web.address);
    const int port = port_of(daemon, "front");
    cr_assert(strstr(s_client(port, "git.test", ""), "=theirs"));
    cr_assert(strstr(s_client(port, "a.test", "-alpn acme-tls/1"), "=theirs"));
    cr_assert(strstr(s_client(port, "a.test", "-alpn h2,mqtt"), "ALPN protocol: mqtt"));
    server_accept(&mqtt);
    cr_assert(strstr(s_client(port, "a.test", "-alpn h2"), "=ours"));
    server_accept(&web);
}

SystemTest(routing_clients, curl_is_routed_by_its_host_with_and_without_tls) {
    file_write(scratch_path("page"), "found");
    const struct culvertd *daemon = culvertd_start(
        "defaults: {protocol: http, routes: {a.test: '%s'}, " PATIENT "}\n"
        "listeners: {plain: {listen: 0}, ended: {listen: 0, tls: {certificate: '%s'}}}",
        nginx_files_start().address, certificate_issue("ours")->path);
    for (const char *const *url = STRINGS(format("http://%s", culvertd_address(daemon, "plain")),
                                          format("https://%s", culvertd_address(daemon, "ended")));
         *url; url++) {
        cr_assert_str_eq(run_ok("curl -sSk --noproxy '*' -H 'Host: a.test' %s/page", *url),
                         "found");
        cr_assert_neq(run("curl -sSk --noproxy '*' -H 'Host: b.test' %s/page", *url).status, 0);
    }
    expect_stat(daemon, "totals.closed.no_route", 2);
}

SystemTest(routing_clients, the_mqtt_example_carries_a_message) {
    const struct test_certificate *ca = authority_make("ca");
    certificate_issue("mqtt.example.com", .issuer = ca, .names = "IP:127.0.0.1");
    const struct culvertd *daemon =
        start_example("mqtt", format("s|127.0.0.1:1883|%s|", mosquitto_start().address));
    const char *flags =
        format("--cafile %s -h 127.0.0.1 -p %d -t door", ca->path, port_of(daemon, "mqtt"));
    run_ok("mosquitto_pub %s -q 1 -r -m open", flags);
    cr_assert_str_eq(run_ok("mosquitto_sub %s -C 1", flags), "open\n");
}

static const char *start_stunnel(const char *service) {
    const char *address = reserve_address();
    process_start("stunnel4 %s",
                  file_write(scratch_path(format("stunnel-%d.conf", address_port(address))),
                             "foreground = yes\nsyslog = no\npid =\n[redis]\naccept = %s\n"
                             "CAfile = %s\nverifyChain = yes\n%s\n",
                             address, scratch_path("tunnel-ca.pem"), service));
    wait_until_listening(address);
    return address;
}

SystemTest(routing_clients, each_half_of_the_tunnel_works_with_the_other_and_with_stunnel) {
    const struct test_certificate *ca = authority_make("tunnel-ca");
    const struct test_certificate *server =
        certificate_issue("redis.example.com", .issuer = ca, .names = "DNS:redis.example.com");
    const struct test_certificate *client = certificate_issue("app.example.com", .issuer = ca);
    const char *redis = redis_start("").address;
    const char *our_server = culvertd_address(
        start_example("stunnel-server", format("s|127.0.0.1:6379|%s|", redis)), "redis-tunnel");
    const char *their_server =
        start_stunnel(format("cert = %s\nconnect = %s", server->path, redis));
    const int ports[] = {
        port_of(start_example("stunnel-client", format("s|redis.example.com:6380|%s|", our_server)),
                "redis"),
        port_of(
            start_example("stunnel-client", format("s|redis.example.com:6380|%s|", their_server)),
            "redis"),
        address_port(start_stunnel(
            format("client = yes\ncheckHost = redis.example.com\ncert = %s\nconnect = %s",
                   client->path, our_server))),
    };
    for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
        cr_assert_str_eq(run_ok("redis-cli -p %d ping", ports[i]), "PONG\n");
}
