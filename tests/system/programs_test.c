/* Real clients and servers, from Debian, through the proxy. */
#include <fcntl.h>

#include "support/harness.h"
#include "support/programs.h"

static int front_port(const struct culvertd *daemon) {
    return address_port(culvertd_address(daemon, "front"));
}

SystemTest(programs, redis_benchmark_loses_no_command) {
    const char *address = reserve_address();
    process_start("redis-server --bind 127.0.0.1 --port %d --save '' --dir %s",
                  address_port(address), scratch_folder());
    wait_until_listening(address);
    const int port = front_port(culvertd_start_proxy(address, ""));

    run_ok("redis-benchmark -p %d -q -c 20 -n 4000 incr plain", port);
    run_ok("redis-benchmark -p %d -q -c 20 -n 16000 -P 16 incr pipelined", port);
    run_ok("redis-benchmark -p %d -q -c 4 -n 200 -d 100000 -t set,get", port);
    cr_assert_str_eq(run_ok("redis-cli -p %d mget plain pipelined", port), "4000\n16000\n");
    cr_assert_str_eq(run_ok("redis-cli -p %d strlen key:__rand_int__", port), "100000\n");
}

/* Mostly holes, to spare the disk. Each MiB starts with its own bytes, so any shift shows. */
static void write_gibibyte(const char *path) {
    cleanup_close int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    char island[32 * KIB];
    for (uint64_t offset = 0; offset < 1024 * MIB; offset += MIB) {
        payload_peek(&(struct payload){.seed = 1, .offset = offset}, island, sizeof island);
        if (pwrite(fd, island, sizeof island, offset) != sizeof island)
            cr_assert_fail("cannot write %s: %s", path, strerror(errno));
    }
    cr_assert_eq(ftruncate(fd, 1024 * MIB), 0);
}

SystemTest(programs, curl_fetches_a_gibibyte_from_nginx) {
    write_gibibyte(scratch_path("large"));
    const struct culvertd *daemon = culvertd_start_proxy(nginx_files_start().address, "");
    cr_assert_str_eq(run_ok("curl -sS --noproxy '*' http://%s/large | openssl sha256",
                            culvertd_address(daemon, "front")),
                     run_ok("openssl sha256 < %s", scratch_path("large")));
    eventually(stat_number(daemon, "totals.bytes_out") > (long)(1024 * MIB));
}

static void run_iperf3(const char *flags, const char *counter) {
    const char *address = reserve_address();
    struct process *server =
        process_start("iperf3 -s -1 --forceflush -B 127.0.0.1 -p %d", address_port(address));
    eventually(strstr(file_read(server->output_path), "listening"));
    const struct culvertd *daemon = culvertd_start_proxy(address, "");

    const char *report =
        run_ok("iperf3 -c 127.0.0.1 -p %d -J -n 128M %s", front_port(daemon), flags);
    const long received = json_number_at(json_loads(report, 0, NULL), "end.sum_received.bytes");
    cr_assert_geq(received, (long)(32 * MIB)); /* it stops counting with bytes still under way */
    eventually(stat_number(daemon, "totals.%s", counter) >= received);
    cr_assert_eq(process_wait(server).status, 0);
}

SystemTest(programs, iperf3_uploads) {
    run_iperf3("", "bytes_in");
}

SystemTest(programs, iperf3_downloads) {
    run_iperf3("-R", "bytes_out");
}
