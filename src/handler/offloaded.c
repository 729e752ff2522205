#include "handler/offloaded.h"

#include "connection/trace.h"
#include "connection/worker.h"
#include "net/socket.h"
#include "offload/offer.h"
#include "offload/offload.h"

/* A connection that ends sooner would not earn back the cost of the offer. */
#define OFFER_AGE (100 * MILLISECOND)

/* The record is read this often, and once it has been quiet for a while, that often. */
#define POLL_BUSY (250 * MILLISECOND)
#define POLL_QUIET SECOND
#define POLL_DRAINING (10 * MILLISECOND)

/* If the hooks have not seen both legs this long after so many reads, its packets bypass them. */
#define READS_TO_BE_SEEN 4
#define TIME_TO_BE_SEEN SECOND

/* The program's clock moves in ticks of up to this. */
#define CLOCK_TICK (10 * MILLISECOND)

/* Long enough for a socket to send a probe. */
#define ROUTE_CHECK_TIME (1500 * MILLISECOND)

/* Without keepalive, how long Linux lets a peer leave bytes unacknowledged. */
#define RETRANSMISSION_TIMEOUT (15 * MINUTE)

/* What the record said of a leg when it was last read. */
struct leg_seen {
    uint64_t forwarded;
    int64_t heard_at;
    int64_t spoke_at;
    int64_t accepted_at;
    uint32_t retransmissions;
    nanos silent_since;
};

struct offloaded {
    struct connection *connection;
    struct offload_record *record;
    struct task news;
    struct timer poll;
    uint32_t slot;
    uint32_t reads;
    nanos seen_by;
    nanos read_at; /* the record */
    nanos checks_routes_until;
    struct leg_seen legs[2];
};

#define OBJECT struct offloaded
#define LEG_FIELDS(tag, leg)                                                                       \
    STATE_NUMBER(tag, legs[leg].forwarded), STATE_TIME((tag) + 1, legs[leg].heard_at),             \
        STATE_TIME((tag) + 2, legs[leg].spoke_at), STATE_TIME((tag) + 3, legs[leg].accepted_at),   \
        STATE_NUMBER((tag) + 4, legs[leg].retransmissions),                                        \
        STATE_TIME((tag) + 5, legs[leg].silent_since)
static const struct state_field offloaded_fields[] = {
    STATE_NUMBER(1, slot),  STATE_TIME(2, read_at), STATE_TIME(3, checks_routes_until),
    LEG_FIELDS(16, CLIENT), LEG_FIELDS(32, SERVER), {0},
};
#undef OBJECT

static struct offload *offload_of(const struct connection *connection) {
    return connection->worker->workers->offload;
}

static struct offloaded *offloaded_of(const struct connection *connection) {
    const struct relay *relay = pipeline_context(connection);
    return container_of(offload_of(connection)->table.owners[relay->slot].news, struct offloaded,
                        news);
}

/* A connection counts for its first reason only. */
static void keep_on_sockets(struct connection *connection, enum kept_reason reason,
                            enum offer next) {
    struct relay *relay = pipeline_context(connection);
    if (relay->offload != OFFER_POSTPONED)
        offload_of(connection)->kept[reason]++;
    relay->offload = next;
}

static void release(struct offloaded *offloaded) {
    struct connection *connection = offloaded->connection;
    struct relay *relay = pipeline_context(connection);
    loop_set_timer(connection->worker->loop, &offloaded->poll, NEVER);
    table_release(&offload_of(connection)->table, offloaded->slot, worker_now(connection->worker));
    relay->offload = OFFER_NOT_POSSIBLE;
    free(offloaded);
}

/* The sockets do not hear the forwarded traffic, so they would give up on a peer too soon. */
static void set_probes(struct connection *connection, nanos period) {
    for (enum side side = CLIENT; side <= SERVER; side++)
        socket_probe_without_timeout(connection_channel(connection, side)->fd, period);
}

static bool has_escaped_hooks(const struct offloaded *offloaded, nanos now) {
    bool is_known = true;
    for (enum side side = CLIENT; side <= SERVER; side++)
        is_known &= shared_get(offloaded->record->legs[side].own_packets) > 0 &&
                    shared_get(offloaded->record->legs[side].was_heard);
    return !is_known && offloaded->reads >= READS_TO_BE_SEEN && now >= offloaded->seen_by;
}

