/* With 10,000 listeners, the metrics and `stats` are many megabytes. Neither may hold up the main
 * loop or pile up in memory, however many clients ask and however slowly they read. */
#include "support/harness.h"

#define LISTENERS 10000
#define FEWER_IF_SANITIZED (SANITIZED ? 1000 : LISTENERS)
#define SCRAPE "GET /metrics HTTP/1.1\r\nHost: culvert\r\n\r\n"
#define MEMORY_MAX_MIB 64

static const char *address; /* of the HTTP server */
static struct culvertd *proxy;
static long memory_at_start;

/* Each listener has a pool of its own, so there are as many servers. */
static void start(int listeners) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_max < (rlim_t)listeners + 1000)
        cr_skip_test("needs %d descriptors", listeners + 1000);
    char *yaml = allocate((size_t)listeners * 80), *end = yaml;
    const int port = reserve_port();
    const char *server = reserve_address();
    for (int i = 0; i < listeners; i++)
        end += sprintf(end, "  l%d: {listen: '127.1.%d.%d:%d', to: '%s'}\n", i, i / 250,
                       1 + i % 250, port, server);
    address = reserve_address();
    proxy = culvertd_start("metrics: '%s'\nthreads: {workers: 2}\nlisteners:\n%s", address, yaml);
    memory_at_start = process_status_value(proxy->process, "RssAnon");
}

/* The closing checks count the main loop's turns around a `stats`, which must be one piece. */
static void remove_listeners(void) {
    culvertd_reload(proxy, "threads: {workers: 2}\nlisteners: {echo: {listen: 0, mode: echo}}");
}

static void expect_memory_growth_below(long mib) {
    const long growth = (process_status_value(proxy->process, "RssAnon") - memory_at_start) / 1024;
    /* A sanitizer holds on to freed memory. */
    cr_assert(SANITIZED || growth < mib, "memory grew by %ld MiB", growth);
}

static int send_http(const char *request) {
    const int fd = client_connect(address);
    send_text(fd, request);
    return fd;
}

static int await_reply(int fd) {
    cr_assert_eq(recv(fd, &(char){0}, 1, MSG_PEEK), 1);
    return fd;
}

/* Reads to the end. Returns whether the reply ends with `ending`. */
static bool reply_ends_with(int fd, const char *ending) {
    static char bytes[256 * KIB];
    const size_t length = strlen(ending);
    memset(bytes, 0, length);
    for (ssize_t count; (count = try_receive(fd, bytes + length, sizeof bytes - length)) > 0;)
        memmove(bytes, bytes + count, length);
    return memcmp(bytes, ending, length) == 0;
}

SystemTest(large_replies, scrapes_that_never_read_do_not_hold_up_ready) {
    start(LISTENERS);
    double cpu = process_cpu_seconds(proxy->process);
    cr_assert(reply_ends_with(send_http(SCRAPE), "\n"));
    const double one_scrape = process_cpu_seconds(proxy->process) - cpu;

    cpu = process_cpu_seconds(proxy->process);
    int scrapes[16];
    for (size_t i = 0; i < ARRAY_SIZE(scrapes); i++)
        scrapes[i] = send_http(SCRAPE);
    expect_contains(receive_line(send_http("GET /ready HTTP/1.0\r\n\r\n")), " 200 ");
    cpu = process_cpu_seconds(proxy->process) - cpu;
    cr_assert_lt(cpu, 4 * one_scrape, "/ready came after %g s of CPU; one scrape takes %g s", cpu,
                 one_scrape);
    for (size_t i = 0; i < ARRAY_SIZE(scrapes); i++)
        await_reply(scrapes[i]);
    expect_memory_growth_below(MEMORY_MAX_MIB);
    remove_listeners();
}

