#include "net/pump.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* Reads of this size and up cost less through a pipe than copied. */
#define BULK_READ (48 * KIB)

/* One read in a batch. The odd stride keeps short messages out of each other's cache sets. */
#define SLICE (64 * KIB)
#define SLICE_STRIDE (SLICE + 5 * CACHE_LINE)

/* A batch that is expected to read more than this would fall out of the cache before its writes. */
#define BATCH_BYTES (256 * KIB)

/* One bulk read without a pipe. */
#define BULK_COPY (256 * KIB)

_Static_assert(BULK_COPY <= BATCH_MAX * SLICE, "it has the arena and the room of one batch");

/* Once slow readers hold this many pipes, it pays to ask a socket for its room before reading. */
#define PIPE_PRESSURE 4

/* What bulk flows may move in a turn: much less while small messages would have to wait for it. */
#define TURN_BYTES PIPE_CAPACITY
#define TURN_BYTES_BESIDE_SMALL_TRAFFIC (128 * KIB)
#define SMALL_TRAFFIC_WINDOW (50 * MILLISECOND)

const char *const pump_counter_names[PUMP_COUNTERS] = {"batched_calls", "plain_calls",
                                                       "copied_bytes", "spliced_bytes"};

enum lane {
    LANE_SMALL,
    LANE_BULK,
};

/* Calls that go as one batch, and the flow that each is for. */
struct calls {
    size_t count;
    struct pump_result *results[BATCH_MAX];
    struct transfer transfers[BATCH_MAX];
};

static struct channel *source_of(struct flow *flow) {
    return &flow_duplex(flow)->channels[flow->source];
}

static struct channel *target_of(struct flow *flow) {
    return &flow_duplex(flow)->channels[flow->target];
}

static bool can_read(struct flow *flow) {
    const struct channel *source = source_of(flow);
    const struct channel *target = target_of(flow);
    return source->readable && source->input == INPUT_OPEN && flow->allowance > 0 &&
           !target->output && target->writable && target->error == 0;
}

static bool can_write(struct flow *flow) {
    const struct channel *target = target_of(flow);
    return target->output && target->writable && target->error == 0;
}

static struct flow *dequeue(struct pump *pump, struct flow *flow) {
    if (flow && flow->queued) {
        flow->queued = false;
        TAILQ_REMOVE(&pump->lanes[flow->lane], flow, link);
        pump->queued[flow->lane]--;
    }
    return flow;
}

void pump_wake(struct pump *pump, struct duplex *duplex) {
    for (struct flow *flow = duplex->flows; flow <= &duplex->flows[SERVER]; flow++) {
        if (flow->queued || !(can_read(flow) || can_write(flow)))
            continue;
        flow->queued = true;
        flow->lane = flow->recent >= BULK_READ ? LANE_BULK : LANE_SMALL;
        TAILQ_INSERT_TAIL(&pump->lanes[flow->lane], flow, link);
        pump->queued[flow->lane]++;
        loop_stay_awake(pump->loop);
    }
}

void pump_forget(struct pump *pump, struct duplex *duplex) {
    dequeue(pump, &duplex->flows[CLIENT]);
    dequeue(pump, &duplex->flows[SERVER]);
}

static void add_call(struct calls *calls, struct pump_result *result, struct transfer transfer) {
    calls->results[calls->count] = result;
    calls->transfers[calls->count++] = transfer;
}

static void run_calls(struct pump *pump, enum transfer_kind kind, struct calls *calls) {
    const size_t batched = batch_run(&pump->batch, kind, calls->transfers, calls->count);
    counter_add(&pump->counts[PUMP_BATCHED_CALLS], batched);
    counter_add(&pump->counts[PUMP_PLAIN_CALLS], calls->count - batched);
}

static void count_read(struct pump *pump, struct flow *flow, size_t length,
                       enum pump_counter path) {
    const struct flow *flows = flow_duplex(flow)->flows;
    counter_add(&pump->counts[path], length);

    /* Quick to rise and slow to fall: copying bulk costs far more than splicing a few words. */
    flow->recent = MAX(length, (size_t)(flow->recent - flow->recent / 4));
    if (MAX(flows[CLIENT].recent, flows[SERVER].recent) < (int)BULK_READ)
        pump->small_traffic_at = loop_now(pump->loop);
}

static void flush(struct pump *pump, struct pump_result *result) {
    struct channel *target = target_of(result->flow);
    const uint64_t before = target->bytes_written;
    if (can_write(result->flow))
        channel_flush(target, pump->buffers, loop_now(pump->loop));
    result->written += target->bytes_written - before;
}

