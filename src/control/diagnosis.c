#include "control/diagnosis.h"

#include "base/memory.h"

/* A reply time is slow at this many times its baseline, if one reply in so many is slow. */
#define SLOW_FACTOR 3
#define SLOW_ONE_IN 20

/* Replies that have taken less than this together may have met just one brief pause. */
#define SLOW_TOTAL_MIN (250 * MILLISECOND)

/* A server may have been slow from the start, so for this long its usual time counts as no more. */
#define LEARNING_SECONDS 60
#define ASSUMED_REPLY (10 * MILLISECOND)

/* Healthy servers often take this long, so by that assumption alone a shorter time is unclear. */
#define PLAUSIBLE_REPLY_MAX (75 * MILLISECOND)

/* A server that has given this many short replies is not one that only serves long polls. */
#define SHORT_REPLIES_MIN 100

/* A server deals in requests and replies if no more than one message in so many goes without. */
#define FOLLOW_UP_ONE_IN 10

/* After this long, a connection that waits while others get replies is taken to be idle. */
#define PENDING_MAX MINUTE

#define RETRANSMISSIONS_MIN 3
#define SERVER_LOSS_MIN 0.005
#define CLIENT_LOSS_MIN 0.01
#define ALL_CLIENTS_LOSS_MIN 0.05

/* Loss in an upload shows only as segments out of order, which a network may also just reorder. */
#define OUT_OF_ORDER_MIN 10
#define OUT_OF_ORDER_ONE_IN 10

/* What a lost request or reply costs: Linux's shortest retransmission timeout. */
#define LOSS_TIME (200 * MILLISECOND)

#define CLIENT_ROUND_TRIP_MAX (100 * MILLISECOND)

/* Clients' troubles decide the verdict if one connection in so many has them. */
#define CLIENTS_ONE_IN 10

#define LATE_SHARE_MAX 0.15
#define CPU_SHARE_MAX 0.9
#define BULK_BYTES_PER_SECOND (100.0 * MIB)

const char *const verdict_names[VERDICT_COUNT] = {"healthy",     "server_slow",    "server_network",
                                                  "client_slow", "client_network", "no_server",
                                                  "proxy_busy"};

enum verdict cause_verdict(enum cause cause) {
    static const enum verdict verdicts[CAUSE_COUNT] = {
        [CAUSE_POOL_DOWN] = VERDICT_NO_SERVER,
        [CAUSE_CLIENT_FAR] = VERDICT_CLIENT_NETWORK,
        [CAUSE_CLIENT_STALLED] = VERDICT_CLIENT_SLOW,
        [CAUSE_CLIENT_LOSS] = VERDICT_CLIENT_NETWORK,
        [CAUSE_CLIENT_SILENT] = VERDICT_CLIENT_NETWORK,
        [CAUSE_SERVER_STALLED] = VERDICT_SERVER_SLOW,
        [CAUSE_SERVER_FAR] = VERDICT_SERVER_NETWORK,
        [CAUSE_SLOW_REPLIES] = VERDICT_SERVER_SLOW,
        [CAUSE_OVERDUE_REPLIES] = VERDICT_SERVER_SLOW,
        [CAUSE_SERVER_LOSS] = VERDICT_SERVER_NETWORK,
        [CAUSE_SERVER_SILENT] = VERDICT_SERVER_NETWORK,
        [CAUSE_QUEUED] = VERDICT_NO_SERVER,
        [CAUSE_REFUSED] = VERDICT_NO_SERVER,
        [CAUSE_CONNECTION_LIMIT] = VERDICT_PROXY_BUSY,
        [CAUSE_WORKER_SATURATED] = VERDICT_PROXY_BUSY,
        [CAUSE_WORKER_LATE] = VERDICT_PROXY_BUSY,
    };
    return verdicts[cause];
}

/* A peer whose buffer is full may drop segments itself, which is no fault of the network. */
void leg_add(struct leg_evidence *leg, const struct leg_sample *sample) {
    if (!sample->is_stalled) {
        leg->segments += sample->segments;
        leg->retransmissions += sample->retransmissions;
    }
    leg->measured += sample->round_trip > 0;
    leg->stalled += sample->is_stalled;
    leg->timing_out += sample->is_timing_out;
    leg->round_trip_sum += sample->round_trip;
    leg->ack_time_sum += sample->ack_time;
    leg->received += sample->received;
    leg->out_of_order += sample->out_of_order;
}

