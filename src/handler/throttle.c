#include "handler/throttle.h"

#include "base/rate.h"
#include "connection/worker.h"

/* A throttled flow waits until it may read a twentieth of a second's worth. */
#define STEPS_PER_SECOND 20

static uint64_t step_of(uint64_t bandwidth) {
    return MIN(howmany(bandwidth, STEPS_PER_SECOND), PIPE_CAPACITY);
}

void throttle_spend(struct connection *connection, enum side source, size_t bytes) {
    struct relay *relay = pipeline_context(connection);
    if (connection->terms->bandwidth > 0 && bytes > 0)
        relay->paid_until[source] =
            rate_spend(relay->paid_until[source], connection->terms->bandwidth, bytes,
                       worker_now(connection->worker));
}

void throttle_update(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    const uint64_t bandwidth = connection->terms->bandwidth;
    for (enum side side = CLIENT; side <= SERVER; side++) {
        struct flow *flow = &connection->io.flows[side];
        struct channel *source = connection_channel(connection, side);
        if (bandwidth == 0) {
            flow->allowance = FLOW_UNLIMITED;
            continue;
        }
        const nanos now = worker_now(connection->worker);
        const uint64_t available = rate_available(relay->paid_until[side], bandwidth, now);
        flow->allowance =
            available < step_of(bandwidth) ? 0 : (uint32_t)MIN(available, PIPE_CAPACITY);
        const bool was_throttled = flow->is_throttled;
        flow->is_throttled =
            flow->allowance == 0 && source->readable && source->input == INPUT_OPEN;
        if (was_throttled && !flow->is_throttled)
            source->read_at = now; /* the wait was ours, not the peer's */
        else if (!was_throttled && flow->is_throttled)
            connection_schedule(connection);
    }
}

nanos throttle_deadline(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    const uint64_t bandwidth = connection->terms->bandwidth;
    nanos deadline = NEVER;
    for (enum side side = CLIENT; side <= SERVER; side++)
        if (connection->io.flows[side].is_throttled)
            deadline = MIN(deadline,
                           rate_ready_at(relay->paid_until[side], bandwidth, step_of(bandwidth)));
    return deadline;
}