/* Returns whether the kernel has taken it. If it never will, `offloaded` is gone. */
static bool settle_offer(struct offloaded *offloaded) {
    struct connection *connection = offloaded->connection;
    struct offload_record *record = offloaded->record;
    struct relay *relay = pipeline_context(connection);
    const nanos now = worker_now(connection->worker);
    if (has_escaped_hooks(offloaded, now) &&
        record_change_state(record, RECORD_OFFERED, RECORD_DECLINED))
        shared_set(record->kept_for, KEPT_PATH);
    const enum record_state state = shared_get(record->state);
    if (state == RECORD_DECLINED) {
        const enum kept_reason reason = shared_get(record->kept_for);
        release(offloaded);
        keep_on_sockets(connection, reason < KEPT_REASONS ? reason : KEPT_NOT, OFFER_NOT_POSSIBLE);
    }
    if (state < RECORD_FORWARDED)
        return false;
    relay->offload = OFFER_TAKEN;
    offload_of(connection)->forwarded++;
    offload_of(connection)->handed_over++;
    offloaded->legs[CLIENT].silent_since = offloaded->legs[SERVER].silent_since = now;
    set_probes(connection, connection->terms->keepalive);
    return true;
}

/* If the program's stamp has moved, so does ours. A time namespace sets the two clocks apart. */
static void follow_stamp(const struct offloaded *offloaded, int64_t stamp, int64_t *seen,
                         nanos *time) {
    const nanos now = worker_now(offloaded->connection->worker);
    if (stamp != *seen)
        *time = MAX(*time, MIN(MAX(stamp + CLOCK_TICK, offloaded->read_at), now));
    *seen = stamp;
}

/* What goes to `side`. Bytes count when they first pass, and its end once that is acknowledged. */
static void follow_direction(struct offloaded *offloaded, enum side side) {
    struct connection *connection = offloaded->connection;
    const struct leg *to = &offloaded->record->legs[side], *from = &offloaded->record->legs[!side];
    struct channel *target = connection_channel(connection, side);
    struct channel *source = connection_channel(connection, !side);
    struct leg_seen *seen = &offloaded->legs[side];

    /* The program writes on meanwhile. Read in this order, `ack` is never past `sent`. */
    const struct leg acked = {.ack = shared_get(to->ack)};
    struct leg sent = {.sent = shared_get(from->sent), .sequence_offset = from->sequence_offset};
    sent.has_fin = shared_get(from->has_fin) && sent.sent == shared_get(from->fin_end);
    sent.fin_end = sent.sent;
    const uint64_t forwarded =
        acked.ack - to->ack_at_switch + leg_in_flight(&sent, &acked) - sent.has_fin;
    const uint64_t bytes = MAX(forwarded, seen->forwarded) - seen->forwarded;
    seen->forwarded += bytes;
    source->bytes_read += bytes;
    target->bytes_written += bytes;
    counters_add(connection_counters(connection), side == SERVER ? COUNT_BYTES_IN : COUNT_BYTES_OUT,
                 bytes);
    counter_add(&connection_traffic(connection)
                     ->values[side == SERVER ? TRAFFIC_BYTES_SENT : TRAFFIC_BYTES_RECEIVED],
                bytes);
    if (leg_has_delivered_fin(&sent, &acked)) {
        source->input = INPUT_ENDED;
        target->shut = true;
    }
    target->writable = shared_get(to->window) >= to->mss;
    follow_stamp(offloaded, shared_get(to->heard_at), &seen->heard_at, &seen->silent_since);
    follow_stamp(offloaded, shared_get(to->spoke_at), &seen->spoke_at, &target->read_at);
    follow_stamp(offloaded, shared_get(to->accepted_at), &seen->accepted_at, &target->written_at);
}

