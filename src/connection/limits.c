/* The limits on a listener as a whole: `connections` and `accept_rate`. */
#include "base/rate.h"
#include "connection/pipeline.h"
#include "connection/worker.h"

/* Connections are counted even without a limit, so that one set by a reload takes in all. */
static bool take_place(struct account *account, unsigned limit) {
    unsigned admitted = account->admitted;
    while (limit == 0 || admitted < limit)
        if (atomic_compare_exchange_weak(&account->admitted, &admitted, admitted + 1))
            return true;
    return false;
}

static bool take_token(struct account *account, uint64_t rate, nanos now) {
    nanos paid_until = account->accepts_paid_until;
    while (rate_available(paid_until, rate, now) > 0)
        if (atomic_compare_exchange_weak(&account->accepts_paid_until, &paid_until,
                                         rate_spend(paid_until, rate, 1, now)))
            return true;
    return false;
}

static void on_active(struct connection *connection) {
    const struct limits_config *limits = &connection->listener->config->limits;
    struct account *account = connection->listener->account;
    connection->admitted = take_place(account, limits->connections);
    if (!connection->admitted)
        connection_close(connection, REJECTED_CONNECTIONS);
    else if (limits->accept_rate > 0 &&
             !take_token(account, limits->accept_rate, worker_now(connection->worker)))
        connection_close(connection, REJECTED_ACCEPT_RATE);
    else
        pipeline_next(connection);
}

static int on_adopted(struct connection *connection) {
    connection->admitted = take_place(connection->listener->account, 0);
    return 0;
}

static void on_closed(struct connection *connection) {
    if (connection->admitted)
        connection->listener->account->admitted--;
}

const struct handler limits_handler = {
    .active = on_active,
    .adopted = on_adopted,
    .closed = on_closed,
};
