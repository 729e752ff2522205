#include "service/review.h"

#include <errno.h>

#include "connection/dial.h"
#include "connection/rules.h"
#include "service/service.h"

/* The settings that still matter once a connection relays. */
static bool has_same_terms(const struct listener_config *a, const struct listener_config *b) {
    return a->mode == b->mode && a->on_idle == b->on_idle &&
           a->limits.bandwidth == b->limits.bandwidth && a->timeouts.idle == b->timeouts.idle &&
           a->timeouts.read_idle == b->timeouts.read_idle &&
           a->timeouts.write_idle == b->timeouts.write_idle &&
           a->timeouts.half_closed == b->timeouts.half_closed;
}

/*
 * Moves a connection to the new snapshot if it cannot tell the difference. Otherwise a few lasting
 * connections would keep every old configuration in memory, and in each upgrade's state.
 */
static void renew_lease(struct connection *connection, const struct snapshot *snapshot) {
    const struct listener *old = connection->listener;
    if (connection->setup || old->lease == &snapshot->lease)
        return;
    const struct listener *heir = snapshot_find_listener(snapshot, old->config->name);
    if (!heir || heir->account != old->account || !has_same_terms(old->config, heir->config) ||
        (connection->server && connection->server->pool->generation != snapshot->generation))
        return;
    lease_hold(heir->lease);
    connection->listener = heir;
    lease_release(old->lease);
}

static void visit(struct sweep *sweep, struct connection *connection) {
    renew_lease(connection, container_of(sweep, struct review, sweep)->snapshot);
    rules_count_source(connection);
    if (!connection->server || !server_is_lost(connection->server))
        return;
    if (connection->state == STATE_CONNECTING) /* it can still go to another */
        dial_fail(connection, EHOSTDOWN);
    else
        connection_close(connection, CLOSED_SERVER_DOWN);
}

static void on_done(struct sweep *sweep) {
    struct service *service = container_of(sweep, struct service, review.sweep);
    lease_release(&take_pointer(service->review.snapshot)->lease);
    if (service->review.is_due_again)
        review_start(service);
}

/* One more sweep serves for all that changes during this one. */
void review_start(struct service *service) {
    struct review *review = &service->review;
    review->is_due_again = review->snapshot != NULL;
    if (review->is_due_again)
        return;
    review->snapshot = TAILQ_FIRST(&service->snapshots);
    lease_hold(&review->snapshot->lease);
    review->sweep = (struct sweep){.visit = visit, .done = on_done};
    workers_sweep(&service->workers, &review->sweep, service->loop);
}