/* As long as a socket's own keepalive would take to give up. */
static bool has_vanished(const struct offloaded *offloaded, enum side side) {
    const struct connection *connection = offloaded->connection;
    const struct leg *legs = offloaded->record->legs;
    const nanos silence = worker_now(connection->worker) - offloaded->legs[side].silent_since;
    return connection->terms->keepalive > 0
               ? silence >= socket_keepalive_timeout(connection->terms->keepalive)
               : silence >= RETRANSMISSION_TIMEOUT &&
                     leg_in_flight(&legs[!side], &legs[side]) > 0 &&
                     worker_now(connection->worker) - connection_progress_at(connection) >=
                         RETRANSMISSION_TIMEOUT;
}

/* A socket's own error counts for nothing after an orderly end: a reused port causes one. */
static void follow_ending(struct offloaded *offloaded, enum record_state state) {
    for (enum side side = CLIENT; side <= SERVER; side++) {
        struct channel *channel = connection_channel(offloaded->connection, side);
        if (state == RECORD_FINISHED || state == RECORD_ENDED) {
            channel->error = 0;
            channel->input = INPUT_ENDED;
            channel->shut = true;
        } else if (state == RECORD_CUT && shared_get(offloaded->record->reset_by) == side + 1) {
            channel->error = ECONNRESET;
        } else if (channel->error == 0 && has_vanished(offloaded, side)) {
            channel->error = ETIMEDOUT;
        }
        if (channel->error != 0)
            channel->input = INPUT_CUT;
    }
}

bool offloaded_refresh(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    if (connection->setup || !relay_has_record(relay))
        return false;
    struct offloaded *offloaded = offloaded_of(connection);
    if (relay->offload == OFFER_MADE && !settle_offer(offloaded))
        return false;
    const enum record_state state = shared_get(offloaded->record->state);
    follow_direction(offloaded, CLIENT);
    follow_direction(offloaded, SERVER);
    follow_ending(offloaded, state);
    relay->client_spoke_last = shared_get(offloaded->record->last_speaker) == CLIENT;
    offloaded->read_at = worker_now(connection->worker);
    trace_note(connection, TRACE_TRAFFIC, NULL);
    return true;
}

/*
 * Retransmissions that bring no progress may mean that a route or a neighbour has changed. The
 * program learns the new one from the next packet of our socket, so that is made to send a probe.
 */
static void check_routes(struct offloaded *offloaded) {
    struct connection *connection = offloaded->connection;
    const nanos now = worker_now(connection->worker);
    bool is_stuck = false;
    for (enum side side = CLIENT; side <= SERVER; side++) {
        const uint32_t count = shared_get(offloaded->record->legs[side].retransmissions);
        is_stuck |= count != offloaded->legs[side].retransmissions &&
                    now - connection_channel(connection, !side)->written_at >= POLL_BUSY / 2;
        offloaded->legs[side].retransmissions = count;
    }
    if (is_stuck) {
        set_probes(connection, SECOND);
        offloaded->checks_routes_until = now + ROUTE_CHECK_TIME;
    } else if (offloaded->checks_routes_until != 0 && now >= offloaded->checks_routes_until) {
        set_probes(connection, connection->terms->keepalive);
        offloaded->checks_routes_until = 0;
    }
}

/* Polls fall on whole periods, so that one wake-up serves all of a worker's connections. */
static void schedule_poll(struct offloaded *offloaded) {
    const struct connection *connection = offloaded->connection;
    const nanos now = worker_now(connection->worker);
    const nanos period = connection->drain_at <= now                             ? POLL_DRAINING
                         : now - connection_progress_at(connection) < POLL_QUIET ? POLL_BUSY
                                                                                 : POLL_QUIET;
    loop_set_timer(connection->worker->loop, &offloaded->poll, (now / period + 1) * period);
}

static void let_relay_act(struct connection *connection) {
    pipeline_timeout(connection);
    connection_schedule(connection);
}

static void on_news(struct task *task) {
    let_relay_act(container_of(task, struct offloaded, news)->connection);
}

