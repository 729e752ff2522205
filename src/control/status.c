#include "control/status.h"

#include <inttypes.h>

#include "control/stats_format.h"
#include "service/service.h"

static void take_sample(struct timer *timer) {
    struct status *status = container_of(timer, struct status, sampler);
    const struct service *service = status->service;
    status->is_sampling = service_config(service)->metrics.kind != ENDPOINT_UNSET;
    if (!status->is_sampling)
        return;
    const nanos now = loop_now(service->loop);
    const struct totals totals = stats_gather_totals(service);
    status->samples[status->samples_taken++ % TRAFFIC_SAMPLES] = (struct traffic_sample){
        .uptime = now - service->started,
        .active = totals_active(&totals),
        .accepted = totals.values[COUNT_ACCEPTED],
        .finished = totals.values[CLOSED_FINISHED],
        .bytes_in = totals.values[COUNT_BYTES_IN],
        .bytes_out = totals.values[COUNT_BYTES_OUT],
    };
    loop_set_timer(service->loop, timer, now + TRAFFIC_INTERVAL);
}

void status_start_sampling(struct status *status) {
    struct loop *loop = status->service->loop;
    status->sampler.fire = take_sample;
    if (!status->is_sampling)
        loop_set_timer(loop, &status->sampler, loop_now(loop));
}

static void write_traffic(const struct status *status, struct buffer *out) {
    const size_t first = status->samples_taken - MIN(status->samples_taken, TRAFFIC_SAMPLES);
    for (size_t i = first; i < status->samples_taken; i++) {
        const struct traffic_sample *sample = &status->samples[i % TRAFFIC_SAMPLES];
        buffer_puts(out, i > first ? ",{\"uptime_seconds\":" : "{\"uptime_seconds\":");
        stats_put_seconds(out, (uint64_t)(sample->uptime / MICROSECOND));
        buffer_printf(out,
                      ",\"active\":%" PRIu64 ",\"accepted\":%" PRIu64 ",\"finished\":%" PRIu64
                      ",\"bytes_in\":%" PRIu64 ",\"bytes_out\":%" PRIu64 "}",
                      sample->active, sample->accepted, sample->finished, sample->bytes_in,
                      sample->bytes_out);
    }
}

void status_write(const struct status *status, struct buffer *out) {
    struct stats stats = {0};
    out->failed |= stats_gather(&stats, status->service) < 0;
    for (struct stats_cursor cursor = {.is_public = true}; !cursor.at_end && !out->failed;)
        stats_write_json(&stats, &cursor, out);
    stats_free(&stats);
    if (out->failed)
        return;
    out->length--; /* reopens the object */
    buffer_puts(out, ",\"traffic\":[");
    write_traffic(status, out);
    buffer_puts(out, "]}\n");
}
