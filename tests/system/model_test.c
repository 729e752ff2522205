/* The relay against a model of a direct connection; see model/end.h for the rules. */
#include <time.h>

#include "support/harness.h"
#include "support/offloaded.h"
#include "support/upgrades.h"
#include "system/model/model.h"

#define TEST_STEPS 3000
#define LEAST_HANDED_OVER 60
#define STEPS_BETWEEN_HAZARDS 100
#define SOAK_ROUND_STEPS 20000
#define SOAK_WARM_ROUNDS 5

/* What the allocator may keep of a burst that is larger than any before it. */
#define SOAK_SLACK_KIB 2048

static uint64_t choose_seed(uint64_t usual) {
    const char *chosen = getenv("MODEL_SEED");
    const uint64_t seed = chosen ? strtoull(chosen, NULL, 10) : usual;
    harness_note_on_failure(format("repeat its actions with MODEL_SEED=%ju", (uintmax_t)seed));
    return seed;
}

static bool has_been_through_everything(const struct model *model) {
    cleanup_json json_t *stats = control_ok(model->daemon, "stats");
    for (const char *const *path = STRINGS("totals.closed.finished", "totals.closed.client_reset",
                                           "totals.closed.server_reset", "totals.closed.idle",
                                           "totals.closed.killed", "reloads", "upgrades");
         *path; path++)
        if (json_number_at(stats, *path) == 0)
            return false;
    return !model->options.offload ||
           json_number_at(stats, "offload.handed_over") >= LEAST_HANDED_OVER;
}

static void run_through_everything(uint64_t seed, struct model_options options) {
    options.upgrades = UPGRADES_PLAIN;
    struct model *model = model_start(choose_seed(seed), options);
    model_run(model, TEST_STEPS);
    while (!has_been_through_everything(model))
        model_run(model, TEST_STEPS / 10);
    /* A rig's wires are too slow to keep a worker busy. */
    while (!options.rig && stat_number(model->daemon, "moved_connections") == 0)
        model_run(model, TEST_STEPS / 10);
    model_settle(model);
}

DataPathTest(model, random_actions_deliver_what_a_direct_connection_would) {
    const struct data_path path = harness_data_path();
    run_through_everything(1 + path.splice + 2 * path.io_uring, (struct model_options){0});
}

SystemTest(model, lossy_links_change_nothing) {
    const struct rig *rig = rig_create((struct rig_options){.links = LINKS_LOSSY});
    run_through_everything(9, (struct model_options){.rig = rig});
    const struct wire_counts *wire = rig->clients.wire;
    cr_assert(wire->lost > 0 && wire->repeated > 0 && wire->reordered > 0);
}

SystemTest(model, tls_from_clients_changes_nothing) {
    run_through_everything(21, (struct model_options){.has_tls_clients = true});
}

SystemTest(model, tls_to_the_server_changes_nothing) {
    run_through_everything(22, (struct model_options){.has_tls_server = true});
}

SystemTest(model, tls_on_both_sides_changes_nothing) {
    run_through_everything(23,
                           (struct model_options){.has_tls_clients = true, .has_tls_server = true});
}

static void run_offloaded(uint64_t seed, struct rig_options options) {
    const struct rig *rig = rig_create(options);
    run_through_everything(seed, (struct model_options){.rig = rig, .offload = true});
    rig_expect_right_checksums(rig);
}

SystemTest(model, offloaded) {
    run_offloaded(10, (struct rig_options){0});
}

SystemTest(model, offloaded_over_lossy_links) {
    run_offloaded(11, (struct rig_options){.links = LINKS_LOSSY});
}

SystemTest(model, offloaded_over_ipv6_through_routers) {
    run_offloaded(12,
                  (struct rig_options){.ipv6 = true, .links = LINKS_NO_OFFLOADS, .routed = true});
}

