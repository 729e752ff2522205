/*
 * The workers' samples tell of connections that have moved bytes lately, closed ones too. Those
 * that are held up move none, so a visit to all connections finds them.
 */
#include "control/why.h"

#include "base/memory.h"
#include "control/control.h"
#include "control/filter.h"
#include "handler/offloaded.h"
#include "handler/replies.h"

/* Most connections take only a few comparisons, so a turn can visit many. */
#define VISITS_PER_TURN 1024

/* The most sockets that one diagnosis reads, of those that show trouble and of those that do not.
 */
#define LOOKS_MAX 2048

/* For this long after a write, a quiet socket is read in case its bytes have not arrived. */
#define QUIET_LOOK_TIME MINUTE

extern const struct handler dial_handler;

/* What is known of one connection. */
struct finding {
    struct sample sample;
    bool is_selected;
    nanos pending;
    enum streak streak;
};

struct collector {
    struct connection_visit visit;
    struct service *service;
    struct selection selection;
    why_done *done;
    void *context;
    unsigned looks[2]; /* by whether the socket showed trouble */
    struct buffer findings;
    struct diagnosis diagnosis;
};

/* Leads from a server's id, or a pool's address, to its evidence. */
struct entry {
    uint64_t key;
    void *evidence;
};

/* Returns whether that side has held the connection up. */
static bool examine_leg(struct collector *collector, const struct connection *connection,
                        enum side side, bool is_offloaded, struct finding *finding) {
    const struct channel *channel = &connection->io.channels[side];
    struct leg_sample *leg = &finding->sample.legs[side];
    const nanos quiet = worker_now(connection->worker) - channel->written_at;
    if (channel->fd < 0 || quiet < HELD_UP_MIN)
        return false;
    if (is_offloaded || channel->is_unix)
        return leg->is_stalled = connection_is_stalled(connection, side);
    const bool shows_trouble = !channel->writable || (side == SERVER && finding->pending > 0);
    struct tcp_path path;
    if ((!shows_trouble && quiet >= QUIET_LOOK_TIME) ||
        collector->looks[shows_trouble]++ >= LOOKS_MAX ||
        !connection_read_path(connection, side, &path))
        return false;
    leg->is_stalled = path.is_window_shut;
    leg->is_timing_out = path.is_timing_out;
    return leg->is_stalled || leg->is_timing_out;
}

static void examine(struct connection_visit *visit, struct connection *connection) {
    struct collector *collector = container_of(visit, struct collector, visit);
    struct diagnosis *diagnosis = &collector->diagnosis;
    const bool is_offloaded = offloaded_refresh(connection);
    if (!selection_has(&collector->selection, connection))
        return;
    struct finding finding = {.sample = sample_of(connection), .is_selected = true};
    const nanos age = finding.sample.at - connection->started;
    if (!connection->setup) {
        finding.pending = replies_pending_time(connection);
        finding.streak = ((const struct relay *)pipeline_context(connection))->streak;
    } else if (pipeline_is_active(connection, &dial_handler) && !connection->server &&
               age >= QUEUE_TIME_MIN) {
        finding.sample.pool = (uintptr_t)connection->setup->pool;
        finding.sample.queued = age;
    }
    bool is_held_up = finding.sample.queued > 0;
    for (enum side side = CLIENT; side <= SERVER; side++)
        is_held_up |= examine_leg(collector, connection, side, is_offloaded, &finding);

    if (is_held_up || connection_idle_time(connection) < SAMPLE_WINDOW) {
        diagnosis->active++;
        diagnosis->offloaded += is_offloaded;
    }
    diagnosis->throttled +=
        connection->io.flows[CLIENT].is_throttled || connection->io.flows[SERVER].is_throttled;
    if (is_held_up || finding.pending >= HELD_UP_MIN || collector->selection.filter.narrows)
        buffer_append(&collector->findings, &finding, sizeof finding);
}

static void take_sample(void *context, const struct sample *sample) {
    struct collector *collector = context;
    const struct finding finding = {
        .sample = *sample, .is_selected = selection_has_sample(&collector->selection, sample)};
    buffer_append(&collector->findings, &finding, sizeof finding);
}

static void read_sampler(struct connection_visit *visit, struct worker *worker) {
    struct collector *collector = container_of(visit, struct collector, visit);
    collector->diagnosis.workers[worker->index].load =
        sampler_read(&worker->sampler, worker_now(worker), take_sample, collector);
}

