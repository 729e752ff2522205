#include <criterion/criterion.h>

#include "connection/listener_stats.h"

Test(counters, every_counter_is_described_under_a_name_of_its_own) {
    for (size_t i = 0; i < NAMED_COUNTERS; i++) {
        const struct counter_info *info = &counter_table[i];
        cr_assert(info->name && info->meaning && !info->group != !info->metric, "counter %zu", i);
        for (size_t j = 0; j < i; j++)
            cr_assert_str_neq(info->name, counter_table[j].name);
    }
}

Test(counters, active_is_what_was_accepted_and_has_not_ended_on_any_worker) {
    struct listener_stats_list list = {TAILQ_HEAD_INITIALIZER(list.all), .worker_count = 2};
    struct listener_stats *stats = listener_stats_new(&list);
    stats->users++;
    counters_add(&stats->by_worker[0], COUNT_ACCEPTED, 5);
    counters_add(&stats->by_worker[1], COUNT_ACCEPTED, 4);
    counters_add(&stats->by_worker[0], COUNT_BYTES_IN, 100);
    counters_add(&stats->by_worker[0], REJECTED_DENIED, 1);
    counters_add(&stats->by_worker[1], CLOSED_NO_RESOURCES, 2);
    const struct totals totals = listener_stats_totals(stats);
    cr_expect_eq(totals_active(&totals), 6);
    listener_stats_put(stats);
    cr_expect_eq(list.retired.values[COUNT_ACCEPTED], 9);
}

Test(counters, a_bucket_includes_its_bound) {
    for (enum histogram_id id = 0; id < HISTOGRAM_COUNT; id++) {
        const struct histogram_info *histogram = &histogram_table[id];
        struct worker_counters counters = {0};
        uint64_t sum = 0;
        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
            counters_observe(&counters, id, histogram->bounds[i]);
            counters_observe(&counters, id, histogram->bounds[i] + 1);
            sum += 2 * (uint64_t)(histogram->bounds[i] / MICROSECOND);
        }
        const counter *values = &counters.values[histogram->first];
        for (size_t i = 0; i <= HISTOGRAM_BUCKETS; i++)
            cr_expect_eq(values[i], i == 0 || i == HISTOGRAM_BUCKETS ? 1 : 2, "bucket %zu", i);
        cr_expect_eq(values[HISTOGRAM_BUCKETS + 1], sum);
    }
}
