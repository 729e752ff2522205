/*
 * Why traffic is slow: the evidence of the last seconds, and the judgement of it, which looks at
 * nothing else. why.c gathers the evidence. culvertctl(1) states these rules and their thresholds.
 */
#pragma once

#include "base/json.h"
#include "connection/sampler.h"
#include "handler/relay.h"
#include "pool/traffic.h"

/* A connection that has been held up for less time is not looked at. */
#define HELD_UP_MIN SECOND

enum verdict {
    VERDICT_HEALTHY,
    VERDICT_SERVER_SLOW,
    VERDICT_SERVER_NETWORK,
    VERDICT_CLIENT_SLOW,
    VERDICT_CLIENT_NETWORK,
    VERDICT_NO_SERVER,
    VERDICT_PROXY_BUSY,
    VERDICT_COUNT,
};

extern const char *const verdict_names[VERDICT_COUNT];

/* Of several, the last is the one to tell: it may well be what brings the others about. */
enum cause {
    CAUSE_NONE,
    CAUSE_OUT_OF_ORDER, /* these three are reasons for "cannot tell" */
    CAUSE_NO_USUAL_TIME,
    CAUSE_LONG_WAITS,
    CAUSE_POOL_DOWN, /* with no client asking for it */
    CAUSE_CLIENT_FAR,
    CAUSE_CLIENT_STALLED,
    CAUSE_CLIENT_LOSS,
    CAUSE_CLIENT_SILENT,
    CAUSE_SERVER_STALLED,
    CAUSE_SERVER_FAR,
    CAUSE_SLOW_REPLIES,
    CAUSE_OVERDUE_REPLIES,
    CAUSE_SERVER_LOSS,
    CAUSE_SERVER_SILENT,
    CAUSE_QUEUED,
    CAUSE_REFUSED,
    CAUSE_CONNECTION_LIMIT,
    CAUSE_WORKER_SATURATED,
    CAUSE_WORKER_LATE,
    CAUSE_COUNT,
};

enum verdict cause_verdict(enum cause cause);

/* What made a server's reply time count as slow. */
enum baseline {
    BASELINE_NONE,
    BASELINE_USUAL,
    BASELINE_PEERS,
    BASELINE_ASSUMED, /* it has too short a past */
};

/* The sum of some connections' samples on one side. */
struct leg_evidence {
    uint64_t segments;
    uint64_t retransmissions;
    unsigned measured; /* these three count connections */
    unsigned stalled;
    unsigned timing_out;
    nanos round_trip_sum;
    nanos ack_time_sum;
    uint64_t received;
    uint64_t out_of_order;
};

/* In each of these, the judgement fills in what follows the blank line. */
struct server_evidence {
    struct server *server;
    const char *pool_name, *label, *state;
    bool is_down;
    bool is_selected; /* by the filters; the others serve only for comparison */
    struct recent_replies replies;
    uint64_t connects_ever, replies_ever, follow_ups_ever;
    struct leg_evidence leg;
    struct leg_evidence new_leg; /* of the connections that were opened lately */
    unsigned overdue;            /* connections whose reply is */
    nanos longest_overdue;

    enum cause cause;
    enum verdict verdict;
    enum baseline baseline;
    nanos round_trip;
    nanos network_time; /* the parts of the mean reply time */
    nanos own_time;
    nanos peers_reply; /* the median in the rest of its pool; 0 if that has no replies */
};

struct pool_evidence {
    const char *name;
    struct server_evidence *servers;
    size_t server_count;
    unsigned servers_up; /* or yet to be checked */
    bool is_selected;
    unsigned queued; /* clients that wait or have waited; those of the past are a sample */
    unsigned refused;
    nanos longest_queued;

    enum cause cause;
};

/* All connections from one address. */
struct client_evidence {
    struct peer peer;
    struct leg_evidence leg;

    enum cause cause;
};

struct worker_evidence {
    struct worker_load load;

    enum cause cause;
};

struct diagnosis {
    struct pool_evidence *pools;
    struct server_evidence *servers; /* pool by pool */
    struct client_evidence *clients;
    struct worker_evidence *workers;
    size_t pool_count, server_count, client_count, worker_count;
    struct leg_evidence client_leg; /* of all clients */
    size_t active;                  /* these four count connections */
    size_t offloaded;
    size_t throttled;
    size_t unanswered;    /* for a while, though it is not known that a reply is due */
    size_t limit_reached; /* max_connections, if that many are open; else 0 */
    nanos now;

    enum cause cause;
    enum verdict verdict;
    bool is_certain; /* otherwise it is healthy only for want of clear evidence */
    size_t worst;    /* the worst pool, server, client or worker with that cause */
    size_t affected_count;
};

void leg_add(struct leg_evidence *leg, const struct leg_sample *sample);

static inline nanos leg_round_trip(const struct leg_evidence *leg) {
    return leg->round_trip_sum / MAX(leg->measured, 1);
}

/* Retransmissions as a share of all segments. */
static inline double leg_loss(const struct leg_evidence *leg) {
    return (double)leg->retransmissions / (double)MAX(MAX(leg->segments, leg->retransmissions), 1);
}

/* The share of the window that `time` is. */
static inline double window_share(nanos time) {
    return MIN((double)time / (double)SAMPLE_WINDOW, 1);
}

/* Whether the server owes a reply by now, to a connection that has had `streak` of them. */
bool reply_is_overdue(const struct server_evidence *server, enum streak streak, nanos pending);

/* Whether the pool's trouble touches too little of the traffic to decide the verdict. */
bool pool_trouble_is_minor(const struct diagnosis *diagnosis, const struct pool_evidence *pool);

/* Whether the worker has no CPU time to spare, even if that is only because of bulk transfers. */
bool worker_is_cpu_bound(const struct worker_evidence *worker);

/* Returns 0 or -ENOMEM. */
int diagnosis_judge(struct diagnosis *diagnosis);

/* In diagnosis_text.c. Appends the verdict as one sentence. */
void diagnosis_summarize(const struct diagnosis *diagnosis, bool names_clients, struct buffer *out);

/* In diagnosis_text.c. An array of sentences on what the verdict leaves out. */
json_t *diagnosis_notes(const struct diagnosis *diagnosis);

/* In diagnosis_json.c. Appends the reply to `why`. */
void diagnosis_write_json(const struct diagnosis *diagnosis, struct buffer *out);
