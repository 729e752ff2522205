#include "connection/pump.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/rate.h"
#include "connection/handshake.h"
#include "connection/relay.h"
#include "connection/worker.h"

/* Reads of this size and up cost less through a pipe than copied. */
#define BULK_READ (48 * KIB)

/* One read in a batch. The odd stride keeps short messages out of each other's cache sets. */
#define SLICE (64 * KIB)
#define SLICE_STRIDE (SLICE + 5 * CACHE_LINE)

/* A batch that is expected to read more than this would fall out of the cache before its writes. */
#define BATCH_BYTES (256 * KIB)

/* One bulk read without a pipe. */
#define BULK_COPY (256 * KIB)

/* Once slow readers hold this many pipes, it pays to ask a socket for its room before reading. */
#define PIPES_BEFORE_THRIFT 4

/* What bulk flows may move in a turn: much less while small messages would have to wait for it. */
#define TURN_BYTES PIPE_CAPACITY
#define TURN_BYTES_BESIDE_CHATTER (128 * KIB)
#define CHATTER_MEMORY (50 * MILLISECOND)

/* A throttled flow waits until it may read a twentieth of a second's worth. */
#define THROTTLE_STEPS 20

const char *const pump_counter_names[PUMP_COUNTERS] = {"batched_calls", "plain_calls",
                                                       "copied_bytes", "spliced_bytes"};

enum lane {
    LANE_SMALL,
    LANE_BULK,
};

/* One flow's read and the write that follows. No connection may close while a move is under way. */
struct move {
    struct flow *flow;
    enum counter_id fault; /* 0, or the reason to close its connection afterwards */
    bool may_be_empty;     /* its source, after a short splice */
};

static struct connection *connection_of(struct flow *flow) {
    return container_of(flow - flow->source, struct connection, flows[0]);
}

static struct channel *source_of(struct flow *flow) {
    return &connection_of(flow)->channels[flow->source];
}

static struct channel *target_of(struct flow *flow) {
    return connection_channel(connection_of(flow), flow->source == CLIENT ? SERVER : CLIENT);
}

static uint64_t bandwidth_of(const struct connection *connection) {
    return connection->listener->config->limits.bandwidth;
}

static uint64_t throttle_step(uint64_t bandwidth) {
    return MIN(howmany(bandwidth, THROTTLE_STEPS), PIPE_CAPACITY);
}

static bool can_read(struct flow *flow) {
    const struct channel *source = source_of(flow);
    const struct channel *target = target_of(flow);
    return source->readable && source->input == INPUT_OPEN && !flow->throttled && !target->unsent &&
           target->writable && target->error == 0;
}

static bool can_write(struct flow *flow) {
    const struct channel *target = target_of(flow);
    return target->unsent && target->writable && target->error == 0;
}

static void enqueue(struct pump *pump, struct flow *flow) {
    if (flow->queued || !(can_read(flow) || can_write(flow)))
        return;
    flow->queued = true;
    flow->lane = flow->recent >= BULK_READ ? LANE_BULK : LANE_SMALL;
    TAILQ_INSERT_TAIL(&pump->lanes[flow->lane], flow, link);
    pump->queued[flow->lane]++;
}

static struct flow *dequeue(struct pump *pump, struct flow *flow) {
    if (flow && flow->queued) {
        flow->queued = false;
        TAILQ_REMOVE(&pump->lanes[flow->lane], flow, link);
        pump->queued[flow->lane]--;
    }
    return flow;
}

void pump_wake(struct connection *connection) {
    struct pump *pump = &connection->worker->pump;
    enqueue(pump, &connection->flows[CLIENT]);
    if (!connection->is_echo)
        enqueue(pump, &connection->flows[SERVER]);
    if (connection->flows[CLIENT].queued || connection->flows[SERVER].queued)
        loop_stay_awake(pump->loop);
}

void pump_forget(struct connection *connection) {
    dequeue(&connection->worker->pump, &connection->flows[CLIENT]);
    dequeue(&connection->worker->pump, &connection->flows[SERVER]);
}

static nanos unthrottled_at(const struct connection *connection, enum side side) {
    const struct flow *flow = &connection->flows[side];
    if (!flow->throttled)
        return NEVER;
    const uint64_t bandwidth = bandwidth_of(connection);
    return rate_ready_at(flow->paid_until, bandwidth, throttle_step(bandwidth));
}