/* Every combination comes once, and the last upgrade has none, so it must work. */
DataPathTest(model, upgrades_amid_hazards_harm_no_stream) {
    const struct data_path path = harness_data_path();
    hazards_prepare();
    struct model *model = model_start(choose_seed(5 + path.splice + 2 * path.io_uring),
                                      (struct model_options){.upgrades = UPGRADES_WITH_HAZARDS});
    for (unsigned hazards = 1; hazards < 1U << HAZARD_COUNT; hazards++) {
        model_run(model, STEPS_BETWEEN_HAZARDS);
        model_upgrade_with(model, hazards);
    }
    upgrade(model->daemon);
    model_settle(model);
}

/* One round, then a return to rest, which checks the descriptors. */
static void soak(struct model *model, unsigned round, long *warm_kib) {
    if (model->options.rig)
        netns_enter(model->options.rig->clients.end);
    model_run(model, SOAK_ROUND_STEPS);
    model_settle(model);
    expect_at_rest(model->daemon);

    const struct process *process = model->daemon->process;
    const long kib = process_status_value(process, "RssAnon");
    fprintf(stderr, "round %u: %ld connections, %ld reloads, %ld upgrades; %ld KiB, %zu fds\n",
            round, stat_number(model->daemon, "totals.accepted"),
            stat_number(model->daemon, "reloads"), stat_number(model->daemon, "upgrades"), kib,
            process_descriptors(process));
    if (round <= SOAK_WARM_ROUNDS)
        *warm_kib = MAX(*warm_kib, kib);
    cr_assert_leq(kib, *warm_kib + SOAK_SLACK_KIB, "memory grew from %ld to %ld KiB", *warm_kib,
                  kib);
}

static uint64_t begin_soak(void) {
    if (!getenv("SOAK_SECONDS"))
        cr_skip_test("`make soak` runs it");
    const uint64_t seed = choose_seed(time(NULL));
    fprintf(stderr, "soaking with MODEL_SEED=%ju\n", (uintmax_t)seed);
    return seed;
}

/* An upgrade starts the heap afresh and so would hide a leak: some daemons must get none. */
static void soak_in_turn(uint64_t seed, const struct model_options *options, size_t count) {
    struct model **models = allocate(count * sizeof(struct model *));
    long *warm_kib = allocate(count * sizeof *warm_kib);
    for (size_t i = 0; i < count; i++)
        models[i] = model_start(seed + i, options[i]);
    const double end = now_seconds() + atoi(getenv("SOAK_SECONDS") ?: "0");
    for (unsigned round = 1; now_seconds() < end; round++) {
        for (size_t i = 0; i < count; i++) {
            harness_allow_seconds(600);
            soak(models[i], round, &warm_kib[i]);
            cr_assert(!options[i].offload ||
                      stat_number(models[i]->daemon, "offload.handed_over") > 0);
        }
    }
}

SystemTest(model, soak) {
    const uint64_t seed = begin_soak();
    const bool is_root = geteuid() == 0;
    if (is_root)
        hazards_prepare();
    const struct model_options options[] = {
        {.upgrades = is_root ? UPGRADES_WITH_HAZARDS : UPGRADES_PLAIN},
        {.upgrades = UPGRADES_NONE},
        {.upgrades = UPGRADES_NONE, .has_tls_clients = true, .has_tls_server = true},
    };
    soak_in_turn(seed, options, ARRAY_SIZE(options));
}

SystemTest(model, soak_offloaded) {
    const uint64_t seed = begin_soak();
    const struct rig_options lossy = {.ipv6 = seed % 2, .links = LINKS_LOSSY},
                             plain = {.ipv6 = !lossy.ipv6};
    const struct model_options options[] = {
        {.upgrades = UPGRADES_PLAIN, .rig = rig_create(lossy), .offload = true},
        {.upgrades = UPGRADES_NONE, .rig = rig_create(plain), .offload = true},
    };
    soak_in_turn(seed, options, ARRAY_SIZE(options));
}