/* Returns the bytes that the socket took. */
static size_t finish_write(struct pump *pump, struct pump_result *result, ssize_t outcome) {
    struct channel *target = target_of(result->flow);
    const uint64_t before = target->bytes_written;
    const size_t taken = channel_finish_write(target, outcome, loop_now(pump->loop));
    result->written += target->bytes_written - before;
    return taken;
}

/* Gives the transfer the pump's room from `used` on. As in the arena, few pages are ever backed. */
static int lend_room(struct pump *pump, struct transfer *transfer, size_t used) {
    if (!pump->room && !(pump->room = malloc(BATCH_MAX * TRANSPORT_ROOM(SLICE))))
        return -ENOMEM;
    transfer->room = pump->room + used;
    return 0;
}

/* Turns a finished read into the write that passes it on. Returns whether there is one. */
static bool read_into_write(struct pump *pump, struct pump_result *result,
                            struct transfer *transfer) {
    struct flow *flow = result->flow;
    struct channel *source = source_of(flow);
    /* The FIN is known to follow at once, so it can share the last packet. */
    const bool is_last = source->fin_seen && transfer->result < (ssize_t)transfer->length &&
                         flow->allowance == FLOW_UNLIMITED;
    result->failed = source;
    result->error = channel_finish_read(source, transfer, loop_now(pump->loop));
    if (transfer->result > 0)
        count_read(pump, flow, (size_t)transfer->result, PUMP_COPIED_BYTES);
    result->read += transfer->length;
    if (result->error < 0 || transfer->length == 0)
        return false;
    transfer->flags = is_last ? MSG_MORE : 0;
    result->failed = target_of(flow);
    result->error = channel_prepare_write(target_of(flow), transfer);
    return result->error == 0 && transfer->length > 0;
}

/* Does the reads, then writes what they got. What a socket does not take becomes its output. */
static void copy(struct pump *pump, struct calls *calls) {
    run_calls(pump, TRANSFER_RECV, calls);
    const size_t read_count = calls->count;
    calls->count = 0;
    for (size_t i = 0, room_used = 0; i < read_count; i++) {
        struct pump_result *result = calls->results[i];
        struct transfer *transfer = &calls->transfers[i];
        if (source_of(result->flow)->transport || target_of(result->flow)->transport)
            result->error = lend_room(pump, transfer, room_used);
        if (result->error < 0 || !read_into_write(pump, result, transfer))
            continue;
        if (transfer->room)
            room_used = (size_t)(transfer->room - pump->room);
        add_call(calls, result, *transfer);
    }

    run_calls(pump, TRANSFER_SEND, calls);
    for (size_t i = 0; i < calls->count; i++) {
        struct pump_result *result = calls->results[i];
        const struct transfer *send = &calls->transfers[i];
        struct channel *target = target_of(result->flow);
        const size_t written = finish_write(pump, result, send->result);
        if (written < send->length)
            result->error = output_append(pump->buffers, &target->output, send->data + written,
                                          send->length - written);
    }
}

/* Were the process stopped in this turn, a peer's silence starts at the write, not at the turn. */
static void report(struct pump *pump, const struct pump_result *results, size_t count) {
    const nanos now = loop_clock(pump->loop);
    for (size_t i = 0; i < count; i++)
        if (results[i].written > 0)
            target_of(results[i].flow)->written_at = now;
    pump->report(results, count);
}

/* Writes, as one batch, the buffers that these flows' targets have become ready for. */
static void flush_buffers(struct pump *pump, struct pump_result *results, size_t count) {
    struct calls sends;
    sends.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct channel *target = target_of(results[i].flow);
        struct output *output = target->output;
        if (can_write(results[i].flow) && !output_is_pipe(output))
            add_call(&sends, &results[i],
                     (struct transfer){.fd = target->fd,
                                       .data = output->data + output->offset,
                                       .length = output->length});
    }
    run_calls(pump, TRANSFER_SEND, &sends);
    for (size_t i = 0; i < sends.count; i++) {
        struct channel *target = target_of(sends.results[i]->flow);
        const size_t written = finish_write(pump, sends.results[i], sends.transfers[i].result);
        output_consume(pump->buffers, &target->output, written);
    }
}

/* Serves up to `most` flows from the small lane as one batch. Returns how many. */
static size_t serve_small(struct pump *pump, size_t most) {
    struct pump_result results[BATCH_MAX];
    size_t count = 0;
    bool has_output = false;
    for (size_t expected = 0; count < MIN(most, BATCH_MAX) && expected < BATCH_BYTES; count++) {
        struct flow *flow = dequeue(pump, TAILQ_FIRST(&pump->lanes[LANE_SMALL]));
        if (!flow)
            break;
        results[count] = (struct pump_result){.flow = flow};
        expected += flow->recent;
        has_output |= target_of(flow)->output != NULL;
    }
    if (has_output)
        flush_buffers(pump, results, count);

    struct calls reads;
    reads.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct flow *flow = results[i].flow;
        flush(pump, &results[i]);
        if (can_read(flow))
            add_call(&reads, &results[i],
                     (struct transfer){.fd = source_of(flow)->fd,
                                       .data = pump->arena + reads.count * SLICE_STRIDE,
                                       .length = MIN(SLICE, flow->allowance)});
    }
    copy(pump, &reads);
    report(pump, results, count);
    return count;
}

