#include "connection/sampler.h"

#include <xxhash.h>

#include "connection/worker.h"
#include "pool/pool.h"

#define TICK (100 * MILLISECOND)
#define WAITS_PER_TICK 8
#define SAMPLES_KEPT 1024

/* A slot's sockets are read no more often than this, and once more at the close. */
#define LOOK_INTERVAL (500 * MILLISECOND)

/* What has happened since a look that is older than this is not recent. */
#define LOOK_LIFETIME (2 * SECOND)

/*
 * A delayed ACK often draws a needless loss probe. Retransmissions count only if the socket has
 * waited for about as long as a real loss takes, or if its SYN was among them.
 */
#define LOSS_WAIT_MIN (150 * MILLISECOND)
#define SYN_TIMEOUT SECOND

/* Some peer always limits a bulk transfer. Only one that takes less than this is slow. */
#define SLOW_READER_BYTES_PER_SECOND (4.0 * MIB)

_Static_assert(SAMPLER_TICKS > SAMPLE_WINDOW / TICK, "the ticks cover the window");

uint64_t sample_listener_key(const char *name) {
    return XXH3_64bits(name, strlen(name));
}

struct sample sample_of(const struct connection *connection) {
    const nanos now = worker_now(connection->worker);
    struct sample sample = {.at = now,
                            .id = connection->id,
                            .listener = sample_listener_key(connection->terms->name),
                            .server = connection->server ? connection->server->id : 0,
                            .client = connection->client,
                            .is_new = now - connection->started < SAMPLE_WINDOW};
    sample.client.ip = connection_client_ip(connection);
    return sample;
}

bool connection_read_path(const struct connection *connection, enum side side,
                          struct tcp_path *path) {
    const struct channel *channel = &connection->io.channels[side];
    return channel->fd >= 0 && !channel->is_unix && tcp_path_read(channel->fd, path) == 0;
}

static void keep(struct sampler *sampler, const struct sample *sample) {
    if (sampler->samples || (sampler->samples = malloc(SAMPLES_KEPT * sizeof *sample)))
        sampler->samples[sampler->sample_count++ % SAMPLES_KEPT] = *sample;
}

/* A timer is late by as long as an event would have waited, whatever held the worker up. */
static void on_tick(struct timer *timer) {
    struct sampler *sampler = container_of(timer, struct sampler, tick);
    const struct worker *worker = container_of(sampler, struct worker, sampler);
    const nanos now = worker_now(worker);
    const nanos late = MAX(now - sampler->tick_at - MILLISECOND, 0); /* epoll rounds up to that */
    const nanos cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    const uint64_t bytes = counter_get(&worker->pump.counts[PUMP_COPIED_BYTES]) +
                           counter_get(&worker->pump.counts[PUMP_SPLICED_BYTES]);
    const size_t index = sampler->tick_count++ % SAMPLER_TICKS;
    sampler->ticks[index].at = now;
    sampler->ticks[index].load =
        (struct worker_load){late, late, 1, cpu - sampler->cpu, bytes - sampler->bytes};
    sampler->cpu = cpu;
    sampler->bytes = bytes;
    sampler->tick_at = 0;
    sampler->waits_sampled = 0;
}

static void start_tick(struct worker *worker) {
    struct sampler *sampler = &worker->sampler;
    if (sampler->tick_at != 0)
        return;
    sampler->tick.fire = on_tick;
    sampler->tick_at = worker_now(worker) + TICK;
    loop_set_timer(worker->loop, &sampler->tick, sampler->tick_at);
}

/* Ids that reach one worker may be evenly spaced, so they are scattered by the golden ratio. */
static struct sampler_slot *slot_for(struct sampler *sampler, uint64_t id) {
    return &sampler->slots[id * 0x9e3779b97f4a7c15 >> (64 - SAMPLER_SLOT_BITS)];
}

static void compare(struct leg_sample *leg, const struct tcp_totals *before,
                    const struct tcp_totals *after, nanos time, bool may_have_lost_syn) {
    leg->segments = after->segments - before->segments;
    leg->received = after->received - before->received;
    leg->out_of_order = after->out_of_order - before->out_of_order;
    if (after->sending - before->sending >= LOSS_WAIT_MIN ||
        (may_have_lost_syn && before->segments == 0))
        leg->retransmissions = after->retransmissions - before->retransmissions;
    leg->is_stalled = time >= LOOK_INTERVAL &&
                      after->window_limited - before->window_limited >= time - time / 10 &&
                      (double)(after->bytes_acked - before->bytes_acked) <
                          SLOW_READER_BYTES_PER_SECOND * clock_seconds(time);
}

