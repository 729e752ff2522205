#include "connection/handshake_queue.h"

/* No step starts once handshakes have had this much of a turn, unless the traffic takes longer. */
#define TURN_TIME (200 * MICROSECOND)

/* malloc keeps the pages of a burst of handshakes, unless it is asked for them. */
#define BURST 16

static struct handshake_turns *list_of(struct handshake_queue *queue,
                                       const struct handshake_turn *turn) {
    return turn->is_under_way ? &queue->ready : &queue->waiting;
}

static void dequeue(struct handshake_queue *queue, struct handshake_turn *turn) {
    if (turn->is_queued)
        TAILQ_REMOVE(list_of(queue, turn), turn, queue_link);
    turn->is_queued = false;
}

/* Peers that stall could otherwise keep every place until their timeouts. */
static bool make_room(struct handshake_queue *queue) {
    struct loop *loop = queue->buffers->loop;
    struct handshake_turn *oldest = TAILQ_FIRST(&queue->under_way);
    if (queue->under_way_count < HANDSHAKES_MAX)
        return true;
    if (loop_now(loop) < oldest->began + HANDSHAKE_GRACE) {
        loop_set_timer(loop, &queue->grace_over, oldest->began + HANDSHAKE_GRACE);
        return false;
    }
    oldest->evict(oldest);
    return true;
}

/* Those under way come first, as finishing them frees their memory. */
static struct handshake_turn *next_turn(struct handshake_queue *queue) {
    if (!TAILQ_EMPTY(&queue->ready))
        return TAILQ_FIRST(&queue->ready);
    if (TAILQ_EMPTY(&queue->waiting) || queue->is_held || !make_room(queue))
        return NULL;
    return TAILQ_FIRST(&queue->waiting);
}

/* However busy the open connections are, a backlog of handshakes gets a third of the time. */
static void serve(struct task *task) {
    struct handshake_queue *queue = container_of(task, struct handshake_queue, serve);
    struct loop *loop = queue->buffers->loop;
    const nanos started = loop_clock(loop);
    const nanos others = queue->yielded_at ? started - queue->yielded_at : 0;
    const nanos until = started + MIN(MAX(TURN_TIME, others / 2), 50 * TURN_TIME);
    queue->yielded_at = 0;
    for (struct handshake_turn *turn; (turn = next_turn(queue));) {
        const nanos now = loop_clock(loop);
        if (now >= until) {
            queue->yielded_at = now;
            loop_post(loop, task);
            return;
        }
        dequeue(queue, turn);
        turn->run(turn);
    }
}

static void on_grace_over(struct timer *timer) {
    struct handshake_queue *queue = container_of(timer, struct handshake_queue, grace_over);
    loop_post(queue->buffers->loop, &queue->serve);
}

void handshake_queue_init(struct handshake_queue *queue, struct buffer_pool *buffers) {
    *queue = (struct handshake_queue){
        .buffers = buffers, .serve.run = serve, .grace_over.fire = on_grace_over};
    TAILQ_INIT(&queue->waiting);
    TAILQ_INIT(&queue->ready);
    TAILQ_INIT(&queue->under_way);
}

void handshake_queue_wake(struct handshake_queue *queue, struct handshake_turn *turn) {
    if (turn->is_queued)
        return;
    turn->is_queued = true;
    TAILQ_INSERT_TAIL(list_of(queue, turn), turn, queue_link);
    loop_post(queue->buffers->loop, &queue->serve);
}

void handshake_queue_begin(struct handshake_queue *queue, struct handshake_turn *turn) {
    dequeue(queue, turn);
    turn->is_under_way = true;
    turn->began = loop_now(queue->buffers->loop);
    TAILQ_INSERT_TAIL(&queue->under_way, turn, age_link);
    queue->under_way_count++;
    queue->most_under_way = MAX(queue->most_under_way, queue->under_way_count);
}

void handshake_queue_forget(struct handshake_queue *queue, struct handshake_turn *turn) {
    dequeue(queue, turn);
    if (!turn->is_under_way)
        return;
    turn->is_under_way = false;
    TAILQ_REMOVE(&queue->under_way, turn, age_link);
    if (queue->under_way_count-- == HANDSHAKES_MAX)
        loop_post(queue->buffers->loop, &queue->serve);
    if (queue->under_way_count == 0 && queue->most_under_way >= BURST) {
        queue->most_under_way = 0;
        buffer_pool_return_memory(queue->buffers);
    }
}

size_t handshake_queue_hold(struct handshake_queue *queue) {
    queue->is_held = true;
    return queue->under_way_count;
}

void handshake_queue_release(struct handshake_queue *queue) {
    if (atomic_exchange(&queue->is_held, false))
        loop_post(queue->buffers->loop, &queue->serve);
}