static bool is_lossy(const struct leg_evidence *leg, double least) {
    return leg->retransmissions >= RETRANSMISSIONS_MIN && leg_loss(leg) >= least;
}

static bool deals_in_replies(const struct server_evidence *server) {
    return server->follow_ups_ever * FOLLOW_UP_ONE_IN <= server->replies_ever;
}

/* One reply proves nothing, as a publisher's greeting gets one. Before any, other connections tell.
 */
bool reply_is_overdue(const struct server_evidence *server, enum streak streak, nanos pending) {
    const bool is_due = streak == STREAK_MANY ||
                        (streak == STREAK_NONE && 2 * server->replies_ever > server->connects_ever);
    const nanos usual =
        server->replies.usual_seconds < LEARNING_SECONDS ? 0 : server->replies.usual;
    return deals_in_replies(server) && is_due && pending >= MAX(HELD_UP_MIN, SLOW_FACTOR * usual) &&
           (pending < PENDING_MAX || server->replies.count == 0);
}

/* Takes the cause as the verdict's if it outranks the present one. `is_worse` breaks a tie. */
static void consider(struct diagnosis *diagnosis, enum cause cause, size_t index, bool is_worse) {
    if (cause == CAUSE_NONE || cause < diagnosis->cause)
        return;
    if (cause > diagnosis->cause)
        diagnosis->affected_count = 0;
    if (diagnosis->affected_count++ == 0 || is_worse)
        diagnosis->worst = index;
    diagnosis->cause = cause;
}

bool worker_is_cpu_bound(const struct worker_evidence *worker) {
    return window_share(worker->load.cpu) >= CPU_SHARE_MAX;
}

/* Returns the longest of the workers' mean lags, which is part of every reply time. */
static nanos judge_workers(struct diagnosis *diagnosis) {
    nanos lag = 0;
    for (size_t i = 0; i < diagnosis->worker_count; i++) {
        struct worker_evidence *worker = &diagnosis->workers[i];
        const struct worker_load *load = &worker->load;
        const bool is_bulk =
            (double)load->bytes >= BULK_BYTES_PER_SECOND * clock_seconds(SAMPLE_WINDOW);
        if (window_share(load->late) >= LATE_SHARE_MAX)
            worker->cause = CAUSE_WORKER_LATE;
        else if (worker_is_cpu_bound(worker) && !is_bulk)
            worker->cause = CAUSE_WORKER_SATURATED;
        consider(diagnosis, worker->cause, i,
                 load->late > diagnosis->workers[diagnosis->worst].load.late);
        lag = MAX(lag, load->late / MAX(load->ticks, 1));
    }
    consider(diagnosis, diagnosis->limit_reached ? CAUSE_CONNECTION_LIMIT : CAUSE_NONE, 0, false);
    return lag;
}

static enum baseline find_baseline(const struct server_evidence *server, nanos time,
                                   uint64_t left_out) {
    const struct recent_replies *replies = &server->replies;
    const uint64_t count = replies->count - MIN(left_out, replies->count);
    if (time < SLOW_REPLY_MIN || time * (nanos)count < SLOW_TOTAL_MIN ||
        (replies->slow_count - left_out) * SLOW_ONE_IN < count)
        return BASELINE_NONE;
    if (server->peers_reply > 0 && time >= SLOW_FACTOR * server->peers_reply)
        return BASELINE_PEERS;
    if (replies->usual > 0 && time >= SLOW_FACTOR * replies->usual)
        return BASELINE_USUAL;
    const bool is_new = replies->usual_seconds < LEARNING_SECONDS && deals_in_replies(server);
    return is_new && time >= SLOW_FACTOR * ASSUMED_REPLY ? BASELINE_ASSUMED : BASELINE_NONE;
}

/*
 * A long poll, such as Redis's BLPOP, looks like a slow request. Long waits are the server's fault
 * only if it, or the rest of its pool, is known for short replies, and it has given none since.
 */