static struct server_evidence describe_server(const struct collector *collector,
                                              struct server *server) {
    const struct traffic_totals totals = server_traffic(server);
    return (struct server_evidence){
        .server = server,
        .pool_name = server->pool->name,
        .label = server->label,
        .state = server_state_name(server),
        .is_down = server_is_down(server),
        .is_selected = collector->selection.filter.server
                           ? server_matches(server, &collector->selection.server)
                           : !collector->selection.filter.narrows,
        .replies = server_recent_replies(server, collector->diagnosis.now),
        .connects_ever = histogram_count(&totals.values[TRAFFIC_CONNECT_TIMES]),
        .replies_ever = histogram_count(&totals.values[TRAFFIC_REPLY_TIMES]),
        .follow_ups_ever = totals.values[TRAFFIC_FOLLOW_UPS],
    };
}

static int compare_entries(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

static void *find_evidence(const struct entry *index, size_t count, uint64_t key) {
    const struct entry *entry =
        bsearch(&(struct entry){.key = key}, index, count, sizeof *index, compare_entries);
    return entry ? entry->evidence : NULL;
}

static void describe_pools(struct collector *collector, struct entry *pools,
                           struct entry *servers) {
    struct diagnosis *diagnosis = &collector->diagnosis;
    hash_for_each (pool, collector->service->pools.by_name) {
        struct pool_evidence *evidence = &diagnosis->pools[diagnosis->pool_count];
        pools[diagnosis->pool_count++] = (struct entry){(uintptr_t)pool, evidence};
        evidence->name = pool->name;
        evidence->servers = &diagnosis->servers[diagnosis->server_count];
        hash_for_each (server, pool->servers) {
            if (server_is_forgotten(server))
                continue;
            struct server_evidence *own = &evidence->servers[evidence->server_count++];
            servers[diagnosis->server_count++] = (struct entry){server->id, own};
            *own = describe_server(collector, server);
            evidence->servers_up += !own->is_down && !server->drained;
            evidence->is_selected |= own->is_selected && !pool->is_removed;
        }
    }
    qsort(pools, diagnosis->pool_count, sizeof *pools, compare_entries);
    qsort(servers, diagnosis->server_count, sizeof *servers, compare_entries);
}

/* By client, then by connection, and the oldest first. */
static int compare_findings(const void *left, const void *right) {
    const struct sample *a = left, *b = right;
    return memcmp(&a->client.ip, &b->client.ip, sizeof a->client.ip)
        ?: (a->id > b->id) - (a->id < b->id)
        ?: (a->at > b->at) - (a->at < b->at);
}

/* Adds an earlier finding about the same connection. */
static void merge(struct finding *finding, const struct finding *earlier) {
    struct sample *sample = &finding->sample;
    finding->is_selected |= earlier->is_selected;
    if (earlier->pending > finding->pending) {
        finding->pending = earlier->pending;
        finding->streak = earlier->streak;
    }
    sample->pool = sample->pool ?: earlier->sample.pool;
    sample->queued = MAX(sample->queued, earlier->sample.queued);
    for (enum side side = CLIENT; side <= SERVER; side++) {
        struct leg_sample *leg = &sample->legs[side];
        const struct leg_sample *before = &earlier->sample.legs[side];
        leg->segments += before->segments;
        leg->retransmissions += before->retransmissions;
        leg->received += before->received;
        leg->out_of_order += before->out_of_order;
        leg->round_trip = leg->round_trip ?: before->round_trip;
        leg->ack_time = leg->ack_time ?: before->ack_time;
        leg->is_stalled |= before->is_stalled;
        leg->is_timing_out |= before->is_timing_out;
    }
}

/* A server cannot reply, and may stop reading, while its client does not read. */
static void add_to_server(struct diagnosis *diagnosis, struct server_evidence *server,
                          const struct finding *finding) {
    const struct leg_sample *client = &finding->sample.legs[CLIENT];
    const bool is_clients_fault = client->is_stalled || client->is_timing_out;
    struct leg_sample leg = finding->sample.legs[SERVER];
    leg.is_stalled &= !is_clients_fault;
    server->is_selected = true;
    leg_add(&server->leg, &leg);
    if (finding->sample.is_new)
        leg_add(&server->new_leg, &leg);
    if (finding->pending < HELD_UP_MIN || is_clients_fault || leg.is_timing_out)
        return;
    if (reply_is_overdue(server, finding->streak, finding->pending)) {
        server->overdue++;
        diagnosis->active += finding->pending >= SAMPLE_WINDOW; /* the visit took it for idle */
        server->longest_overdue = MAX(server->longest_overdue, finding->pending);
    } else {
        diagnosis->unanswered++;
    }
}

static void add_to_pool(struct pool_evidence *pool, const struct sample *sample) {
    pool->refused += sample->was_refused;
    pool->queued += sample->queued > 0;
    pool->longest_queued = MAX(pool->longest_queued, sample->queued);
}

/* The findings come sorted by client. */
static void add_to_client(struct diagnosis *diagnosis, const struct sample *sample) {
    size_t *count = &diagnosis->client_count;
    if (*count == 0 || !ip_equal(&diagnosis->clients[*count - 1].peer.ip, &sample->client.ip))
        diagnosis->clients[(*count)++].peer = sample->client;
    leg_add(&diagnosis->clients[*count - 1].leg, &sample->legs[CLIENT]);
    leg_add(&diagnosis->client_leg, &sample->legs[CLIENT]);
}

static void add_findings(struct collector *collector, struct finding *findings, size_t count,
                         const struct entry *pools, const struct entry *servers) {
    struct diagnosis *diagnosis = &collector->diagnosis;
    if (count > 0)
        qsort(findings, count, sizeof *findings, compare_findings);
    for (size_t i = 0; i < count; i++) {
        const struct sample *sample = &findings[i].sample;
        if (i + 1 < count && findings[i + 1].sample.id == sample->id) {
            merge(&findings[i + 1], &findings[i]);
            continue;
        }
        struct pool_evidence *pool = find_evidence(pools, diagnosis->pool_count, sample->pool);
        struct server_evidence *server =
            find_evidence(servers, diagnosis->server_count, sample->server);
        if (!findings[i].is_selected ||
            (collector->selection.filter.server && !(server && server->is_selected)))
            continue;
        if (pool)
            add_to_pool(pool, sample);
        if (server)
            add_to_server(diagnosis, server, &findings[i]);
        add_to_client(diagnosis, sample);
    }
    diagnosis->active = MAX(diagnosis->active, diagnosis->client_leg.measured);
}

static int weigh_evidence(struct collector *collector) {
    struct diagnosis *diagnosis = &collector->diagnosis;
    const struct service *service = collector->service;
    const size_t pool_count = HASH_COUNT(service->pools.by_name);
    const size_t finding_count = collector->findings.length / sizeof(struct finding);
    size_t server_count = 0;
    hash_for_each (pool, service->pools.by_name)
        server_count += HASH_COUNT(pool->servers);
    cleanup_free struct entry *index = alloc_array(pool_count + server_count, sizeof *index);
    diagnosis->pools = alloc_array(pool_count, sizeof *diagnosis->pools);
    diagnosis->servers = alloc_array(server_count, sizeof *diagnosis->servers);
    diagnosis->clients = alloc_array(finding_count, sizeof *diagnosis->clients);
    if (!index || !diagnosis->pools || !diagnosis->servers || !diagnosis->clients ||
        collector->findings.failed)
        return -ENOMEM;
    diagnosis->now = loop_now(service->loop);
    describe_pools(collector, index, index + pool_count);
    add_findings(collector, (struct finding *)collector->findings.data, finding_count, index,
                 index + pool_count);
    if (service_open_connections(service) >= service->workers.limit.max)
        diagnosis->limit_reached = service->workers.limit.max;
    return diagnosis_judge(diagnosis);
}

static void conclude(struct connection_visit *visit) {
    cleanup_free struct collector *collector = container_of(visit, struct collector, visit);
    struct diagnosis *diagnosis = &collector->diagnosis;
    collector->done(collector->context, weigh_evidence(collector) == 0 ? diagnosis : NULL);
    free(diagnosis->pools);
    free(diagnosis->servers);
    free(diagnosis->clients);
    free(diagnosis->workers);
    buffer_free(&collector->findings);
}

int why_ask(struct service *service, const struct filter *filter_or_null, why_done *done,
            void *context) {
    const struct filter *filter = filter_or_null ?: &(struct filter){0};
    cleanup_free struct worker_evidence *workers = calloc(service->workers.count, sizeof *workers);
    struct collector *collector = workers ? malloc(sizeof *collector) : NULL;
    if (!collector)
        return -ENOMEM;
    *collector = (struct collector){
        .visit = {.each = examine,
                  .each_worker = read_sampler,
                  .done = conclude,
                  .per_turn = VISITS_PER_TURN},
        .service = service,
        .done = done,
        .context = context,
        .diagnosis = {.workers = take_pointer(workers), .worker_count = service->workers.count},
    };
    selection_init(&collector->selection, filter);
    service_for_each_connection(service, &collector->visit);
    return 0;
}

static void reply(void *context, const struct diagnosis *diagnosis) {
    struct client *client = context;
    if (!diagnosis) {
        client_reply(client, NULL);
        return;
    }
    diagnosis_write_json(diagnosis, &client->reply);
    client_send(client);
}

void command_why(struct client *client) {
    if (why_ask(client->control->service, &client->request.filter, reply, client) < 0)
        client_reply(client, NULL);
}