static void on_poll(struct timer *timer) {
    struct offloaded *offloaded = container_of(timer, struct offloaded, poll);
    struct connection *connection = offloaded->connection;
    if (!offloaded_refresh(connection)) {
        if (relay_has_record(pipeline_context(connection)))
            schedule_poll(offloaded);
        return;
    }
    check_routes(offloaded);
    schedule_poll(offloaded);
    const struct channel *channels = connection->io.channels;
    if (channels[CLIENT].input != INPUT_OPEN || channels[SERVER].input != INPUT_OPEN ||
        connection->drain_at != NEVER)
        let_relay_act(connection);
}

static struct offloaded *offloaded_new(struct connection *connection) {
    struct offloaded *offloaded = malloc(sizeof *offloaded);
    if (offloaded)
        *offloaded = (struct offloaded){.connection = connection,
                                        .news.run = on_news,
                                        .poll.fire = on_poll,
                                        .read_at = worker_now(connection->worker)};
    return offloaded;
}

static struct record_owner as_owner(struct offloaded *offloaded) {
    return (struct record_owner){offloaded->connection->worker->loop, &offloaded->news};
}

static void begin(struct offloaded *offloaded) {
    struct relay *relay = pipeline_context(offloaded->connection);
    relay->slot = offloaded->slot;
    offloaded->record = &offload_of(offloaded->connection)->table.records[offloaded->slot];
    schedule_poll(offloaded);
}

/* What speaks against it for now, without a look at the sockets. */
static enum kept_reason find_obstacle(const struct connection *connection) {
    const struct offload *offload = offload_of(connection);
    const struct channel *client = &connection->io.channels[CLIENT];
    const struct channel *server = &connection->io.channels[SERVER];
    if (server->transport || (client->transport && client->transport->type->encode))
        return KEPT_TLS;
    if (connection->terms->bandwidth > 0)
        return KEPT_BANDWIDTH;
    if (client->is_unix || server->is_unix)
        return KEPT_LOCAL;
    if (client->input != INPUT_OPEN || server->input != INPUT_OPEN)
        return KEPT_HALF_CLOSED;
    if (offload->status != OFFLOAD_READY)
        return KEPT_UNAVAILABLE;
    if (client->transport) /* its first bytes may yet be a PROXY header that must not pass */
        return KEPT_ACCEPT_PROXY;
    return offload->table.used >= offload->table.limit ? KEPT_TABLE_FULL : KEPT_NOT;
}

/* Returns 0, the reason against it, or -EAGAIN. */
static int make_offer(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    struct offered_socket sockets[2];
    for (enum side side = CLIENT; side <= SERVER; side++) {
        const struct channel *channel = connection_channel(connection, side);
        sockets[side] =
            (struct offered_socket){channel->fd, channel->output ? channel->output->length : 0};
    }
    struct offload_record offer;
    const int result = offer_make(&offer, sockets);
    cleanup_free struct offloaded *offloaded = result == 0 ? offloaded_new(connection) : NULL;
    if (!offloaded)
        return result ?: -EAGAIN;
    offer.last_speaker = relay->client_spoke_last ? CLIENT : SERVER;
    const int slot = table_add(&offload_of(connection)->table, &offer, as_owner(offloaded),
                               worker_now(connection->worker));
    if (slot < 0)
        return slot == -ENOSPC && !find_obstacle(connection) ? KEPT_TABLE_FULL : -EAGAIN;
    offloaded->slot = (uint32_t)slot;
    relay->offload = OFFER_MADE;
    begin(take_pointer(offloaded));
    return 0;
}

void offloaded_note_traffic(struct connection *connection) {
    struct relay *relay = pipeline_context(connection);
    const nanos now = worker_now(connection->worker);
    if (relay->offload == OFFER_MADE && ++offloaded_of(connection)->reads == READS_TO_BE_SEEN)
        offloaded_of(connection)->seen_by =
            now + TIME_TO_BE_SEEN + offloaded_of(connection)->record->hold_timeout;
    if (relay->offload > OFFER_POSTPONED || now - connection->started < OFFER_AGE ||
        relay->state == RELAY_RESETTING || offload_of(connection)->status == OFFLOAD_STARTING)
        return;
    const enum kept_reason obstacle = find_obstacle(connection);
    const int reason = (int)obstacle ?: make_offer(connection);
    if (reason > 0)
        keep_on_sockets(connection, reason, obstacle ? OFFER_POSTPONED : OFFER_NOT_POSSIBLE);
}

