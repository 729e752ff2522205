/* The limits on a listener as a whole: `connections` and `accept_rate`. */
#include "base/rate.h"
#include "connection/pipeline.h"
#include "connection/worker.h"

extern const struct handler connection_limit_handler;

/* Connections are counted even without a limit, so that one set by a reload takes in all. */
static void check_connection_limit(struct connection *connection) {
    const unsigned limit = connection_config(connection)->limits.connections;
    struct listener_stats *stats = connection->terms->stats;
    for (unsigned admitted = stats->admitted; limit == 0 || admitted < limit;) {
        if (atomic_compare_exchange_weak(&stats->admitted, &admitted, admitted + 1)) {
            pipeline_hold(connection, &connection_limit_handler, true);
            pipeline_next(connection);
            return;
        }
    }
    connection_close(connection, REJECTED_CONNECTIONS);
}

static void on_closed(struct connection *connection) {
    if (pipeline_is_held(connection, &connection_limit_handler))
        connection->terms->stats->admitted--;
}

static int restore(struct connection *connection, struct state_record record,
                   const struct state_reader *reader) {
    (void)record, (void)reader;
    connection->terms->stats->admitted++;
    return 0;
}

const struct handler connection_limit_handler = {
    .name = "limit",
    .active = check_connection_limit,
    .closed = on_closed,
    .restore = restore,
};

static void check_accept_rate(struct connection *connection) {
    const uint64_t rate = connection_config(connection)->limits.accept_rate;
    const nanos now = worker_now(connection->worker);
    struct listener_stats *stats = connection->terms->stats;
    for (nanos paid_until = stats->accepts_paid_until; rate_available(paid_until, rate, now) > 0;) {
        if (atomic_compare_exchange_weak(&stats->accepts_paid_until, &paid_until,
                                         rate_spend(paid_until, rate, 1, now))) {
            pipeline_next(connection);
            return;
        }
    }
    connection_close(connection, REJECTED_ACCEPT_RATE);
}

static bool has_accept_rate(const struct listener_config *config) {
    return config->limits.accept_rate > 0;
}

const struct handler accept_rate_handler = {
    .name = "accept_rate",
    .is_needed = has_accept_rate,
    .active = check_accept_rate,
};
