/*
 * What has passed to and from one server, and how fast it replies. Each worker writes a copy of its
 * own, and any thread may add those up.
 */
#pragma once

#include "base/histogram.h"
#include "base/state.h"
#include "base/util.h"

/* Replies are kept apart for this many seconds of the clock, the present one among them. */
#define RECENT_SECONDS 4

/* A shorter reply time is never slow. */
#define SLOW_REPLY_MIN (10 * MILLISECOND)

/* A reply that takes this long may be the end of a long poll. Any other is called short. */
#define LONG_REPLY_MIN SECOND

/* Long waits with no more than this between them are one series, as those of a polling client. */
#define LONG_WAITS_GAP_MAX MINUTE

struct server;

/* The upgrade state stores the values in this order, so new ones go last. */
enum traffic_id {
    TRAFFIC_BYTES_SENT,
    TRAFFIC_BYTES_RECEIVED,
    TRAFFIC_FOLLOW_UPS,    /* times that a client went on sending without a reply */
    TRAFFIC_CONNECT_TIMES, /* a histogram; of one attempt, with its TLS handshake */
    /* A histogram, from a client's last bytes to the server's next. */
    TRAFFIC_REPLY_TIMES = TRAFFIC_CONNECT_TIMES + HISTOGRAM_VALUES,
    TRAFFIC_VALUES = TRAFFIC_REPLY_TIMES + HISTOGRAM_VALUES,
};

/* Of both histograms. */
extern const nanos traffic_bounds[HISTOGRAM_BUCKETS];

struct reply_second {
    counter second;
    counter count;
    counter slow_count;
    counter sum;
    counter long_count;
    counter long_sum;
};

struct worker_traffic {
    _Alignas(CACHE_LINE) counter values[TRAFFIC_VALUES];
    counter usual_reply;
    counter usual_seconds;
    counter latest_second;
    counter short_count;
    counter short_at;
    counter long_since;
    counter long_at;
    struct reply_second recent[RECENT_SECONDS];
};

struct traffic_totals {
    uint64_t values[TRAFFIC_VALUES];
};

struct recent_replies {
    uint64_t count;
    uint64_t slow_count; /* of SLOW_REPLY_MIN or more */
    nanos mean;
    nanos usual;            /* the mean of the past, which follows a rise only slowly */
    uint64_t usual_seconds; /* how many seconds with replies that rests on */
    uint64_t long_count;
    nanos short_mean;

    /* These go back to the start or the last upgrade. Times are 0 if there is none. */
    uint64_t short_ever;
    nanos short_at;   /* the last short reply */
    nanos long_since; /* the start of the last series of long waits */
    nanos long_at;    /* the last long reply */
};

void traffic_count_reply(struct worker_traffic *traffic, nanos duration, nanos now);

struct traffic_totals server_traffic(const struct server *server);
struct recent_replies server_recent_replies(const struct server *server, nanos now);

/* The workers must be parked. The recent seconds are left behind. */
void server_save_traffic(const struct server *server, struct state_writer *writer, uint8_t tag);
void server_restore_traffic(struct server *server, struct state_record record);
