#include "pool/traffic.h"

#include "pool/pool.h"

/* The usual reply time is a moving average over this many seconds with replies. */
#define USUAL_SECONDS 600

enum {
    TAG_VALUE = 1,
    TAG_USUAL_REPLY = 2,
    TAG_USUAL_SECONDS = 3
};

const nanos traffic_bounds[HISTOGRAM_BUCKETS] = {
    250 * MICROSECOND,  500 * MICROSECOND, MILLISECOND,       2500 * MICROSECOND, 5 * MILLISECOND,
    10 * MILLISECOND,   25 * MILLISECOND,  100 * MILLISECOND, 250 * MILLISECOND,  SECOND,
    2500 * MILLISECOND, 10 * SECOND};

/* A second counts as at most twice the usual, so an incident does not soon become the norm. */
static void learn_usual(struct worker_traffic *traffic, const struct reply_second *past) {
    const uint64_t count = counter_get(&past->count);
    if (count == 0)
        return;
    const nanos mean = (nanos)(counter_get(&past->sum) / count);
    const nanos usual = (nanos)counter_get(&traffic->usual_reply) ?: mean;
    const nanos seconds = (nanos)MIN(counter_get(&traffic->usual_seconds), USUAL_SECONDS - 1) + 1;
    counter_set(&traffic->usual_reply,
                (uint64_t)(usual + (MIN(mean, 2 * usual) - usual) / seconds));
    counter_set(&traffic->usual_seconds, (uint64_t)seconds);
}

static void count_long_reply(struct worker_traffic *traffic, struct reply_second *present,
                             nanos duration, nanos now) {
    const nanos began = now - duration, previous = (nanos)counter_get(&traffic->long_at);
    if (previous == 0 || began - previous > LONG_WAITS_GAP_MAX ||
        began < (nanos)counter_get(&traffic->long_since))
        counter_set(&traffic->long_since, (uint64_t)began);
    counter_set(&traffic->long_at, (uint64_t)now);
    counter_add(&present->long_count, 1);
    counter_add(&present->long_sum, (uint64_t)duration);
}

void traffic_count_reply(struct worker_traffic *traffic, nanos duration, nanos now) {
    const uint64_t second = (uint64_t)now / SECOND;
    struct reply_second *present = &traffic->recent[second % RECENT_SECONDS];
    if (counter_get(&present->second) != second) {
        learn_usual(traffic,
                    &traffic->recent[counter_get(&traffic->latest_second) % RECENT_SECONDS]);
        counter_set(&traffic->latest_second, second);
        counter_set(&present->count, 0);
        counter_set(&present->slow_count, 0);
        counter_set(&present->sum, 0);
        counter_set(&present->long_count, 0);
        counter_set(&present->long_sum, 0);
        counter_set(&present->second, second);
    }
    counter_add(&present->count, 1);
    counter_add(&present->slow_count, duration >= SLOW_REPLY_MIN);
    counter_add(&present->sum, (uint64_t)duration);
    histogram_observe(&traffic->values[TRAFFIC_REPLY_TIMES], traffic_bounds, duration);
    if (duration >= LONG_REPLY_MIN) {
        count_long_reply(traffic, present, duration, now);
    } else {
        counter_add(&traffic->short_count, 1);
        counter_set(&traffic->short_at, (uint64_t)now);
    }
}

struct traffic_totals server_traffic(const struct server *server) {
    struct traffic_totals totals = {0};
    for (size_t worker = 0; worker < server->pool->pools->worker_count; worker++)
        for (size_t i = 0; i < TRAFFIC_VALUES; i++)
            totals.values[i] += counter_get(&server->traffic[worker].values[i]);
    return totals;
}

static void add_reply_dates(struct recent_replies *replies, const struct worker_traffic *traffic) {
    replies->short_ever += counter_get(&traffic->short_count);
    replies->short_at = MAX(replies->short_at, (nanos)counter_get(&traffic->short_at));
    const nanos since = (nanos)counter_get(&traffic->long_since);
    const nanos at = (nanos)counter_get(&traffic->long_at);
    if (at == 0 || replies->long_since - at > LONG_WAITS_GAP_MAX)
        return;
    const bool is_new = replies->long_at == 0 || since - replies->long_at > LONG_WAITS_GAP_MAX;
    replies->long_since = is_new ? since : MIN(replies->long_since, since);
    replies->long_at = MAX(replies->long_at, at);
}

/* The worker that has known the server longest says what is usual. */
struct recent_replies server_recent_replies(const struct server *server, nanos now) {
    struct recent_replies replies = {0};
    uint64_t sum = 0, long_sum = 0;
    for (size_t worker = 0; worker < server->pool->pools->worker_count; worker++) {
        const struct worker_traffic *traffic = &server->traffic[worker];
        if (counter_get(&traffic->usual_seconds) > replies.usual_seconds) {
            replies.usual_seconds = counter_get(&traffic->usual_seconds);
            replies.usual = (nanos)counter_get(&traffic->usual_reply);
        }
        add_reply_dates(&replies, traffic);
        for (size_t i = 0; i < RECENT_SECONDS; i++) {
            const struct reply_second *recent = &traffic->recent[i];
            if (counter_get(&recent->second) + RECENT_SECONDS <= (uint64_t)now / SECOND)
                continue;
            replies.count += counter_get(&recent->count);
            replies.slow_count += counter_get(&recent->slow_count);
            sum += counter_get(&recent->sum);
            replies.long_count += counter_get(&recent->long_count);
            long_sum += counter_get(&recent->long_sum);
        }
    }
    replies.mean = replies.count > 0 ? (nanos)(sum / replies.count) : 0;
    if (replies.count > replies.long_count && sum > long_sum)
        replies.short_mean = (nanos)((sum - long_sum) / (replies.count - replies.long_count));
    replies.long_count = MIN(replies.long_count, replies.slow_count); /* the workers write on */
    return replies;
}

void server_save_traffic(const struct server *server, struct state_writer *writer, uint8_t tag) {
    const struct traffic_totals totals = server_traffic(server);
    size_t count = TRAFFIC_VALUES;
    while (count > 0 && totals.values[count - 1] == 0)
        count--;
    if (count == 0)
        return;
    const size_t record = state_begin(writer, tag);
    for (size_t i = 0; i < count; i++)
        state_put_number(writer, TAG_VALUE, totals.values[i]);
    const struct recent_replies replies = server_recent_replies(server, 0);
    state_put_number(writer, TAG_USUAL_REPLY, (uint64_t)replies.usual);
    state_put_number(writer, TAG_USUAL_SECONDS, replies.usual_seconds);
    state_end(writer, record);
}

void server_restore_traffic(struct server *server, struct state_record record) {
    struct worker_traffic *traffic = &server->traffic[0];
    const uint64_t usual = state_number(state_find(record, TAG_USUAL_REPLY));
    counter_set(&traffic->usual_reply, MIN(usual, (uint64_t)DAY));
    counter_set(&traffic->usual_seconds, state_number(state_find(record, TAG_USUAL_SECONDS)));
    for (size_t i = 0; i < TRAFFIC_VALUES; i++)
        counter_set(&traffic->values[i], state_number(state_next(&record, TAG_VALUE)));
}