nanos pump_deadline(const struct connection *connection) {
    return MIN(unthrottled_at(connection, CLIENT), unthrottled_at(connection, SERVER));
}

void pump_unthrottle(struct connection *connection) {
    const nanos now = worker_now(connection->worker);
    for (enum side side = CLIENT; side <= SERVER; side++) {
        if (unthrottled_at(connection, side) > now)
            continue;
        connection->flows[side].throttled = false;
        connection->channels[side].read_at = now; /* the wait was ours, not the peer's */
    }
    pump_wake(connection);
}

/* How much of `most` the flow may read now. */
static size_t allowance(const struct pump *pump, struct flow *flow, size_t most) {
    struct connection *connection = connection_of(flow);
    if (!can_read(flow))
        return 0;
    const uint64_t bandwidth = bandwidth_of(connection);
    if (bandwidth == 0)
        return most;
    const uint64_t available = rate_available(flow->paid_until, bandwidth, loop_now(pump->loop));
    if (available >= throttle_step(bandwidth))
        return MIN(available, most);
    flow->throttled = true;
    connection_schedule(connection);
    return 0;
}

static void count_read(struct pump *pump, struct flow *flow, size_t length) {
    struct connection *connection = connection_of(flow);
    const nanos now = loop_now(pump->loop);
    if (flow->source == CLIENT)
        tally_add(connection->tally, COUNT_BYTES_IN, length);
    if (bandwidth_of(connection) > 0)
        flow->paid_until = rate_spend(flow->paid_until, bandwidth_of(connection), length, now);

    /* Quick to rise and slow to fall: copying bulk costs far more than splicing a few words. */
    flow->recent = (uint32_t)MAX(length, flow->recent - flow->recent / 4);
    if (MAX(connection->flows[CLIENT].recent, connection->flows[SERVER].recent) < BULK_READ)
        pump->chatter_at = now;
}

static void count_written(struct flow *flow, size_t length) {
    struct connection *connection = connection_of(flow);
    if (target_of(flow) == &connection->channels[CLIENT])
        tally_add(connection->tally, COUNT_BYTES_OUT, length);
}

static size_t flush(struct pump *pump, struct flow *flow) {
    if (!can_write(flow))
        return 0;
    const size_t written = channel_flush(target_of(flow), pump->stock, loop_now(pump->loop));
    count_written(flow, written);
    return written;
}

/* Turns a finished read into the write that passes it on. Returns false if there is none. */
static bool take_read(struct pump *pump, struct move *move, struct transfer *transfer) {
    struct connection *connection = connection_of(move->flow);
    struct channel *source = source_of(move->flow);
    const size_t length =
        channel_note_recv(source, transfer->result, transfer->length, loop_now(pump->loop));
    if (length == 0)
        return false;
    count_read(pump, move->flow, length);
    counter_add(&pump->counts[PUMP_COPIED_BYTES], length);
    if (connection->screened && move->flow->source == CLIENT &&
        !handshake_screen(connection, transfer->data, length)) {
        move->fault = CLOSED_UNTRUSTED_PROXY_HEADER;
        return false;
    }
    /* The FIN is known to follow at once, so it can share the last packet. */
    const bool is_last =
        source->fin_seen && length < transfer->length && bandwidth_of(connection) == 0;
    transfer->fd = target_of(move->flow)->fd;
    transfer->flags = is_last ? MSG_MORE : 0;
    transfer->length = length;
    return true;
}

static void take_write(struct pump *pump, struct move *move, const struct transfer *transfer) {
    struct channel *target = target_of(move->flow);
    const size_t written = channel_note_send(target, transfer->result, loop_now(pump->loop));
    count_written(move->flow, written);
    if (written < transfer->length &&
        stock_append(pump->stock, &target->unsent, transfer->data + written,
                     transfer->length - written) < 0)
        move->fault = CLOSED_NO_RESOURCES;
}

static void run_batch(struct pump *pump, enum transfer_kind kind, struct transfer *transfers,
                      size_t count) {
    const size_t batched = batch_run(&pump->batch, kind, transfers, count);
    counter_add(&pump->counts[PUMP_BATCHED_CALLS], batched);
    counter_add(&pump->counts[PUMP_PLAIN_CALLS], count - batched);
}

