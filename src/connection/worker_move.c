/*
 * Moves relaying connections from one worker to another.
 *
 * A move checks for holds and posts its arrival under one lock. Whoever takes a hold afterwards
 * posts to the workers later, and tasks run in order. So a visit or a park finds every connection
 * on exactly one worker, with none on its way.
 */
#include "connection/pipeline.h"
#include "connection/trace.h"
#include "connection/worker.h"

void workers_hold_moves(struct workers *workers) {
    pthread_mutex_lock(&workers->move_lock);
    workers->move_holds++;
    pthread_mutex_unlock(&workers->move_lock);
}

void workers_allow_moves(struct workers *workers) {
    pthread_mutex_lock(&workers->move_lock);
    workers->move_holds--;
    pthread_mutex_unlock(&workers->move_lock);
}

static size_t count_pipes(const struct connection *connection) {
    size_t count = 0;
    for (enum side side = CLIENT; side <= SERVER; side++) {
        const struct output *output = connection->io.channels[side].output;
        count += output && output_is_pipe(output);
    }
    return count;
}

static void depart(struct connection *connection, struct worker *to) {
    struct worker *from = connection->worker;
    pump_forget(&from->pump, &connection->io);
    rebalancer_forget(&from->rebalancer, connection);
    loop_set_timer(from->loop, &connection->timer, NEVER);
    for (enum side side = CLIENT; side <= SERVER; side++) {
        struct channel *channel = connection_channel(connection, side);
        loop_unwatch(from->loop, channel->fd, &channel->watch);
        buffer_pool_disown(&from->buffers, channel->output);
    }
    LIST_REMOVE(connection, link);
    from->load--;
    to->load++;
    connection->worker = to;
    LIST_INSERT_HEAD(&to->arrivals, connection, link);
}

size_t worker_move_connections(struct worker *to, struct connection *const *connections,
                               size_t count) {
    struct workers *workers = to->workers;
    size_t moved = 0, pipes = counter_get(&to->buffers.pipes_held);
    pthread_mutex_lock(&workers->move_lock);
    for (size_t i = 0; i < count && workers->move_holds == 0; i++) {
        struct connection *connection = connections[i];
        const size_t own_pipes = count_pipes(connection);
        /* The quiet period of a stop is known only to the workers that had connections then. */
        if (!pipeline_can_move(connection) || connection->worker->quiet_period > 0 ||
            (own_pipes > 0 && pipes + own_pipes > to->buffers.max_pipes))
            continue;
        pipes += own_pipes;
        depart(connection, to);
        moved++;
    }
    if (moved > 0) {
        counter_add(&workers->moves, moved);
        loop_post(to->loop, &to->take_arrivals);
    }
    pthread_mutex_unlock(&workers->move_lock);
    return moved;
}

/* Registering a socket brings an event with all that it is ready for, so no edge is lost. */
static void arrive(struct worker *worker, struct connection *connection) {
    worker_add(worker, connection);
    trace_note(connection, TRACE_MOVED, NULL);
    int result = 0;
    for (enum side side = CLIENT; side <= SERVER; side++) {
        const struct channel *channel = connection_channel(connection, side);
        buffer_pool_adopt(&worker->buffers, channel->output);
        if (channel->fd >= 0 && result == 0)
            result = connection_watch(connection, side);
    }
    if (result < 0)
        connection_close(connection, CLOSED_NO_RESOURCES);
    else /* an early timeout has the handler queue its flows and set the timer again */
        loop_set_timer(worker->loop, &connection->timer, worker_now(worker));
}

void worker_take_arrivals(struct task *task) {
    struct worker *worker = container_of(task, struct worker, take_arrivals);
    pthread_mutex_lock(&worker->workers->move_lock);
    struct connection *connection = LIST_FIRST(&worker->arrivals);
    LIST_INIT(&worker->arrivals);
    pthread_mutex_unlock(&worker->workers->move_lock);
    for (struct connection *next; connection; connection = next) {
        next = LIST_NEXT(connection, link);
        arrive(worker, connection);
    }
}
