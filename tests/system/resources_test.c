/* Running short of descriptors, pipes or io_uring slows the daemon down at worst. */
#include <fcntl.h>
#include <sys/stat.h>

#include "support/dns.h"
#include "support/harness.h"
#include "support/upgrades.h"

#define SPARE_DESCRIPTORS 8

/* A user of its own, so that spending its pipes hurts no other test. */
#define PIPE_USER 61234

struct starved {
    struct culvertd *daemon;
    struct server server;
    const char *front, *echo;
    struct link old;
    size_t limit;
};

/* Lowers the limit behind the daemon's back, as its own sums would keep it clear of one. */
static struct starved start_short_of_descriptors(void) {
    struct starved starved = {.server = server_listen(LOOPBACK)};
    starved.daemon = culvertd_start("listeners:\n"
                                    "  front: {listen: 0, to: '%s', timeouts: {connect: 500ms}}\n"
                                    "  echo: {listen: 0, mode: echo}\n",
                                    starved.server.address);
    starved.front = culvertd_address(starved.daemon, "front");
    starved.echo = culvertd_address(starved.daemon, "echo");
    starved.old = link_open(starved.front, &starved.server);
    starved.limit = process_descriptors(starved.daemon->process) + SPARE_DESCRIPTORS;
    run_ok("prlimit --pid %d --nofile=%zu:", starved.daemon->process->pid, starved.limit);
    return starved;
}

static void expect_calm_and_serving(const struct starved *starved) {
    const double cpu = process_cpu_seconds(starved->daemon->process);
    pause_seconds(1);
    cr_assert_lt(process_cpu_seconds(starved->daemon->process) - cpu, 0.1);
    cr_assert_leq(culvertd_log_count(starved->daemon, "\n"), 10);
    expect_relayed(starved->old);
    for (int i = 0; i < 3; i++)
        cr_assert_geq(stat_number(starved->daemon, "totals.active"), 1);
}

SystemTest(resources, clients_wait_while_accept_has_no_descriptor) {
    const struct starved starved = start_short_of_descriptors();
    int clients[3 * SPARE_DESCRIPTORS];
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        clients[i] = client_connect(starved.echo);
    culvertd_expect_log(starved.daemon, strerror(EMFILE));
    expect_calm_and_serving(&starved);

    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        expect_echo(clients[i], "served in the end");
        close(clients[i]);
    }
}

SystemTest(resources, no_descriptor_for_the_server_costs_only_that_client) {
    const struct starved starved = start_short_of_descriptors();
    int filler = -1;
    while (process_descriptors(starved.daemon->process) < starved.limit - 1)
        expect_echo(filler = client_connect(starved.echo), "taking a descriptor");

    for (int i = 0; i < 3; i++)
        expect_turned_away(starved.front);
    expect_stat(starved.daemon, "totals.closed.no_resources", 3);
    expect_calm_and_serving(&starved);
    expect_server_state(starved.daemon, starved.server.address, "up");

    close(filler);
    expect_stat(starved.daemon, "listeners.echo.closed.finished", 1);
    expect_relayed(link_open(starved.front, &starved.server));
}

SystemTest(resources, max_connections_follows_a_small_descriptor_limit) {
    const struct proxied proxy = proxied_start_with(
        &(struct culvertd_options){.process.max_descriptors = 200}, "threads: {workers: 2}", "");
    const long most = stat_number(proxy.daemon, "max_connections");
    cr_assert(most >= 10 && most < 100, "max_connections is %ld", most);
    for (long i = 0; i < most + 20; i++)
        client_connect(proxy.address);
    for (long i = 0; i < most; i++)
        server_accept(&proxy.server);
    expect_quiet(proxy.daemon);
    cr_assert_eq(stat_number(proxy.daemon, "totals.accepted"), most);
    cr_assert_eq(culvertd_log_count(proxy.daemon, strerror(EMFILE)), 0);
}

#define SILENT_ADDRESSES 300

static const char *hosts_with_addresses(int count) {
    const char *hosts = "";
    for (int i = 0; i < count; i++)
        hosts = format("%s127.1.%d.%d many.test\n", hosts, i / 250, 1 + i % 250);
    return hosts;
}

