/*
 * What the status page shows: the statistics that anyone may see, the verdict, and the recent
 * traffic. It lasts as long as the process. Main loop only.
 */
#pragma once

#include "base/buffer.h"
#include "control/stats.h"
#include "loop/loop.h"

#define TRAFFIC_INTERVAL (5 * SECOND)
#define TRAFFIC_SAMPLES ((size_t)(STATS_HISTORY_SPAN / TRAFFIC_INTERVAL) + 1)

/* The totals of all listeners at one moment. */
struct traffic_sample {
    nanos uptime;
    uint64_t active, accepted, finished, bytes_in, bytes_out;
};

struct status {
    struct service *service;

    /* Takes over the JSON of /stats, which has failed if memory ran out. `cost` is its time. */
    void (*written)(struct status *status, struct buffer json, nanos cost);

    bool is_wanted;
    bool is_diagnosing;
    struct timer diagnosis_timeout;

    struct timer sampler;
    bool is_sampling;
    struct traffic_sample samples[TRAFFIC_SAMPLES]; /* a ring */
    size_t samples_taken;
};

/* Samples the traffic from now on, for as long as the configuration has a metrics address. */
void status_start_sampling(struct status *status);

/* Has `written` called later, once for all the requests until then. */
void status_request(struct status *status);
