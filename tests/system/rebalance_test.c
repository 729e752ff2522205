/* Live connections move from a busy worker to an idle one. */
#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/upgrades.h"
#include "support/visits.h"

#define STREAMS 3
#define BURST (4 * MIB)

/* So short that a loaded machine still runs a worker for several in a row. */
#define INTERVAL "rebalance_interval: 0.1ms"

struct crowded {
    struct proxied proxy;
    struct link streams[STREAMS];
    uint64_t bytes;
};

static long worker_of(const struct culvertd *daemon, struct link link) {
    return json_number_at(connection_entry(daemon, link.client), "worker");
}

/* The streams are all on worker 0, and as many silent connections on worker 1. */
static struct crowded start_crowded(void) {
    culvertd_set_tuning(INTERVAL);
    struct crowded crowded = {.proxy = proxied_start("threads: {workers: 2}", "")};
    for (size_t i = 0; i < STREAMS; i++) {
        crowded.streams[i] = proxied_link(&crowded.proxy);
        proxied_link(&crowded.proxy);
        cr_assert_eq(worker_of(crowded.proxy.daemon, crowded.streams[i]), 0);
    }
    return crowded;
}

/* The readers take turns, so the daemon holds bytes for those that wait. */
static void download(struct crowded *crowded) {
    struct sender *senders[STREAMS];
    struct payload payloads[STREAMS];
    for (size_t i = 0; i < STREAMS; i++) {
        payloads[i] = (struct payload){.seed = crowded->bytes + i};
        senders[i] = sender_start(crowded->streams[i].server, payloads[i].seed, BURST, THEN_STAY);
    }
    for (size_t i = 0; i < STREAMS * (BURST / (256 * KIB)); i++)
        payload_expect(crowded->streams[i % STREAMS].client, &payloads[i % STREAMS], 256 * KIB);
    for (size_t i = 0; i < STREAMS; i++)
        cr_assert_eq(sender_finish(senders[i]), 0);
    crowded->bytes += STREAMS * BURST;
}

static void download_until_one_moves(struct crowded *crowded) {
    const struct culvertd *daemon = crowded->proxy.daemon;
    eventually((download(crowded), stat_number(daemon, "loops.worker-1.active") > STREAMS));
}

SystemTest(rebalance, a_trace_follows_a_connection_to_its_new_worker) {
    struct crowded crowded = start_crowded();
    struct process *trace = process_start("%s trace", culvertctl_command(crowded.proxy.daemon));
    eventually(count_occurrences(file_read(trace->output_path), "following") == 2 * STREAMS);
    download_until_one_moves(&crowded);
    download(&crowded);
    eventually(run("awk '$4 == \"moved\" { id = $2 } $2 == id && $4 == \"write\" { seen = 1 } "
                   "END { exit !seen }' %s",
                   trace->output_path)
                   .status == 0);
    process_kill(trace);
}

DataPathTest(rebalance, heavy_streams_spread_out_and_lose_no_byte) {
    struct crowded crowded = start_crowded();
    const struct culvertd *daemon = crowded.proxy.daemon;
    download_until_one_moves(&crowded);
    download(&crowded);
    cr_assert_gt(stat_number(daemon, "moved_connections"), 0);
    expect_stat(daemon, "totals.bytes_out", crowded.bytes);
    for (size_t i = 0; i < STREAMS; i++) {
        half_close(crowded.streams[i].server);
        expect_eof(crowded.streams[i].client);
        close(crowded.streams[i].client);
    }
    expect_stat(daemon, "totals.closed.finished", STREAMS);
}

SystemTest(rebalance, moved_connections_outlive_an_upgrade_and_can_be_killed) {
    struct crowded crowded = start_crowded();
    const struct culvertd *daemon = crowded.proxy.daemon;
    download_until_one_moves(&crowded);
    const long moved = stat_number(daemon, "moved_connections");
    upgrade(daemon);
    cr_assert_geq(stat_number(daemon, "moved_connections"), moved);
    download(&crowded);
    cr_assert_eq(json_number_at(control_ok(daemon, "kill listener=front"), "killed"), 2 * STREAMS);
    for (size_t i = 0; i < STREAMS; i++)
        expect_reset(crowded.streams[i].client);
}
