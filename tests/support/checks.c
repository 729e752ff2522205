#include "support/checks.h"

#include "support/harness.h"

#define CHECKER_FILE                                                                               \
    "listeners: {front: {listen: 0, to: main}}\n"                                                  \
    "pools: {main: {servers: ['%s'], check: {%s, %s}, %s}}"

struct culvertd *checker_start(const char *server, const char *pool_keys, const char *keys) {
    return culvertd_start(CHECKER_FILE, server, "interval: 1ms, rise: 1, fall: 1", keys, pool_keys);
}

const char *checker_result(const struct culvertd *daemon) {
    cleanup_json json_t *stats = control_ok(daemon, "stats");
    return format("%s: %s", json_text_at(stats, "servers.0.state"),
                  json_string_value(json_at(stats, "servers.0.last_check")) ?: "");
}

void expect_check_result(const struct culvertd *daemon, const char *part) {
    const char *result;
    eventually_or(strstr(result = checker_result(daemon), part), "no \"%s\" in: %s", part, result);
}

const char *check_once(const char *server, const char *pool_keys, const char *keys) {
    const char *host = format("%.*s", (int)strcspn(server, ":"), server);
    const bool has_dot = strstr(host, ".test.");
    const struct culvertd_options options = {
        .hosts = strstr(host, ".test")
                     ? format("127.0.0.1 %s %.*s", host, (int)strlen(host) - has_dot, host)
                     : NULL};
    struct culvertd *daemon = culvertd_start_with(&options, CHECKER_FILE, server,
                                                  "interval: 24h, timeout: 60s", keys, pool_keys);
    const char *result;
    eventually(strncmp(result = checker_result(daemon), "checking", strlen("checking")) != 0);
    expect_no_more_descriptors(daemon);
    culvertd_stop(daemon);
    return result;
}

long tcp_counter(const char *name) {
    return atol(run_ok("nstat -asz Tcp%s | awk '/^Tcp/ {print $2}'", name));
}

void wait_for_checks(long count) {
    const long before = tcp_counter("ActiveOpens");
    eventually(tcp_counter("ActiveOpens") >= before + count);
}
