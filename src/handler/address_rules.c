/*
 * The rules on a client's address: `allow`, `deny`, blocks and `per_source`. They stand twice in
 * the pipeline, and run at the first place where the address is known.
 */
#include <limits.h>

#include "connection/pipeline.h"
#include "connection/worker.h"

/* It holds the count against `per_source`, at whichever place that was made. */
extern const struct handler client_rules_handler;

static int count_source(struct connection *connection, unsigned limit) {
    struct listener_stats *stats = connection->terms->stats;
    const struct ip ip = connection_client_ip(connection);
    const bool counts = stats->counts_sources;
    const int result = counts ? listener_stats_add_source(stats, &ip, limit ?: UINT_MAX) : 0;
    pipeline_hold(connection, &client_rules_handler, counts && result == 0);
    return result;
}

static void apply_rules(struct connection *connection) {
    const struct listener *listener = connection->setup->listener;
    const struct ip ip = connection_client_ip(connection);
    int result;
    if ((listener->deny && cidr_set_contains(listener->deny, &ip)) ||
        (listener->allow && !cidr_set_contains(listener->allow, &ip)))
        connection_close(connection, REJECTED_DENIED);
    else if (blocklist_contains(&connection->worker->workers->blocklist, &ip))
        connection_close(connection, REJECTED_BLOCKED);
    else if ((result = count_source(connection, listener->config->limits.per_source)) < 0)
        connection_close(connection, result == -EBUSY ? REJECTED_PER_SOURCE : CLOSED_NO_RESOURCES);
    else
        pipeline_next(connection);
}

static void on_peer_active(struct connection *connection) {
    (connection->setup->behind_proxy ? pipeline_next : apply_rules)(connection);
}

static void on_client_active(struct connection *connection) {
    (connection->setup->behind_proxy ? apply_rules : pipeline_next)(connection);
}

static void on_closed(struct connection *connection) {
    const struct ip ip = connection_client_ip(connection);
    if (pipeline_is_held(connection, &client_rules_handler))
        listener_stats_remove_source(connection->terms->stats, &ip);
}

static int restore(struct connection *connection, struct state_record record,
                   const struct state_reader *reader) {
    (void)record, (void)reader;
    return count_source(connection, 0);
}

/* A `per_source` that a reload has set takes in the connections that are open. */
static void reconcile(struct connection *connection) {
    if (!pipeline_is_held(connection, &client_rules_handler))
        count_source(connection, 0);
}

const struct handler peer_rules_handler = {
    .name = "peer_rules",
    .active = on_peer_active,
};

const struct handler client_rules_handler = {
    .name = "client_rules",
    .active = on_client_active,
    .closed = on_closed,
    .restore = restore,
    .reconcile = reconcile,
};