/* Does the reads in `transfers`, then writes what they got. Returns the bytes read. */
static size_t copy(struct pump *pump, struct move *const *moves, struct transfer *transfers,
                   size_t count) {
    struct move *writers[BATCH_MAX];
    size_t write_count = 0;
    size_t total = 0;
    run_batch(pump, TRANSFER_RECV, transfers, count);
    for (size_t i = 0; i < count; i++) {
        if (!take_read(pump, moves[i], &transfers[i]))
            continue;
        total += transfers[i].length;
        writers[write_count] = moves[i];
        transfers[write_count++] = transfers[i];
    }
    run_batch(pump, TRANSFER_SEND, transfers, write_count);
    for (size_t i = 0; i < write_count; i++)
        take_write(pump, writers[i], &transfers[i]);
    return total;
}

/* Faults come first: a connection that lost bytes must not pass on an orderly end. */
static void finish(struct move *moves, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (moves[i].fault != 0)
            connection_close(connection_of(moves[i].flow), moves[i].fault);
    for (size_t i = 0; i < count; i++) {
        struct connection *connection = connection_of(moves[i].flow);
        if (connection->state != STATE_CLOSED)
            relay_settle(connection);
        if (connection->state != STATE_CLOSED)
            pump_wake(connection);
    }
}

/* Writes, as one batch, the buffers that these flows' targets have become ready for. */
static void flush_buffers(struct pump *pump, const struct move *moves, size_t count) {
    struct flow *writers[BATCH_MAX];
    struct transfer sends[BATCH_MAX];
    size_t send_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct channel *target = target_of(moves[i].flow);
        if (!can_write(moves[i].flow) || unsent_is_pipe(target->unsent))
            continue;
        struct unsent *unsent = target->unsent;
        writers[send_count] = moves[i].flow;
        sends[send_count++] =
            (struct transfer){target->fd, 0, unsent->data + unsent->offset, unsent->length, 0};
    }
    run_batch(pump, TRANSFER_SEND, sends, send_count);
    for (size_t i = 0; i < send_count; i++) {
        struct channel *target = target_of(writers[i]);
        const size_t written = channel_note_send(target, sends[i].result, loop_now(pump->loop));
        stock_consume(pump->stock, &target->unsent, written);
        count_written(writers[i], written);
    }
}

static void copy_small(struct pump *pump, struct move *moves, size_t count) {
    struct move *readers[BATCH_MAX];
    struct transfer reads[BATCH_MAX];
    size_t read_count = 0;
    for (size_t i = 0; i < count; i++) {
        flush(pump, moves[i].flow);
        const size_t length = allowance(pump, moves[i].flow, SLICE);
        if (length == 0)
            continue;
        readers[read_count] = &moves[i];
        reads[read_count] = (struct transfer){.fd = source_of(moves[i].flow)->fd,
                                              .data = pump->arena + read_count * SLICE_STRIDE,
                                              .length = length};
        read_count++;
    }
    copy(pump, readers, reads, read_count);
}

/* Serves up to `most` flows from the small lane as one batch. Returns how many. */
static size_t serve_batch(struct pump *pump, size_t most) {
    struct move moves[BATCH_MAX];
    size_t count = 0;
    bool has_unsent = false;
    for (size_t expected = 0; count < MIN(most, BATCH_MAX) && expected < BATCH_BYTES; count++) {
        struct flow *flow = dequeue(pump, TAILQ_FIRST(&pump->lanes[LANE_SMALL]));
        if (!flow)
            break;
        moves[count] = (struct move){.flow = flow};
        expected += flow->recent;
        has_unsent |= target_of(flow)->unsent != NULL;
    }
    if (has_unsent)
        flush_buffers(pump, moves, count);
    copy_small(pump, moves, count);
    finish(moves, count);
    return count;
}

/* Gives each flow that is in the small lane now one read. */
static void serve_round(struct pump *pump) {
    size_t left = pump->queued[LANE_SMALL];
    while (left > 0 && pump->queued[LANE_SMALL] > 0)
        left -= serve_batch(pump, left);
}

static size_t splice_through(struct pump *pump, struct flow *flow, size_t length) {
    struct unsent *pipe =
        pump->may_splice && !connection_of(flow)->screened ? stock_take_pipe(pump->stock) : NULL;
    const size_t moved =
        pipe ? channel_splice_in(source_of(flow), pipe, length, loop_now(pump->loop)) : 0;
    if (moved == 0) {
        stock_release(pump->stock, &pipe);
        return 0;
    }
    count_read(pump, flow, moved);
    counter_add(&pump->counts[PUMP_SPLICED_BYTES], moved);
    target_of(flow)->unsent = pipe;
    flush(pump, flow);
    return moved;
}