/* Returns the bytes that it read. */
static size_t splice_through(struct pump *pump, struct pump_result *result, size_t length) {
    struct channel *source = source_of(result->flow), *target = target_of(result->flow);
    const bool may_splice = pump->may_splice && !source->transport && !target->transport;
    struct output *pipe = may_splice ? buffer_pool_take_pipe(pump->buffers) : NULL;
    const size_t moved = pipe ? channel_splice_in(source, pipe, length, loop_now(pump->loop)) : 0;
    if (moved == 0) {
        output_release(pump->buffers, &pipe);
        return 0;
    }
    count_read(pump, result->flow, moved, PUMP_SPLICED_BYTES);
    result->read += moved;
    target->output = pipe;
    flush(pump, result);
    return moved;
}

/*
 * A splice that yields nothing is followed by a recv(), which says why. Only a recv() can say
 * whether a short one has emptied its socket, so that adds a peek to `peeks`.
 */
static void serve_bulk_flow(struct pump *pump, struct pump_result *result, size_t most,
                            struct calls *peeks) {
    struct flow *flow = result->flow;
    const int fd = source_of(flow)->fd;
    size_t length = can_read(flow) ? MIN(most, flow->allowance) : 0;
    /* Reading no more than a slow reader has room for leaves nothing behind to hold a pipe. */
    if (length > 0 && counter_get(&pump->buffers->pipes_held) >= PIPE_PRESSURE) {
        const size_t room = channel_room(target_of(flow));
        length = MIN(length, room);
    }
    const size_t moved = length > 0 ? splice_through(pump, result, length) : 0;
    if (moved > 0 && moved < length) {
        add_call(peeks, result,
                 (struct transfer){.fd = fd, .flags = MSG_PEEK, .data = pump->arena, .length = 1});
    } else if (moved == 0 && length > 0 && can_read(flow)) {
        struct calls read;
        read.count = 0;
        add_call(
            &read, result,
            (struct transfer){.fd = fd, .data = pump->arena, .length = MIN(length, BULK_COPY)});
        copy(pump, &read);
    }
}

static void serve_bulk(struct pump *pump) {
    const nanos now = loop_now(pump->loop);
    const bool has_small_traffic = now - pump->small_traffic_at < SMALL_TRAFFIC_WINDOW;
    const size_t budget = has_small_traffic ? TURN_BYTES_BESIDE_SMALL_TRAFFIC : TURN_BYTES;
    struct pump_result results[BATCH_MAX];
    struct calls peeks;
    size_t count = peeks.count = 0;
    for (size_t moved = 0; count < BATCH_MAX && moved < budget; count++) {
        struct flow *flow = dequeue(pump, TAILQ_FIRST(&pump->lanes[LANE_BULK]));
        if (!flow)
            break;
        struct pump_result *result = &results[count];
        *result = (struct pump_result){.flow = flow};
        flush(pump, result);
        moved += result->written;
        serve_bulk_flow(pump, result, budget, &peeks);
        moved += result->read;
    }
    run_calls(pump, TRANSFER_RECV, &peeks);
    for (size_t i = 0; i < peeks.count; i++)
        channel_finish_peek(source_of(peeks.results[i]->flow), peeks.transfers[i].result, now);
    report(pump, results, count);
}

/* Each round gives one read to every flow that is in the small lane at its start. */
static bool run(struct io_step *step) {
    struct pump *pump = container_of(step, struct pump, step);
    for (unsigned round = 0; round < pump->reads_per_turn && pump->queued[LANE_SMALL] > 0; round++)
        for (size_t left = pump->queued[LANE_SMALL]; left > 0 && pump->queued[LANE_SMALL] > 0;)
            left -= serve_small(pump, left);
    if (pump->queued[LANE_BULK] > 0)
        serve_bulk(pump);
    return pump->queued[LANE_SMALL] > 0 || pump->queued[LANE_BULK] > 0;
}

int pump_init(struct pump *pump, struct buffer_pool *buffers, pump_report *report_to) {
    *pump = (struct pump){.step.run = run,
                          .loop = buffers->loop,
                          .buffers = buffers,
                          .report = report_to,
                          .reads_per_turn = 1};
    TAILQ_INIT(&pump->lanes[LANE_SMALL]);
    TAILQ_INIT(&pump->lanes[LANE_BULK]);
    loop_set_io_step(pump->loop, &pump->step);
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
