#include "support/databases.h"

#include <signal.h>

#include "support/scratch.h"
#include "support/sockets.h"
#include "support/wait.h"

#define MARIADB_SIZES                                                                              \
    "--innodb-buffer-pool-size=16M --innodb-log-file-size=4M --innodb-use-native-aio=0 "           \
    "--debug-no-sync"

static void wait_for_log(struct process *server, const char *text) {
    eventually_or(strstr(file_read(server->errors_path), text), "`%s` did not start:\n%s",
                  server->command, file_read(server->errors_path));
}

struct process *postgres_program_start(const char *command, ...) {
    return process_start_with(&(struct process_options){.unprivileged = true},
                              "env -C / $(ls -d /usr/lib/postgresql/*/bin | tail -n 1)/%s",
                              format_arguments(command));
}

void postgres_run(const char *command, ...) {
    struct process *process = postgres_program_start("%s", format_arguments(command));
    while (process_running(process)) /* real work, which only the test's time limit bounds */
        pause_seconds(0.05);
    cr_assert_eq(process->status, 0, "%s", file_read(process->errors_path));
}

const char *postgres_create(const char *name) {
    const char *data = scratch_path(name);
    postgres_run("initdb -D %s -U postgres -A trust --no-sync --no-locale", data);
    return data;
}

struct program postgres_launch(const char *data, int port, const char *flags) {
    return (struct program){
        .process = postgres_program_start(
            "postgres -D %s -h 127.0.0.1,127.0.0.2 -p %d -k '' -F -B 16MB %s", data, port, flags),
        .address = format("127.0.0.1:%d", port),
        .port = port,
    };
}

struct program postgres_start_in(const char *data, int port, const char *flags) {
    const struct program postgres = postgres_launch(data, port, flags);
    wait_for_log(postgres.process, "ready to accept");
    return postgres;
}

struct program postgres_start(void) {
    return postgres_start_in(postgres_create("data"), reserve_port(), "");
}

struct program postgres_start_with_tls(const char *certificate_and_key) {
    const char *data = postgres_create("data");
    run_ok("install -m 600 -o \"$(stat -c %%u %s)\" %s %s/server.pem", data, certificate_and_key,
           data);
    return postgres_start_in(data, reserve_port(),
                             "-c ssl=on -c ssl_cert_file=server.pem -c ssl_key_file=server.pem");
}

void postgres_stop(const struct program *postgres) {
    process_signal(postgres->process, SIGQUIT);
    process_wait(postgres->process);
}

const char *postgres_query(const struct program *postgres, const char *sql) {
    return run_ok("psql -XtA -v ON_ERROR_STOP=1 -h 127.0.0.1 -p %d -U postgres -f %s",
                  postgres->port, file_write(scratch_path("query.sql"), "%s", sql));
}

struct program mariadb_start(const char *host, const char *hosts, const char *flags) {
    const int port = reserve_port();
    const char *data = scratch_path(format("mariadb-%d", port));
    const char *common = format("--no-defaults --datadir=%s --user=$(id -un) " MARIADB_SIZES, data);
    run_ok("TMPDIR=%s mariadb-install-db %s --skip-test-db", scratch_folder(), common);
    const char *hosts_path = file_write(format("%s.hosts", data), "%s\n", hosts);
    const struct process_options options = {
        .environment =
            STRINGS("LD_PRELOAD=libnss_wrapper.so", format("NSS_WRAPPER_HOSTS=%s", hosts_path))};
    struct process *process = process_start_with(
        &options, "mariadbd %s --tmpdir=%s --socket=%s.sock --bind-address=%s --port=%d %s", common,
        scratch_folder(), data, host, port, flags);
    wait_for_log(process, "ready for connections");
    return (struct program){process, format("%s:%d", host, port), port};
}

const char *mariadb_query(const struct program *mariadb, const char *sql) {
    return run_ok("mariadb --no-defaults -BN -u $(id -un) -S %s/mariadb-%d.sock < %s",
                  scratch_folder(), mariadb->port,
                  file_write(scratch_path("query.sql"), "%s", sql));
}

struct program redis_start_on(int port, const char *flags) {
    const struct program redis = {
        .process = process_start("redis-server --bind 127.0.0.1 --port %d --save '' "
                                 "--dir %s --dbfilename %d.rdb %s",
                                 port, scratch_folder(), port, flags),
        .address = format("127.0.0.1:%d", port),
        .port = port,
    };
    wait_until_listening(redis.address);
    return redis;
}

struct program redis_start(const char *flags) {
    return redis_start_on(reserve_port(), flags);
}
