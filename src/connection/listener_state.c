/* The upgrade records of listeners, their terms and their counters. */
#include "connection/listener.h"

#define OBJECT struct listener_stats
static const struct state_field stats_fields[] = {
    STATE_TEXT(1, name),
    STATE_FLAG(2, is_echo),
    STATE_FLAG(3, counts_sources),
    {0},
};
#undef OBJECT

#define OBJECT struct terms
static const struct state_field terms_fields[] = {
    STATE_TEXT(2, name),       STATE_FLAG(3, is_echo),
    STATE_FLAG(4, logs_idle),  STATE_ENUM(5, bandwidth, UINT64_C(1) << 40),
    STATE_TIME(6, idle),       STATE_TIME(7, read_idle),
    STATE_TIME(8, write_idle), STATE_TIME(9, half_closed),
    STATE_TIME(10, keepalive), STATE_NUMBER(11, generation),
    STATE_FLAG(12, offloads),  {0},
};
#undef OBJECT

enum {
    TERMS_STATS = 1
};
enum {
    LISTENER_TERMS = 1,
    LISTENER_SETTINGS = 2,
    LISTENER_IS_IN_FORCE = 3
};

/* The record without stats has the totals of listeners that have gone. */
enum {
    COUNTERS_STATS = 1,
    COUNTERS_PAID_UNTIL = 2,
    COUNTERS_VALUES = 3,
    COUNTERS_POSTGRES_RETRY = 4
};

void listeners_save_settings(struct listeners *listeners, struct state_writer *writer) {
    uint32_t count = 0;
    struct listener_stats *stats;
    TAILQ_FOREACH (stats, &listeners->stats.all, link) {
        const size_t record = state_begin(writer, STATE_LISTENER_STATS);
        stats->number = ++count;
        state_put_fields(writer, stats_fields, stats);
        state_end(writer, record);
    }
    count = 0;
    struct terms *terms;
    TAILQ_FOREACH (terms, &listeners->terms, link) {
        const size_t record = state_begin(writer, STATE_TERMS);
        terms->number = ++count;
        state_put_number(writer, TERMS_STATS, terms->stats->number);
        state_put_fields(writer, terms_fields, terms);
        state_end(writer, record);
    }
    count = 0;
    struct listener *listener;
    TAILQ_FOREACH (listener, &listeners->versions, link) {
        const size_t record = state_begin(writer, STATE_LISTENER);
        listener->number = ++count;
        state_put_number(writer, LISTENER_TERMS, listener->terms->number);
        state_put_number(writer, LISTENER_IS_IN_FORCE,
                         listener->terms->stats->listener == listener);
        config_part_save(PART_LISTENER, listener->config, writer, LISTENER_SETTINGS);
        state_end(writer, record);
    }
}

void listeners_save_counters(const struct listeners *listeners, struct state_writer *writer) {
    size_t record = state_begin(writer, STATE_COUNTERS);
    totals_save(&listeners->stats.retired, writer, COUNTERS_VALUES);
    state_end(writer, record);
    struct listener_stats *stats;
    TAILQ_FOREACH (stats, &listeners->stats.all, link) {
        const struct totals totals = listener_stats_totals(stats);
        record = state_begin(writer, STATE_COUNTERS);
        state_put_number(writer, COUNTERS_STATS, stats->number);
        state_put_number(writer, COUNTERS_PAID_UNTIL, (uint64_t)stats->accepts_paid_until);
        totals_save(&totals, writer, COUNTERS_VALUES);
        postgres_clients_save(&stats->postgres, writer, COUNTERS_POSTGRES_RETRY);
        state_end(writer, record);
    }
}

static int restore_stats(struct listeners *listeners, struct state_record record,
                         struct state_reader *reader) {
    struct listener_stats *stats = listener_stats_new(&listeners->stats);
    return state_add_object(reader, STATE_LISTENER_STATS, stats)
               ?: state_get_fields(record, stats_fields, stats);
}

static int restore_terms(struct listeners *listeners, struct state_record record,
                         struct state_reader *reader) {
    struct listener_stats *stats =
        state_object(reader, STATE_LISTENER_STATS, state_number(state_find(record, TERMS_STATS)));
    struct terms values;
    memset(&values, 0, sizeof values);
    if (!stats || state_get_fields(record, terms_fields, &values) < 0)
        return -EBADMSG;
    listeners->generation = MAX(listeners->generation, values.generation);
    return state_add_object(reader, STATE_TERMS, terms_new(listeners, &values, stats));
}

static int restore_listener(const struct pools *pools, struct state_record record,
                            struct state_reader *reader) {
    struct terms *terms =
        state_object(reader, STATE_TERMS, state_number(state_find(record, LISTENER_TERMS)));
    struct config_part *settings;
    int result =
        terms ? config_part_restore(PART_LISTENER, state_find(record, LISTENER_SETTINGS), &settings)
              : -EBADMSG;
    if (result < 0)
        return result;
    struct listener *listener = listener_new(settings);
    result = state_add_object(reader, STATE_LISTENER, listener);
    if (result < 0)
        return result;
    listener_set_terms(listener, terms);
    if (state_number(state_find(record, LISTENER_IS_IN_FORCE)))
        terms->stats->listener = listener;
    const bool agree = terms->is_echo == (listener->config->mode == MODE_ECHO);
    return agree && listener_link_pools(listener, pools) == 0 ? 0 : -EBADMSG;
}

int listeners_restore(struct listeners *listeners, const struct pools *pools,
                      struct state_reader *reader) {
    int result = 0;
    state_for_each_record (record, reader, STATE_LISTENER_STATS)
        result = result ?: restore_stats(listeners, record, reader);
    state_for_each_record (record, reader, STATE_TERMS)
        result = result ?: restore_terms(listeners, record, reader);
    state_for_each_record (record, reader, STATE_LISTENER)
        result = result ?: restore_listener(pools, record, reader);

    /* The first worker's counters take the sums, so the number of workers may change. */
    state_for_each_record (record, reader, STATE_COUNTERS) {
        struct listener_stats *stats = state_object(
            reader, STATE_LISTENER_STATS, state_number(state_find(record, COUNTERS_STATS)));
        const struct totals totals = totals_restore(record, COUNTERS_VALUES);
        if (!stats) {
            totals_add(&listeners->stats.retired, &totals);
            continue;
        }
        for (size_t i = 0; i < ALL_COUNTERS; i++)
            counter_set(&stats->by_worker[0].values[i], totals.values[i]);
        stats->accepts_paid_until =
            (nanos)MIN(state_number(state_find(record, COUNTERS_PAID_UNTIL)), NEVER / 4);
        result =
            result ?: postgres_clients_restore(&stats->postgres, record, COUNTERS_POSTGRES_RETRY);
    }
    return result;
}