/* Behind a closed window, the sender may have bytes that no packet shows. */
bool offloaded_has_undelivered(const struct connection *connection, enum side side) {
    const struct relay *relay = pipeline_context(connection);
    if (relay->offload != OFFER_TAKEN)
        return false;
    const struct leg *legs = offloaded_of(connection)->record->legs;
    return leg_in_flight(&legs[!side], &legs[side]) > 0 ||
           shared_get(legs[side].window) < legs[side].mss;
}

bool offloaded_client_has_left(const struct connection *connection, uint32_t most) {
    const struct offload_record *record = offloaded_of(connection)->record;
    const struct leg *client = &record->legs[CLIENT], *server = &record->legs[SERVER];
    return shared_get(record->reset_by) == CLIENT + 1 && shared_get(client->has_fin) &&
           leg_in_flight(client, server) <= 1 /* its FIN */ &&
           leg_in_flight(server, client) <= most;
}

bool offloaded_hold_requests(struct connection *connection, bool holds) {
    const struct relay *relay = pipeline_context(connection);
    if (relay->offload != OFFER_TAKEN)
        return false;
    struct offloaded *offloaded = offloaded_of(connection);
    if (holds != offloaded->record->holds_requests) {
        shared_set(offloaded->record->holds_requests, holds);
        shared_set(offloaded->record->has_held_request, false);
        schedule_poll(offloaded);
    }
    return shared_get(offloaded->record->has_held_request);
}

/*
 * A forwarded connection's sockets always close with a reset, which the program replaces by what
 * the record's state calls for. Bytes that slipped in before an orderly end make it a cut.
 */
bool offloaded_close(struct connection *connection, bool orderly) {
    const struct relay *relay = pipeline_context(connection);
    if (!relay_has_record(relay))
        return orderly;
    struct offloaded *offloaded = offloaded_of(connection);
    struct offload_record *record = offloaded->record;
    if (record_change_state(record, RECORD_OFFERED, RECORD_DECLINED) ||
        shared_get(record->state) == RECORD_DECLINED) {
        release(offloaded);
        return orderly;
    }
    const bool ends =
        record_change_state(record, RECORD_FORWARDED, orderly ? RECORD_ENDED : RECORD_CUT);
    offloaded_refresh(connection);
    if (ends && (offloaded_has_undelivered(connection, CLIENT) ||
                 offloaded_has_undelivered(connection, SERVER)))
        record_change_state(record, RECORD_ENDED, RECORD_CUT);
    if (shared_get(record->kept_for) == KEPT_PATH)
        log_warning_limited("listener %s: connection %ju was cut: its packets no longer pass the "
                            "offload hooks whole, as with fragments or a route through a tunnel",
                            connection->terms->name, (uintmax_t)connection->id);
    offload_of(connection)->forwarded--;
    release(offloaded);
    return false;
}

void offloaded_save(const struct connection *connection, struct state_writer *writer, uint8_t tag) {
    if (!relay_has_record(pipeline_context(connection)))
        return;
    const size_t record = state_begin(writer, tag);
    state_put_fields(writer, offloaded_fields, offloaded_of(connection));
    state_end(writer, record);
}

int offloaded_restore(struct connection *connection, struct state_record record,
                      const struct state_reader *reader) {
    struct relay *relay = pipeline_context(connection);
    if (!relay_has_record(relay))
        return 0;
    cleanup_free struct offloaded *offloaded = offloaded_new(connection);
    if (!offloaded)
        return -ENOMEM;
    if (!record.data || state_get_fields(record, offloaded_fields, offloaded) < 0)
        return -EBADMSG;
    if (reader->is_rehearsal) {
        relay->offload = OFFER_NOT_POSSIBLE;
        return 0;
    }
    const int result =
        table_adopt(&offload_of(connection)->table, offloaded->slot, as_owner(offloaded));
    if (result < 0)
        return result;
    offload_of(connection)->forwarded += relay->offload == OFFER_TAKEN;
    begin(take_pointer(offloaded));
    return 0;
}