static bool has_stopped_short_replies(const struct server_evidence *server, nanos now) {
    const struct recent_replies *replies = &server->replies;
    nanos since = now - server->longest_overdue;
    if (replies->long_at > 0 && since - replies->long_at <= LONG_WAITS_GAP_MAX)
        since = MIN(since, replies->long_since);
    const bool has_quick_peers =
        server->peers_reply > 0 && SLOW_FACTOR * server->peers_reply < LONG_REPLY_MIN;
    return (replies->short_ever >= SHORT_REPLIES_MIN || has_quick_peers) &&
           replies->short_at < since + LONG_REPLY_MIN;
}

/* Returns the cause, or why the evidence for it would fit a healthy server as well. */
static enum cause check_for_doubt(const struct server_evidence *server, enum cause cause, nanos lag,
                                  nanos now) {
    const struct recent_replies *replies = &server->replies;
    if (cause != CAUSE_SLOW_REPLIES && cause != CAUSE_OVERDUE_REPLIES)
        return cause;
    const nanos time = replies->long_count > 0 ? replies->short_mean - lag : replies->mean - lag;
    const enum baseline baseline = find_baseline(server, time, replies->long_count);
    const bool is_plausible = baseline == BASELINE_ASSUMED && time < PLAUSIBLE_REPLY_MAX;
    if ((baseline != BASELINE_NONE && !is_plausible) ||
        (server->overdue + replies->long_count > 0 && has_stopped_short_replies(server, now)))
        return cause;
    if (server->leg.stalled > 0)
        return CAUSE_SERVER_STALLED;
    return is_plausible && replies->long_count == 0 ? CAUSE_NO_USUAL_TIME : CAUSE_LONG_WAITS;
}

static enum cause find_server_cause(const struct server_evidence *server) {
    const struct leg_evidence *leg = &server->leg;
    const bool is_slow = server->baseline != BASELINE_NONE;
    if (leg->timing_out > 0 && server->replies.count == 0)
        return CAUSE_SERVER_SILENT;
    /* Timeouts double with each further loss, so the network's part may be well above its estimate.
     */
    if (is_lossy(leg, SERVER_LOSS_MIN) && !(is_slow && server->own_time > 4 * server->network_time))
        return CAUSE_SERVER_LOSS;
    if (server->overdue > 0 && server->overdue * SLOW_ONE_IN >= server->replies.count && !is_slow)
        return CAUSE_OVERDUE_REPLIES;
    if (is_slow)
        return server->network_time > server->own_time ? CAUSE_SERVER_FAR : CAUSE_SLOW_REPLIES;
    return leg->stalled > 0 ? CAUSE_SERVER_STALLED : CAUSE_NONE;
}

static void judge_server(struct server_evidence *server, nanos lag, nanos now) {
    const nanos time = MAX(server->replies.mean - lag, 0);
    server->round_trip = MAX(leg_round_trip(&server->leg), leg_round_trip(&server->new_leg));
    const nanos lost = (nanos)(leg_loss(&server->leg) * (double)(LOSS_TIME + server->round_trip));
    server->network_time = MIN(server->round_trip + lost, time);
    server->own_time = time - server->network_time;
    server->baseline = find_baseline(server, time, 0);
    server->cause = check_for_doubt(server, find_server_cause(server), lag, now);
    server->verdict = cause_verdict(server->cause);
    if (server->verdict == VERDICT_HEALTHY && server->is_down)
        server->verdict = VERDICT_NO_SERVER;
}