/* No address of the name answers a SYN, so each check keeps its socket. */
static struct proxied start_with_silent_name(int addresses) {
    dns_start_silent(1); /* for its hosts file: nss_wrapper's holds only 100 addresses */
    dns_set_hosts(hosts_with_addresses(addresses));
    netns_drop("meta l4proto tcp ip daddr 127.1.0.0/16");
    const struct culvertd_options options = {.process.max_descriptors = 800};
    return proxied_start_with(&options,
                              "threads: {workers: 1}\n"
                              "pools: {many: {servers: ['many.test:1'], resolve_interval: 200ms, "
                              "check: {timeout: 60s}}}",
                              "");
}

static void wait_for_silent_checks(const struct culvertd *daemon) {
    eventually(json_at(control_ok(daemon, "servers"), format("servers.%d", SILENT_ADDRESSES)));
    pause_seconds(1); /* first checks are spread over half a second */
}

static void fill_to_the_cap(const struct proxied *proxy) {
    const struct culvertd *daemon = proxy->daemon;
    for (long left = stat_number(daemon, "max_connections"); left > 0; left--)
        client_connect(proxy->address);
    eventually(stat_number(daemon, "totals.active") >= stat_number(daemon, "max_connections") ||
               culvertd_log_count(daemon, strerror(EMFILE)) > 0);
}

static void expect_reserve_to_hold(const struct proxied *proxy) {
    control_ok(proxy->daemon, "reload");
    upgrade(proxy->daemon);
    cr_assert_eq(culvertd_log_count(proxy->daemon, strerror(EMFILE)), 0);
    cr_assert_eq(stat_number(proxy->daemon, "totals.closed.no_resources"), 0);
    sockets_reset_all();
    culvertd_stop(proxy->daemon); /* with checks under way, it would not come to rest */
}

SystemTest(resources, the_reserve_holds_with_many_silent_addresses_behind_a_checked_name) {
    const struct proxied proxy = start_with_silent_name(SILENT_ADDRESSES);
    wait_for_silent_checks(proxy.daemon);
    fill_to_the_cap(&proxy);
    expect_reserve_to_hold(&proxy);
}

SystemTest(resources, the_reserve_holds_when_a_checked_name_grows_at_the_connection_cap) {
    const struct proxied proxy = start_with_silent_name(1);
    fill_to_the_cap(&proxy);
    dns_set_hosts(hosts_with_addresses(SILENT_ADDRESSES));
    wait_for_silent_checks(proxy.daemon);
    expect_reserve_to_hold(&proxy);
}

