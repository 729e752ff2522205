#include "ctl/activity.h"

/* The time between two samples. With no earlier one it is the daemon's whole life. */
struct interval {
    const json_t *stats_before;
    const json_t *connections_before;
    double seconds;
};

void activity_free(struct activity *activity) {
    for (enum section section = 0; section < SECTION_COUNT; section++)
        rows_free(&activity->sections[section]);
    json_decref(take_pointer(activity->stats));
    json_decref(take_pointer(activity->connections));
}

static double per_second(double now, double before, double seconds) {
    return now > before && seconds > 0 ? (now - before) / seconds : 0;
}

static double rate_of(const char *key, const json_t *now, const json_t *before, double seconds) {
    return per_second(reply_number(now, key), reply_number(before, key), seconds);
}

/* Serves every kind of item, since the counters that one lacks read as zero. */
static void measure(struct row *row, const json_t *before, double seconds) {
    const json_t *now = row->item;
    row->active = reply_number(now, "active");
    row->rates = (struct rates){
        .opened = rate_of("accepted", now, before, seconds) +
                  rate_of("connections", now, before, seconds),
        .rejected = per_second(reply_sum(now, "rejected"), reply_sum(before, "rejected"), seconds),
        .cut = per_second(reply_cut(now), reply_cut(before), seconds) +
               rate_of("failures", now, before, seconds),
        .in = rate_of("bytes_in", now, before, seconds),
        .out = rate_of("bytes_out", now, before, seconds),
        .busy = rate_of("busy_seconds", now, before, seconds),
    };
    row->rank = row->rates.in + row->rates.out;
}

static int compare_identities(const void *left, const void *right) {
    const json_t *a = ((const struct row *)left)->item, *b = ((const struct row *)right)->item;
    return strcmp(reply_text(a, "name"), reply_text(b, "name"))
               ?: strcmp(reply_text(a, "address"), reply_text(b, "address"))
                      ?: strcmp(reply_text(a, "pool"), reply_text(b, "pool"));
}

/* Listeners, servers or loops, each against its previous sample. */
static struct rows measure_list(const json_t *stats, const char *key, const struct interval *span) {
    cleanup_rows struct rows before = rows_of(json_object_get(span->stats_before, key));
    if (!before.at)
        return (struct rows){0};
    rows_sort(&before, compare_identities);
    struct rows rows = rows_of(json_object_get(stats, key));
    for (struct row *row = rows.at; row < rows.at + rows.count; row++) {
        const struct row *match =
            bsearch(row, before.at, before.count, sizeof *row, compare_identities);
        measure(row, match ? match->item : NULL, span->seconds);
    }
    return rows;
}

static struct rows measure_connections(const json_t *reply, const struct interval *span) {
    cleanup_rows struct rows before =
        rows_by_id(json_object_get(span->connections_before, "connections"));
    if (!before.at)
        return (struct rows){0};
    struct rows rows = rows_by_id(json_object_get(reply, "connections"));
    const struct row *earlier = before.at, *end = before.at + before.count;
    for (struct row *row = rows.at; row < rows.at + rows.count; row++) {
        const double id = reply_number(row->item, "id");
        while (earlier < end && reply_number(earlier->item, "id") < id)
            earlier++;
        const bool known = earlier < end && reply_number(earlier->item, "id") == id;
        measure(row, known ? earlier->item : NULL, span->seconds);
    }
    return rows;
}

int source_length(const char *client) {
    return (int)((strrchr(client, ':') ?: strchr(client, '\0')) - client);
}

static int compare_sources(const void *left, const void *right) {
    const char *a = reply_text(((const struct row *)left)->item, "client");
    const char *b = reply_text(((const struct row *)right)->item, "client");
    return source_length(a) - source_length(b) ?: strncmp(a, b, (size_t)source_length(a));
}

static struct rows group_sources(const struct rows *connections) {
    struct rows rows = rows_first(connections, connections->count);
    rows_sort(&rows, compare_sources);

    size_t count = 0;
    for (size_t i = 0; i < rows.count; i++) {
        const struct row connection = rows.at[i];
        if (count == 0 || compare_sources(&rows.at[count - 1], &connection) != 0)
            rows.at[count++] = (struct row){.item = connection.item, .index = i};
        struct row *source = &rows.at[count - 1];
        source->active++;
        source->rates.in += connection.rates.in;
        source->rates.out += connection.rates.out;
    }
    rows.count = count;

    /* Connections count as well as bytes, so that a source with many idle ones ranks high too. */
    double traffic = 0;
    for (struct row *row = rows.at; row < rows.at + rows.count; row++)
        traffic += row->rates.in + row->rates.out;
    for (struct row *row = rows.at; row < rows.at + rows.count; row++)
        row->rank = (row->rates.in + row->rates.out) / MAX(traffic, 1) +
                    row->active / (double)connections->count;
    return rows;
}

int activity_update(struct activity *activity, json_t *stats, json_t *connections, nanos time) {
    /* An upgrade keeps the process and its counters; a restart begins again from zero. */
    const double uptime = reply_number(stats, "uptime_seconds");
    struct interval span = {.seconds = uptime};
    if (activity->stats && reply_number(stats, "pid") == reply_number(activity->stats, "pid") &&
        uptime >= reply_number(activity->stats, "uptime_seconds"))
        span = (struct interval){activity->stats, activity->connections,
                                 clock_seconds(time - activity->time)};

    struct rows sections[SECTION_COUNT] = {
        [SECTION_LISTENERS] = measure_list(stats, "listeners", &span),
        [SECTION_SERVERS] = measure_list(stats, "servers", &span),
        [SECTION_WORKERS] = measure_list(stats, "loops", &span),
        [SECTION_CONNECTIONS] = measure_connections(connections, &span),
    };
    sections[SECTION_SOURCES] = group_sources(&sections[SECTION_CONNECTIONS]);

    const struct rows *servers = &sections[SECTION_SERVERS];
    const double not_up = 1e12; /* outranks any count of connections */
    for (struct row *row = servers->at; row < servers->at + servers->count; row++)
        row->rank = row->active + (reply_has(row->item, "state", "up") ? 0 : not_up);

    struct rows *loops = &sections[SECTION_WORKERS];
    size_t workers = 0;
    for (size_t i = 0; i < loops->count; i++) {
        loops->at[i].rank = loops->at[i].rates.busy;
        if (reply_has(loops->at[i].item, "role", "worker"))
            loops->at[workers++] = loops->at[i];
    }
    loops->count = workers;

    struct row totals = {.item = json_object_get(stats, "totals")};
    measure(&totals, json_object_get(span.stats_before, "totals"), span.seconds);
    totals.item = NULL;
    memmove(activity->history + 1, activity->history, (HISTORY_LENGTH - 1) * sizeof totals);
    activity->history[0] = totals;
    activity->history_count = MIN(activity->history_count + 1, HISTORY_LENGTH);

    activity_free(activity);
    activity->stats = json_incref(stats);
    activity->connections = json_incref(connections);
    activity->time = time;
    bool complete = true;
    for (enum section section = 0; section < SECTION_COUNT; section++) {
        rows_sort(&sections[section], rows_compare_ranks);
        activity->sections[section] = sections[section];
        complete &= sections[section].at != NULL;
    }
    return complete ? 0 : -ENOMEM;
}