static int compare_times(const void *left, const void *right) {
    const nanos *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

/* `means` has room for the pool's servers. Leaving one out moves the median by a place at most. */
static void compare_with_peers(struct pool_evidence *pool, nanos *means) {
    size_t count = 0;
    for (size_t i = 0; i < pool->server_count; i++)
        if (pool->servers[i].replies.count > 0)
            means[count++] = pool->servers[i].replies.mean;
    if (count < 2)
        return;
    qsort(means, count, sizeof *means, compare_times);
    const size_t middle = (count - 2) / 2;
    for (size_t i = 0; i < pool->server_count; i++)
        pool->servers[i].peers_reply =
            means[middle + (pool->servers[i].replies.mean <= means[middle])];
}

static void judge_servers(struct diagnosis *diagnosis, nanos lag) {
    for (size_t i = 0; i < diagnosis->server_count; i++) {
        struct server_evidence *server = &diagnosis->servers[i];
        judge_server(server, lag, diagnosis->now);
        if (server->is_selected)
            consider(diagnosis, server->cause, i,
                     server->cause == diagnosis->cause &&
                         server->replies.mean > diagnosis->servers[diagnosis->worst].replies.mean);
    }
}

static enum cause find_pool_cause(const struct pool_evidence *pool) {
    if (pool->refused > 0)
        return CAUSE_REFUSED;
    if (pool->queued > 0)
        return CAUSE_QUEUED;
    return pool->is_selected && pool->server_count > 0 && pool->servers_up == 0 ? CAUSE_POOL_DOWN
                                                                                : CAUSE_NONE;
}

bool pool_trouble_is_minor(const struct diagnosis *diagnosis, const struct pool_evidence *pool) {
    if (pool->cause == CAUSE_POOL_DOWN)
        return diagnosis->active > 0;
    return pool->refused == 1 && pool->queued == 0 && diagnosis->active > CLIENTS_ONE_IN;
}

static enum cause find_client_cause(const struct leg_evidence *leg) {
    if (is_lossy(leg, CLIENT_LOSS_MIN))
        return CAUSE_CLIENT_LOSS;
    if (leg->stalled > 0)
        return CAUSE_CLIENT_STALLED;
    if (leg->timing_out > 0)
        return CAUSE_CLIENT_SILENT;
    return leg_round_trip(leg) >= CLIENT_ROUND_TRIP_MAX ? CAUSE_CLIENT_FAR : CAUSE_NONE;
}

static unsigned count_troubled(const struct client_evidence *client) {
    return client->cause == CAUSE_CLIENT_STALLED  ? client->leg.stalled
           : client->cause == CAUSE_CLIENT_SILENT ? client->leg.timing_out
                                                  : client->leg.measured;
}

/* Stalls and silences are looked for in all connections, and the rest only in the sampled ones. */
static void judge_clients(struct diagnosis *diagnosis) {
    size_t troubled[CAUSE_COUNT] = {0};
    for (size_t i = 0; i < diagnosis->client_count; i++) {
        struct client_evidence *client = &diagnosis->clients[i];
        client->cause = find_client_cause(&client->leg);
        troubled[client->cause] += count_troubled(client);
    }
    for (size_t i = 0; i < diagnosis->client_count; i++) {
        const struct client_evidence *client = &diagnosis->clients[i];
        const enum cause cause = client->cause;
        const size_t among = cause == CAUSE_CLIENT_STALLED || cause == CAUSE_CLIENT_SILENT
                                 ? diagnosis->active
                                 : diagnosis->client_leg.measured;
        if (troubled[cause] * CLIENTS_ONE_IN >= among)
            consider(diagnosis, cause, i,
                     cause == diagnosis->cause &&
                         count_troubled(client) >
                             count_troubled(&diagnosis->clients[diagnosis->worst]));
    }
    /* Many brief clients may each lose too little to show it. No one of them is the worst. */
    if (diagnosis->cause < CAUSE_CLIENT_LOSS &&
        is_lossy(&diagnosis->client_leg, ALL_CLIENTS_LOSS_MIN)) {
        diagnosis->cause = CAUSE_CLIENT_LOSS;
        diagnosis->affected_count = 0;
    }
    const struct leg_evidence *all = &diagnosis->client_leg;
    if (all->out_of_order >= MAX(OUT_OF_ORDER_MIN, all->received / OUT_OF_ORDER_ONE_IN))
        consider(diagnosis, CAUSE_OUT_OF_ORDER, 0, false);
}

int diagnosis_judge(struct diagnosis *diagnosis) {
    cleanup_free nanos *means = alloc_array(diagnosis->server_count, sizeof *means);
    if (!means)
        return -ENOMEM;
    const nanos lag = judge_workers(diagnosis);
    for (size_t i = 0; i < diagnosis->pool_count; i++) {
        struct pool_evidence *pool = &diagnosis->pools[i];
        compare_with_peers(pool, means);
        pool->cause = find_pool_cause(pool);
        if (!pool_trouble_is_minor(diagnosis, pool))
            consider(diagnosis, pool->cause, i, false);
    }
    judge_servers(diagnosis, lag);
    judge_clients(diagnosis);
    diagnosis->verdict = cause_verdict(diagnosis->cause);
    diagnosis->is_certain = diagnosis->cause == CAUSE_NONE
                                ? diagnosis->active > diagnosis->offloaded
                                : diagnosis->verdict != VERDICT_HEALTHY;
    return 0;
}