/* Reading no more than a slow reader has room for leaves nothing behind to hold a pipe. */
static size_t fit_to_target(struct flow *flow, size_t length) {
    const size_t room = channel_room(target_of(flow));
    return MIN(length, room);
}

/* Returns the bytes moved. A splice that yields nothing is followed by a recv(), which says why. */
static size_t serve_bulk_flow(struct pump *pump, struct move *move, size_t most) {
    struct flow *flow = move->flow;
    const size_t flushed = flush(pump, flow);
    size_t length = allowance(pump, flow, most);
    if (length > 0 && counter_get(&pump->stock->pipes_held) >= PIPES_BEFORE_THRIFT)
        length = fit_to_target(flow, length);
    size_t moved = length > 0 ? splice_through(pump, flow, length) : 0;
    move->may_be_empty = moved > 0 && moved < length;
    if (moved == 0 && length > 0 && can_read(flow)) {
        struct transfer transfer = {
            .fd = source_of(flow)->fd, .data = pump->arena, .length = MIN(length, BULK_COPY)};
        moved = copy(pump, &move, &transfer, 1);
    }
    return flushed + moved;
}

/* Only recv() can say whether a short splice has emptied its socket. */
static void peek_after_splices(struct pump *pump, const struct move *moves, size_t count) {
    struct channel *sources[BATCH_MAX];
    struct transfer peeks[BATCH_MAX];
    size_t peek_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!moves[i].may_be_empty)
            continue;
        sources[peek_count] = source_of(moves[i].flow);
        peeks[peek_count] = (struct transfer){sources[peek_count]->fd, MSG_PEEK, pump->arena, 1, 0};
        peek_count++;
    }
    run_batch(pump, TRANSFER_RECV, peeks, peek_count);
    for (size_t i = 0; i < peek_count; i++)
        channel_note_peek(sources[i], peeks[i].result, loop_now(pump->loop));
}

static void serve_bulk(struct pump *pump) {
    const bool has_chatter = loop_now(pump->loop) - pump->chatter_at < CHATTER_MEMORY;
    const size_t budget = has_chatter ? TURN_BYTES_BESIDE_CHATTER : TURN_BYTES;
    struct move moves[BATCH_MAX];
    size_t count = 0;
    for (size_t moved = 0; count < BATCH_MAX && moved < budget; count++) {
        struct flow *flow = dequeue(pump, TAILQ_FIRST(&pump->lanes[LANE_BULK]));
        if (!flow)
            break;
        moves[count] = (struct move){.flow = flow};
        moved += serve_bulk_flow(pump, &moves[count], budget);
    }
    peek_after_splices(pump, moves, count);
    finish(moves, count);
}

static bool run(struct io_step *step) {
    struct pump *pump = container_of(step, struct pump, step);
    for (unsigned i = 0; i < pump->reads_per_turn && pump->queued[LANE_SMALL] > 0; i++)
        serve_round(pump);
    if (pump->queued[LANE_BULK] > 0)
        serve_bulk(pump);
    return pump->queued[LANE_SMALL] > 0 || pump->queued[LANE_BULK] > 0;
}

int pump_init(struct pump *pump, struct loop *loop, struct stock *stock) {
    *pump = (struct pump){.step.run = run, .loop = loop, .stock = stock, .reads_per_turn = 1};
    TAILQ_INIT(&pump->lanes[LANE_SMALL]);
    TAILQ_INIT(&pump->lanes[LANE_BULK]);
    loop_set_io_step(loop, &pump->step);
    /* Only the pages that reads reach are ever backed by memory. */
    pump->arena = malloc(BATCH_MAX * SLICE_STRIDE);
    return pump->arena ? 0 : -ENOMEM;
}

void pump_tune(struct pump *pump, const struct tuning_config *tuning) {
    pump->reads_per_turn = tuning->reads_per_turn;
    pump->may_splice = tuning->splice != FEATURE_OFF;
    if (tuning->io_uring == FEATURE_OFF) {
        batch_close_ring(&pump->batch);
        return;
    }
    const int result = batch_open_ring(&pump->batch);
    if (result < 0)
        log_warning_once("io_uring is not available (%s); using plain system calls",
                         strerror(-result));
}