static void look(struct sampler_slot *slot, const struct connection *connection) {
    struct sample sample = sample_of(connection);
    const nanos time = sample.at - slot->looked_at;
    const bool has_baseline = slot->id == connection->id && time < LOOK_LIFETIME;
    for (enum side side = CLIENT; side <= SERVER; side++) {
        struct tcp_path path;
        if (!connection_read_path(connection, side, &path))
            continue;
        sample.legs[side].round_trip = path.round_trip;
        sample.legs[side].ack_time = path.ack_time;
        if (has_baseline)
            compare(&sample.legs[side], &slot->legs[side], &path.totals, time,
                    side == SERVER && connection->connect_time >= SYN_TIMEOUT);
        slot->legs[side] = path.totals;
    }
    slot->is_served = slot->id == connection->id;
    slot->id = connection->id;
    slot->looked_at = sample.at;
    keep(&connection->worker->sampler, &sample);
}

/* A new connection's totals count from zero, which saves a look. */
static void take_turn(struct sampler_slot *slot, const struct connection *connection, nanos now) {
    const bool is_own = slot->id == connection->id;
    if (!is_own && !slot->is_served && now - slot->looked_at < LOOK_LIFETIME)
        return;
    if (!is_own && now - connection->started < LOOK_LIFETIME)
        *slot = (struct sampler_slot){.id = connection->id, .looked_at = now};
    else
        look(slot, connection);
}

void sampler_observe(struct sampler *sampler, const struct pump_result *results, size_t count) {
    struct worker *worker = container_of(sampler, struct worker, sampler);
    const nanos now = worker_now(worker);
    start_tick(worker);
    for (size_t i = 0; i < count; i++) {
        const struct connection *connection =
            container_of(flow_duplex(results[i].flow), struct connection, io);
        struct sampler_slot *slot = slot_for(sampler, connection->id);
        if (now - slot->looked_at >= LOOK_INTERVAL)
            take_turn(slot, connection, now);
    }
}

static void keep_wait(const struct connection *connection, nanos time, bool was_refused) {
    struct sampler *sampler = &connection->worker->sampler;
    start_tick(connection->worker);
    if (sampler->waits_sampled++ >= WAITS_PER_TICK)
        return;
    struct sample sample = sample_of(connection);
    sample.pool = (uintptr_t)connection->setup->pool;
    sample.queued = time;
    sample.was_refused = was_refused;
    keep(sampler, &sample);
}

void sampler_note_queued(const struct connection *connection, nanos time) {
    if (time >= QUEUE_TIME_MIN)
        keep_wait(connection, time, false);
}

void sampler_note_close(const struct connection *connection, enum counter_id reason) {
    struct sampler_slot *slot = slot_for(&connection->worker->sampler, connection->id);
    start_tick(connection->worker); /* handshakes alone can keep a worker busy */
    if (reason == CLOSED_NO_SERVER || reason == CLOSED_CONNECT_FAILED)
        keep_wait(connection, 0, true);
    else if (slot->id == connection->id &&
             worker_now(connection->worker) - slot->looked_at < LOOK_LIFETIME)
        look(slot, connection);
}

struct worker_load sampler_read(const struct sampler *sampler, nanos now,
                                void (*take)(void *context, const struct sample *sample),
                                void *context) {
    for (size_t i = 0; i < MIN(sampler->sample_count, SAMPLES_KEPT); i++)
        if (now - sampler->samples[i].at < SAMPLE_WINDOW)
            take(context, &sampler->samples[i]);
    struct worker_load sum = {0};
    for (size_t i = 0; i < MIN(sampler->tick_count, SAMPLER_TICKS); i++) {
        const struct worker_load *load = &sampler->ticks[i].load;
        if (now - sampler->ticks[i].at < SAMPLE_WINDOW)
            sum = (struct worker_load){sum.late + load->late, MAX(sum.latest, load->latest),
                                       sum.ticks + 1, sum.cpu + load->cpu, sum.bytes + load->bytes};
    }
    return sum;
}
