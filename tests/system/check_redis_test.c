/* The redis and redis-primary checks against the real server. */
#include "support/checks.h"
#include "support/databases.h"
#include "support/harness.h"

static void command(const struct program *redis, const char *words) {
    run_ok("redis-cli -e -p %d %s", redis->port, words);
}

static void expect_both(const char *server, const char *keys, const char *result) {
    expect_contains(check_once(server, "", format("protocol: redis, %s", keys)), result);
    expect_contains(check_once(server, "", format("protocol: redis-primary, %s", keys)), result);
}

SystemTest(check_redis, a_replica_fails_only_redis_primary_and_does_so_at_once) {
    const struct program redis = redis_start("--loglevel verbose");
    expect_both(redis.address, "", "up: ");
    cr_assert_null(strstr(file_read(redis.process->output_path), "reset"));
    command(&redis, format("replicaof 127.0.0.1 %d", reserve_port()));
    cr_assert_str_eq(check_once(redis.address, "", "protocol: redis"), "up: it answers PING");
    cr_assert_str_eq(check_once(redis.address, "", "protocol: redis-primary"),
                     "down: it is a replica");
    command(&redis, "config set replica-serve-stale-data no");
    expect_both(redis.address, "", "down: the server says: MASTERDOWN");
}

SystemTest(check_redis, a_primary_that_is_loading_is_down) {
    struct program redis = redis_start("--enable-debug-command yes --rdbcompression no");
    command(&redis, "debug populate 2000 key 2000");
    command(&redis, "save");
    process_kill(redis.process);
    redis = redis_start_on(redis.port, "--key-load-delay 50000 "
                                       "--loading-process-events-interval-bytes 1024");
    expect_both(redis.address, "", "down: the server says: LOADING");
}

SystemTest(check_redis, it_logs_in_and_names_what_is_wrong_with_a_login) {
    const struct program redis = redis_start("--requirepass 'hunter2 \"x' "
                                             "--user probe on '>swordfish' +ping +info");
    expect_both(redis.address, "password: 'hunter2 \"x'", "up: ");
    expect_both(redis.address, "user: probe, password: swordfish", "up: ");
    expect_both(redis.address, "password: hunter3", "down: the user or password is wrong");
    expect_both(redis.address, "", "down: the server wants a password");
}

SystemTest(check_redis, a_password_that_the_server_repeats_is_not_shown) {
    const struct program redis = redis_start("--rename-command AUTH ''");
    const char *result = check_once(redis.address, "", "protocol: redis, password: hunter2");
    expect_contains(result, "down: the server says: ERR unknown command");
    cr_assert_null(strstr(result, "hunter"), "%s", result);
}

SystemTest(check_redis, it_works_over_tls) {
    const char *own = certificate_make("redis", "IP:127.0.0.1");
    const char *address = reserve_address();
    const struct program redis =
        redis_start(format("--tls-port %d --tls-cert-file %s --tls-key-file %s "
                           "--tls-auth-clients no",
                           address_port(address), own, own));
    const char *log = redis.process->output_path;
    eventually(strstr(file_read(log), "Ready to accept"));
    const char *before = file_read(log);
    expect_both(address, format("tls: true, ca: %s", own), "up: ");
    cr_assert_str_eq(file_read(log), before);
}