SystemTest(large_replies, many_scrapes_at_once_are_all_whole) {
    start(FEWER_IF_SANITIZED);
    struct process *scrapes[8];
    for (size_t i = 0; i < ARRAY_SIZE(scrapes); i++)
        scrapes[i] = process_start("sh -c \"curl -q -fsS --noproxy '*' http://%s/metrics | grep -c "
                                   "-F 'listener='\"",
                                   address);
    for (size_t i = 0; i < ARRAY_SIZE(scrapes); i++)
        eventually_or((expect_memory_growth_below(MEMORY_MAX_MIB), !process_running(scrapes[i])),
                      "a scrape does not end");
    const long samples = atol(process_wait(scrapes[0]).output);
    cr_assert(samples > 0 && samples % FEWER_IF_SANITIZED == 0, "%ld samples", samples);
    for (size_t i = 0; i < ARRAY_SIZE(scrapes); i++) {
        const struct outcome outcome = process_wait(scrapes[i]);
        cr_assert_str_empty(outcome.errors);
        cr_assert_eq(atol(outcome.output), samples);
    }
    remove_listeners();
}

SystemTest(large_replies, control_clients_that_never_read_cost_little_memory) {
    start(FEWER_IF_SANITIZED);
    for (int i = 0; i < 16; i++) {
        await_reply(control_send(proxy, "stats"));
        await_reply(control_send(proxy, "metrics"));
        expect_memory_growth_below(MEMORY_MAX_MIB);
    }
    for (int i = 0; i < 100; i++)
        await_reply(control_send(proxy, "servers"));
    expect_memory_growth_below(2L * MEMORY_MAX_MIB);
    cr_assert_eq(json_array_size(json_at(control_ok(proxy, "stats"), "listeners")),
                 FEWER_IF_SANITIZED);
    remove_listeners();
}

SystemTest(large_replies, stalled_clients_are_cut_off_for_fresh_figures) {
    start(LISTENERS);
    const int stalled = await_reply(control_send(proxy, "stats"));
    for (int i = 0; i < 8; i++)
        await_reply(control_send(proxy, "stats"));
    control_ok(proxy, "drain l0/127.0.0.1");
    eventually(strcmp(stat_text(proxy, "servers.0.state"), "drained") == 0);
    cr_assert_not(reply_ends_with(stalled, "\n"));
    remove_listeners();
}

SystemTest(large_replies, a_reply_under_way_outlasts_a_reload_and_an_upgrade) {
    start(1000);
    const int stats = await_reply(control_send(proxy, "stats"));
    const int metrics = await_reply(control_send(proxy, "metrics"));
    remove_listeners();
    control_ok(proxy, "upgrade");
    cr_assert_eq(json_array_size(json_at(control_receive(stats), "listeners")), 1000);
    expect_contains(json_text_at(control_receive(metrics), "metrics"),
                    "\nculvert_connection_duration_seconds_count{listener=\"l999\"} 0\n");
}

/* HTTP/1.0 has no chunks, so only the way that the connection ends says whether all has come. */
#define OLD_SCRAPE "GET /metrics HTTP/1.0\r\n\r\n"

/* Returns 0 or -errno. */
static ssize_t read_to_end(int fd) {
    static char bytes[256 * KIB];
    ssize_t count;
    while ((count = try_receive(fd, bytes, sizeof bytes)) > 0)
        ;
    return count;
}

SystemTest(large_replies, a_scrape_without_a_length_ends_with_a_reset_only_if_it_is_cut) {
    start(3000);
    cr_assert_eq(read_to_end(send_http(OLD_SCRAPE)), 0);
    cr_assert_eq(read_to_end(send_http("HEAD /metrics HTTP/1.0\r\n\r\n")), 0);

    const int evicted = await_reply(send_http(OLD_SCRAPE));
    for (int i = 0; i < 32; i++)
        client_connect(address);
    cr_assert_eq(read_to_end(send_http("GET /ready HTTP/1.0\r\n\r\n")), 0);
    cr_assert_eq(read_to_end(evicted), -ECONNRESET);

    if (SANITIZED) { /* with that many listeners, the rehearsal would time out */
        remove_listeners();
        return;
    }
    const int cut = await_reply(send_http(OLD_SCRAPE));
    control_ok(proxy, "upgrade");
    cr_assert_eq(read_to_end(cut), -ECONNRESET);
    remove_listeners();
}
