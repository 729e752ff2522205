/* Boss and worker loops: how many there are, and how connections are shared among them. */
#include <sched.h>

#include "support/harness.h"

static size_t count_loops(const struct culvertd *daemon, const char *role) {
    size_t count = 0, index;
    json_t *loop, *loops = json_at(control_ok(daemon, "stats"), "loops");
    json_array_foreach (loops, index, loop)
        count += strcmp(json_text_at(loop, "role"), role) == 0;
    return count;
}

static void serve_with(unsigned bosses, unsigned workers) {
    const struct culvertd *daemon = culvertd_start(
        "threads: {boss: %u, workers: %u}\nlisteners: {front: {listen: 0, to: '%s'}}", bosses,
        workers, echo_server_start(LOOPBACK, "")->address);
    cr_assert_eq(count_loops(daemon, "boss"), bosses);
    cr_assert_eq(count_loops(daemon, "worker"), workers);

    struct traffic *traffic = traffic_start(culvertd_address(daemon, "front"), 3, 3);
    eventually(stat_number(daemon, "totals.accepted") >= 60);
    const struct traffic_totals totals = traffic_finish(traffic);
    expect_stat(daemon, "totals.closed.finished", totals.connections);
    expect_stat(daemon, "totals.bytes_in", totals.bytes);
    expect_stat(daemon, "totals.bytes_out", totals.bytes);
}

SystemTest(threads, workers_can_accept_for_themselves) {
    serve_with(0, 3);
}

SystemTest(threads, one_boss_feeds_the_workers) {
    serve_with(1, 2);
}

SystemTest(threads, two_bosses_feed_the_workers) {
    serve_with(2, 3);
}

SystemTest(threads, one_allowed_cpu_means_one_worker) {
    const struct culvertd_options options = {.wrapper = format("taskset -c %d", sched_getcpu())};
    const struct proxied proxy = proxied_start_with(&options, "", "");
    cr_assert_eq(count_loops(proxy.daemon, "worker"), 1);
    expect_relayed(proxied_link(&proxy));
}

/* Every fourth connection lasts, so taking turns would put all of those on one worker. */
SystemTest(threads, lasting_connections_spread_evenly_among_short_ones) {
    const struct proxied proxy = proxied_start("threads: {workers: 4}", "");
    for (int lasting = 1; lasting <= 20; lasting++) {
        proxied_link(&proxy);
        for (int i = 0; i < 3; i++) {
            const struct link brief = proxied_link(&proxy);
            close(brief.client);
            close(brief.server);
        }
        expect_stat(proxy.daemon, "totals.active", lasting);
    }
    for (int worker = 0; worker < 4; worker++) {
        const long active = stat_number(proxy.daemon, "loops.worker-%d.active", worker);
        cr_assert(active >= 4 && active <= 6, "worker %d has %ld of 20", worker, active);
    }
}

/* epoll wakes the same worker for nearly every client, so it must pass some on. */
SystemTest(threads, workers_that_accept_for_themselves_still_share_lasting_connections) {
    const struct proxied proxy = proxied_start("threads: {boss: 0, workers: 2}", "");
    for (int i = 0; i < 60; i++)
        proxied_link(&proxy);
    const long active = stat_number(proxy.daemon, "loops.worker-0.active");
    cr_assert(active >= 24 && active <= 36, "worker 0 has %ld of 60", active);
}

SystemTest(threads, the_smallest_budgets_still_serve) {
    const struct culvertd *daemon = culvertd_start("tuning: {io_ratio: 1, reads_per_turn: 1}\n"
                                                   "listeners: {echo: {listen: 0, mode: echo}}");
    const char *address = culvertd_address(daemon, "echo");
    struct traffic *traffic = traffic_start(address, 2, 2);
    const int bulk = client_connect(address);
    payload_transfer(bulk, bulk, 1, 8 * MIB);
    traffic_expect_progress(traffic);
}

static void hold_at_max_connections(unsigned bosses) {
    const struct proxied proxy =
        proxied_start(format("max_connections: 2\nthreads: {boss: %u, workers: 2}", bosses), "");
    const struct link first = proxied_link(&proxy), second = proxied_link(&proxy);
    const int third = client_connect(proxy.address), fourth = client_connect(proxy.address);
    expect_quiet(proxy.daemon);
    cr_assert_eq(stat_number(proxy.daemon, "totals.accepted"), 2);
    expect_relayed(second);

    abort_connection(first.client);
    expect_relayed((struct link){third, server_accept(&proxy.server)});
    expect_quiet(proxy.daemon);
    cr_assert_not(server_has_client(&proxy.server));

    abort_connection(second.client);
    expect_relayed((struct link){fourth, server_accept(&proxy.server)});
}

SystemTest(threads, clients_past_max_connections_wait_in_the_backlog) {
    for (unsigned bosses = 0; bosses <= 2; bosses++)
        hold_at_max_connections(bosses);
}

SystemTest(threads, listeners_take_turns_at_max_connections) {
    const struct culvertd *daemon = culvertd_start(
        "max_connections: 1\nlisteners: {a: {listen: 0, mode: echo}, b: {listen: 0, mode: echo}}");
    const char *addresses[] = {culvertd_address(daemon, "a"), culvertd_address(daemon, "b")};
    int clients[20];
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        clients[i] = client_connect(addresses[i % 2]);
        if (i == 0)
            expect_echo(clients[0], "holds the place");
    }
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        expect_echo(clients[i], "in turn");
        close(clients[i]);
    }
}

/* Returns how often the worker's queue has been full so far. */
static long serve_a_burst(const struct culvertd *daemon, const char *address) {
    int clients[128];
    process_freeze(daemon->process);
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        clients[i] = client_connect(address);
    culvertd_signal(daemon, SIGCONT);
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        expect_echo(clients[i], "served");
        close(clients[i]);
    }
    return stat_number(daemon, "loops.worker-0.tasks_refused");
}

SystemTest(threads, a_full_task_queue_pauses_accepting_and_drops_nobody) {
    const struct culvertd *daemon = culvertd_start(
        "threads: {workers: 1}\ntuning: {max_pending_tasks: 1, reads_per_turn: 128}\n"
        "listeners: {echo: {listen: 0, mode: echo}}");
    /* Whether the worker falls behind is up to the scheduler, so bursts come until it has. */
    eventually(serve_a_burst(daemon, culvertd_address(daemon, "echo")) > 0);
}
