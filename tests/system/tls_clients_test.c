/* Real TLS clients, from Debian and on their default settings, through the proxy. */
#include <fcntl.h>
#include <sys/stat.h>

#include "support/certificates.h"
#include "support/databases.h"
#include "support/harness.h"
#include "support/upgrades.h"

#define UPGRADES (SANITIZED ? 20 : 100)

/* GnuTLS hangs up on a peer that answers more than this many in a second. */
#define GNUTLS_KEY_UPDATES 8

/* Every client verifies the daemon, by this authority and this address. */
static const char *authority, *certificate;

static void make_certificates(void) {
    const struct test_certificate *issuer = authority_make("authority");
    authority = issuer->path;
    certificate = certificate_issue("localhost", .issuer = issuer, .names = "IP:127.0.0.1")->path;
}

static int port_of(const struct culvertd *daemon, const char *listener) {
    return address_port(culvertd_address(daemon, listener));
}

SystemTest(tls_clients, curl_fetches_a_file_with_either_version) {
    make_certificates();
    const char *file = scratch_path("file");
    run_ok("head -c 20M /dev/urandom > %s", file);
    const struct culvertd *daemon = culvertd_start_proxy(
        nginx_files_start().address, format("tls: {certificate: %s}", certificate));
    for (const char *const *flags = STRINGS("--tlsv1.3", "--tls-max 1.2"); *flags; flags++)
        run_ok("curl -fsS --noproxy '*' --cacert %s %s https://127.0.0.1:%d/file | cmp - %s",
               authority, *flags, port_of(daemon, "front"), file);
}

/* A program that keeps one connection, and prints what comes over it. */
struct client {
    struct process *process;
    int input;
};

static printf_like(2, 3) struct client client_start(const char *name, const char *command, ...) {
    const char *fifo = scratch_path(name);
    cr_assert_eq(mkfifo(fifo, 0600), 0);
    const int input = open(fifo, O_RDWR | O_CLOEXEC);
    return (struct client){process_start("%s < %s", format_arguments(command), fifo), input};
}

static size_t times_printed(const struct client *client, const char *text) {
    cleanup_free char *output = file_read(client->process->output_path);
    size_t count = 0;
    for (const char *at = output; (at = strstr(at, text)); at++)
        count++;
    return count;
}

static void expect_printed(const struct client *client, const char *text, size_t times) {
    eventually_or(times_printed(client, text) >= times, "`%s` never said \"%s\" %zu times:\n%s",
                  client->process->command, text, times, file_read(client->process->errors_path));
}

/* s_client takes all that one read brings for one command, so each line waits for its answer. */
static void converse(const struct client *client, const char *line, const char *answer) {
    const size_t before = times_printed(client, answer);
    cr_assert_gt(dprintf(client->input, "%s\n", line), 0);
    expect_printed(client, answer, before + 1);
}

static struct client s_client_start(const char *name, int port, const char *flags) {
    return client_start(name,
                        "openssl s_client -connect 127.0.0.1:%d -CAfile %s "
                        "-verify_return_error -verify_ip 127.0.0.1 %s",
                        port, authority, flags);
}

/* Some of these clients would quietly connect again, which only this count shows. */
static void expect_no_reconnection(const struct culvertd *daemon, long connections) {
    cr_assert_eq(stat_number(daemon, "upgrades"), UPGRADES);
    cr_assert_eq(stat_number(daemon, "totals.accepted"), connections);
    cr_assert_eq(stat_number(daemon, "totals.active"), connections);
}

SystemTest(tls_clients, openssl_and_gnutls_update_keys_across_a_hundred_upgrades) {
    harness_allow_seconds(600);
    make_certificates();
    const struct culvertd *daemon = culvertd_start(
        "listeners: {front: {listen: 0, mode: echo, tls: {certificate: %s}}}", certificate);
    const int port = port_of(daemon, "front");
    const struct client openssl = s_client_start("openssl", port, "-msg");
    const struct client openssl12 = s_client_start("openssl12", port, "-tls1_2");
    const struct client gnutls = client_start(
        "gnutls", "stdbuf -oL gnutls-cli --inline-commands --x509cafile %s -p %d 127.0.0.1",
        authority, port);
    const struct client *const clients[] = {&openssl, &openssl12, &gnutls};

    for (int round = 0; round <= UPGRADES; round++) {
        for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
            converse(clients[i], "an echo", "an echo");
        if (round == UPGRADES)
            break;
        converse(&openssl, "K", ">>> TLS 1.3, Handshake [length 0005], KeyUpdate");
        if (round % howmany(UPGRADES, GNUTLS_KEY_UPDATES) == 0)
            converse(&gnutls, "^rekey^", "Rekey was completed");
        json_decref(upgrade(daemon));
    }
    cr_assert_eq(times_printed(&openssl, "<<< TLS 1.3, Handshake [length 0005], KeyUpdate"),
                 UPGRADES);
    expect_no_reconnection(daemon, ARRAY_SIZE(clients));

    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        close(clients[i]->input);
        cr_assert_eq(process_wait(clients[i]->process).status, 0);
    }
}

/* Redis speaks TLS itself, so its sessions are carried on both sides. */
SystemTest(tls_clients, psql_redis_and_mqtt_last_through_a_hundred_upgrades) {
    harness_allow_seconds(600);
    make_certificates();
    const int redis_port = reserve_port();
    redis_start(format("--tls-port %d --tls-cert-file %s --tls-key-file %s --tls-auth-clients no",
                       redis_port, certificate, certificate));
    const struct program postgres = postgres_start(), mosquitto = mosquitto_start();
    const struct culvertd *daemon =
        culvertd_start("defaults: {tls: {certificate: %s}}\n"
                       "listeners:\n"
                       "  postgres: {listen: 0, protocol: postgres, to: '%s'}\n"
                       "  redis: {listen: 0, to: {servers: ['127.0.0.1:%d'], tls: {ca: %s}}}\n"
                       "  mqtt: {listen: 0, to: '%s'}",
                       certificate, postgres.address, redis_port, authority, mosquitto.address);

    const struct client psql =
        client_start("psql",
                     "psql -XtA 'host=127.0.0.1 port=%d user=postgres sslmode=verify-full "
                     "sslrootcert=%s'",
                     port_of(daemon, "postgres"), authority);
    const struct client redis = client_start("redis", "redis-cli --tls --cacert %s -p %d",
                                             authority, port_of(daemon, "redis"));
    const char *mqtt_flags =
        format("--cafile %s -h 127.0.0.1 -p %d -t news", authority, port_of(daemon, "mqtt"));
    const struct client subscriber = client_start("sub", "mosquitto_sub %s", mqtt_flags);
    /* The broker keeps the last message, in case the subscription comes after it. */
    const struct client publisher = client_start("pub", "mosquitto_pub %s -r -l", mqtt_flags);
    const struct client mqtt = {subscriber.process, publisher.input};

    for (int round = 0; round <= UPGRADES; round++) {
        if (round > 0)
            json_decref(upgrade(daemon));
        converse(&psql, "select upper('a row');", "A ROW");
        converse(&redis, "ping", "PONG");
        converse(&mqtt, "a message", "a message");
    }
    expect_no_reconnection(daemon, 4);

    process_kill(subscriber.process);
    process_kill(publisher.process);
    close(psql.input);
    close(redis.input);
    cr_assert_eq(process_wait(psql.process).status, 0);
    cr_assert_eq(process_wait(redis.process).status, 0);
    postgres_stop(&postgres);
}
