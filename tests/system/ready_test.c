/* /ready, /ready/POOL and `culvertctl ready`. */
#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/programs.h"
#include "support/scene.h"

static const char *address; /* of this test's HTTP server */

static const char *metrics_key(void) {
    address = reserve_address();
    return format("metrics: '%s'\nshutdown: {delay: 1h}\n", address);
}

/* Ends the request that `fd` has begun, if it has. */
static int status_on(int fd, const char *request) {
    send_text(fd, format("%s HTTP/1.0\r\n\r\n", request));
    const char *reply = receive_to_eof(fd);
    close(fd);
    int status;
    cr_assert_eq(sscanf(reply, "HTTP/1.%*d %d", &status), 1, "%s", reply);
    return status;
}

static int status_of(const char *request) {
    return status_on(client_connect(address), request);
}

/* Waits for the HTTP status, which the command must then agree with. */
static void expect_readiness(const struct culvertd *daemon, const char *pool, int status) {
    eventually(status_of(format("GET /ready%s%s", *pool ? "/" : "", pool)) == status);
    cr_assert_eq(culvertctl(daemon, "ready %s", pool).status, status != 200);
    cr_assert_eq(culvertctl(daemon, "--json ready %s", pool).status, status != 200);
}

SystemTest(ready, follows_the_pool_and_the_stop) {
    const struct scene scene = scene_start(metrics_key());
    expect_readiness(scene.daemon, "", 200);
    expect_readiness(scene.daemon, "nowhere", 404);
    expect_contains(control_error(scene.daemon, "ready nowhere"), "no pool \"nowhere\"");
    control_ok(scene.daemon, "drain %s", scene.a);
    expect_readiness(scene.daemon, "pair", 200);
    cr_assert_str_eq(culvertctl_ok(scene.daemon, "ready pair"), "ready\n");

    control_ok(scene.daemon, "drain %s", scene.b);
    expect_readiness(scene.daemon, "pair", 503);
    expect_readiness(scene.daemon, "", 200);
    cr_assert_str_eq(culvertctl(scene.daemon, "ready pair").output,
                     "not ready: no server of the pool is up\n");
    control_ok(scene.daemon, "enable %s", scene.b);
    expect_readiness(scene.daemon, "pair", 200);

    culvertd_signal(scene.daemon, SIGTERM);
    expect_readiness(scene.daemon, "", 503);
    expect_readiness(scene.daemon, "pair", 503);
    cr_assert_str_eq(json_text_at(control_ok(scene.daemon, "ready"), "reason"), "stopping");
    culvertd_stop(scene.daemon);
}

SystemTest(ready, goes_by_health_checks_backups_and_failover) {
    const char *up = echo_server_start(LOOPBACK, "")->address, *down = reserve_address();
    const struct culvertd *daemon = culvertd_start(
        "metrics: '%1$s'\nlisteners:\n"
        "  dead: {listen: 0, to: {servers: ['%3$s'], check: true}}\n"
        "  empty: {listen: 0, to: {servers: []}}\n"
        "  spare: {listen: 0, to: {servers: ['%3$s', {address: '%2$s', backup: true}], check: "
        "true}}\n"
        "  one: {listen: 0, to: {servers: ['%3$s', '%2$s'], check: true, balance: failover}}\n",
        address = reserve_address(), up, down);
    expect_readiness(daemon, "spare", 200);
    expect_readiness(daemon, "one", 200);
    expect_readiness(daemon, "dead", 503);
    expect_readiness(daemon, "empty", 503);
    control_ok(daemon, "drain one/%s", up);
    expect_readiness(daemon, "one", 503);
}

SystemTest(ready, answers_every_method_of_a_health_check) {
    const struct scene scene = scene_start(metrics_key());
    const char *const *const requests =
        STRINGS("HEAD /ready", "OPTIONS /ready", "OPTIONS /ready/pair", "OPTIONS /");
    for (const char *const *request = requests; *request; request++)
        cr_assert_eq(status_of(*request), 200, "%s", *request);
    cr_assert_eq(status_of("POST /ready"), 405);
    culvertd_signal(scene.daemon, SIGTERM);
    for (const char *const *request = requests; *request; request++)
        eventually(status_of(*request) == 503);
    culvertd_stop(scene.daemon);
}

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define BYTES(text) text, sizeof(text) - 1

SystemTest(ready, skips_a_proxy_header_whole_or_in_pieces) {
    static const struct {
        const char *bytes;
        size_t length;
    } headers[] = {
        {BYTES("PROXY TCP4 127.0.0.2 127.0.0.1 1 2\r\n")},
        {BYTES("PROXY UNKNOWN\r\n")},
        {BYTES(V2 "\x20\0\0\0")},                                           /* LOCAL */
        {BYTES(V2 "\x21\x11\0\x11\x7f\0\0\2\x7f\0\0\1\0\1\0\2\4\0\2\0\0")}, /* with a TLV */
    };
    const struct scene scene = scene_start(format("metrics: '%s'", address = reserve_address()));
    for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
        for (size_t first = 3; first <= headers[i].length; first += headers[i].length - 3) {
            const int fd = client_connect(address);
            send_bytes(fd, headers[i].bytes, first);
            cr_assert_eq(status_of("GET /ready"), 200); /* so the first piece has been seen */
            send_bytes(fd, headers[i].bytes + first, headers[i].length - first);
            cr_assert_eq(status_on(fd, "GET /ready/pair"), 200, "header %zu", i);
        }
    }

    const int endless = client_connect(address);
    char header[8 * KIB] = V2 "\x20\0\xff\xff";
    send_bytes(endless, header, sizeof header);
    const double sent = now_seconds();
    cr_assert_eq(try_receive(endless, header, 1), -ECONNRESET);
    cr_assert_lt(now_seconds() - sent, 9, "it was left to the timeout");
    expect_quiet(scene.daemon);
}

SystemTest(ready, haproxys_default_check_sees_it_come_and_go) {
    const struct scene scene = scene_start(metrics_key());
    const char *const *const options =
        STRINGS("", "send-proxy check-send-proxy", "send-proxy-v2 check-send-proxy");
    const char *servers = "";
    for (size_t i = 0; options[i]; i++)
        servers = format("%s server s%zu %s check inter 100ms fall 1 %s\n", servers, i, address,
                         options[i]);
    const struct program haproxy = haproxy_start(
        format("\n mode http\n stats uri /\n option httpchk\n timeout check 60s\n%s", servers));
    const char *ask = format("curl -q -sS --noproxy '*' 'http://%s/;csv'", haproxy.address);
    eventually(count_occurrences(run_ok("%s", ask), ",L7OK,200,") == 3);
    culvertd_signal(scene.daemon, SIGTERM);
    eventually(count_occurrences(run_ok("%s", ask), ",L7STS,503,") == 3);
    culvertd_stop(scene.daemon);
}
