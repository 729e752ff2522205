#include <criterion/criterion.h>

#include "pool/pool.h"

static struct worker_traffic traffic[2];
static struct pools two_workers = {.worker_count = ARRAY_SIZE(traffic)};
static struct pool pool = {.pools = &two_workers};
static const struct server server = {.pool = &pool, .traffic = traffic};
static nanos now = HOUR;

static void reply_each_second(int seconds, nanos time) {
    for (int i = 0; i < seconds; i++)
        traffic_count_reply(&traffic[1], time, now += SECOND);
}

Test(traffic, adds_up_the_workers_recent_seconds_and_forgets_older_ones) {
    reply_each_second(10, SECOND);
    reply_each_second(RECENT_SECONDS, MILLISECOND);
    traffic_count_reply(&traffic[0], 21 * MILLISECOND, now);
    const struct recent_replies replies = server_recent_replies(&server, now);
    cr_assert(replies.count == 5 && replies.slow_count == 1 && replies.mean == 5 * MILLISECOND);
    cr_assert_eq(server_recent_replies(&server, now + RECENT_SECONDS * SECOND).count, 0);
    const struct traffic_totals totals = server_traffic(&server);
    cr_assert_eq(histogram_count(&totals.values[TRAFFIC_REPLY_TIMES]), 15);
}

Test(traffic, takes_a_lasting_change_for_usual_but_not_an_incident) {
    reply_each_second(1000, MILLISECOND);
    cr_assert_eq(server_recent_replies(&server, now).usual, MILLISECOND);
    reply_each_second(600, 100 * MILLISECOND);
    cr_assert_lt(server_recent_replies(&server, now).usual, 3 * MILLISECOND);
    reply_each_second(4000, 100 * MILLISECOND);
    cr_assert_gt(server_recent_replies(&server, now).usual, 90 * MILLISECOND);
}

Test(traffic, dates_a_series_of_long_waits_across_workers_and_starts_anew_after_a_gap) {
    const nanos start = now;
    traffic_count_reply(&traffic[0], 2 * SECOND, now += 2 * SECOND);
    traffic_count_reply(&traffic[1], 30 * SECOND, now += MINUTE);
    reply_each_second(1, MILLISECOND);
    const struct recent_replies replies = server_recent_replies(&server, now);
    cr_assert(replies.long_count == 1 && replies.short_mean == MILLISECOND);
    cr_assert(replies.long_since == start && replies.short_at == now && replies.short_ever == 1);
    for (size_t worker = 0; worker < ARRAY_SIZE(traffic); worker++) {
        traffic_count_reply(&traffic[worker], SECOND, now += HOUR);
        cr_assert_eq(server_recent_replies(&server, now).long_since, now - SECOND);
    }
}