static void raise_descriptor_limit(void) {
    struct rlimit limit = {MIB, MIB};
    if (setrlimit(RLIMIT_NOFILE, &limit) == 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static long memory_kib_with(struct process_options limits) {
    const struct proxied proxy = proxied_start_with(&(struct culvertd_options){.process = limits},
                                                    "threads: {workers: 1}", "");
    expect_relayed(proxied_link(&proxy));
    return process_status_value(proxy.daemon->process, "RssAnon");
}

SystemTest(resources, a_huge_descriptor_limit_costs_no_memory) {
    const long small = memory_kib_with((struct process_options){.max_descriptors = 256});
    const long huge =
        memory_kib_with((struct process_options){.before_exec = raise_descriptor_limit});
    cr_assert_leq(huge, small + small / 4 + 256, "%ld KiB against %ld KiB", huge, small);
}

static long pipe_budget_bytes(void) {
    return atol(file_read("/proc/sys/fs/pipe-user-pages-soft")) * getpagesize();
}

/* Pipes are charged to the real user, and the effective one, root, may overdraw. */
static void spend_pipe_budget(void) {
    int ends[2];
    if (setresuid(PIPE_USER, 0, 0) < 0)
        _exit(1);
    for (long left = pipe_budget_bytes(); left > 0 && pipe(ends) == 0; left -= MIB) {
        fcntl(ends[0], F_SETPIPE_SZ, (int)MIB);
        close(ends[1]);
    }
}

SystemTest(resources, it_copies_when_the_pipe_budget_is_spent) {
    skip_unless_root("a user whose pipe budget no other test shares");
    if (pipe_budget_bytes() == 0)
        cr_skip_test("fs.pipe-user-pages-soft sets no budget");
    const struct process_options hoarder = {
        .unprivileged = true, .user = PIPE_USER, .before_exec = spend_pipe_budget};
    const struct process *holder = process_start_with(&hoarder, "sh -c 'echo full; sleep 200'");
    eventually(*file_read(holder->output_path));

    const struct proxied proxy = proxied_start_with(
        &(struct culvertd_options){.process = {.unprivileged = true, .user = PIPE_USER}}, "", "");
    for (int i = 0; i < 3; i++) {
        const struct link link = proxied_link(&proxy);
        payload_transfer(link.server, link.client, i, 8 * MIB);
    }
    cr_assert_eq(stat_number(proxy.daemon, "io.spliced_bytes"), 0);
    sockets_reset_all();
    expect_at_rest(proxy.daemon);
    culvertd_stop(proxy.daemon);
    cr_assert_eq(culvertd_log_count(proxy.daemon, "pipe budget"), 1);
}

#ifdef HAVE_LIBURING
SystemTest(resources, it_uses_plain_calls_when_io_uring_is_refused) {
    const struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.refused_calls = STRINGS("io_uring_setup")},
        "threads: {workers: 3}\nlisteners: {echo: {listen: 0, mode: echo}}");
    traffic_finish(traffic_start(culvertd_address(daemon, "echo"), 6, 2));
    cr_assert_not(stat_number(daemon, "io.io_uring"));
    cr_assert_eq(stat_number(daemon, "io.batched_calls"), 0);
    culvertd_expect_log(daemon, "ready");
    cr_assert_eq(culvertd_log_count(daemon, "plain"), 1);
}
#endif

SystemTest(resources, io_uring_on_fails_the_start_when_it_is_refused) {
    struct culvertd *daemon = culvertd_start_with(
        &(struct culvertd_options){.process.refused_calls = STRINGS("io_uring_setup"),
                                   .no_wait = true},
        "tuning: {io_uring: on}\nlisteners: {echo: {listen: 0, mode: echo}}");
    cr_assert_eq(culvertd_wait(daemon), 1);
    expect_contains(culvertd_log(daemon), "io_uring");
}

/* The hosts file becomes a FIFO that nobody writes, so the next look-up never returns. */
SystemTest(resources, a_hung_resolver_holds_up_neither_traffic_nor_the_exit) {
    const struct culvertd *daemon =
        culvertd_start_with(&(struct culvertd_options){.hosts = "127.0.0.1 other.test"},
                            "listeners:\n"
                            "  named:\n"
                            "    listen: 0\n"
                            "    to: {servers: ['db.test:%d'], resolve_interval: 100ms}\n"
                            "    timeouts: {connect: 500ms}\n"
                            "  echo: {listen: 0, mode: echo}\n",
                            reserve_port());
    run_ok("cd %s && mkfifo fifo && mv fifo %s", scratch_folder(), daemon->hosts_path);
    eventually(strstr(run("cat /proc/%d/task/*/wchan", daemon->process->pid).output, "partner"));

    struct traffic *traffic = traffic_start(culvertd_address(daemon, "echo"), 1, 1);
    expect_turned_away(culvertd_address(daemon, "named"));
    traffic_expect_progress(traffic);
}

SystemTest(resources, many_stalled_downloads_hold_few_pipes_and_arrive_whole) {
    const struct proxied proxy = proxied_start("threads: {workers: 1}", "");
    struct link links[16];
    size_t sent[ARRAY_SIZE(links)];
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        links[i] = proxied_link(&proxy);
        sent[i] = payload_send_until_blocked(links[i].server, &(struct payload){.seed = i + 1});
    }
    cr_assert_lt(stat_number(proxy.daemon, "buffers.pipes_held"), ARRAY_SIZE(links) / 2);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        payload_expect(links[i].client, &(struct payload){.seed = i + 1}, sent[i]);
}
