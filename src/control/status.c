#include "control/status.h"

#include <inttypes.h>

#include "control/stats_format.h"
#include "control/why.h"
#include "service/service.h"

/* A diagnosis needs every worker, and one that is stuck must not take the page with it. */
#define DIAGNOSIS_TIMEOUT SECOND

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

/* Unlike the reply to `why`, this names no client. */
static json_t *public_verdict(const struct diagnosis *diagnosis) {
    json_t *servers = json_array();
    for (size_t i = 0; i < diagnosis->server_count; i++) {
        const struct server_evidence *server = &diagnosis->servers[i];
        if (server->verdict != VERDICT_HEALTHY)
            json_push(&servers, json_pack("{so so ss}", "pool", json_text(server->pool_name),
                                          "address", json_text(server->label), "verdict",
                                          verdict_names[server->verdict]));
    }
    cleanup_buffer struct buffer summary = {0};
    diagnosis_summarize(diagnosis, false, &summary);
    return json_pack("{ss so sb so}", "verdict", verdict_names[diagnosis->verdict], "summary",
                     summary.failed ? NULL : json_text(buffer_text(&summary)), "certain",
                     diagnosis->is_certain, "servers", servers);
}

static void write_status(struct status *status, const struct diagnosis *diagnosis_or_null) {
    struct loop *loop = status->service->loop;
    const nanos started = loop_clock(loop);
    status->is_wanted = false;
    loop_set_timer(loop, &status->diagnosis_timeout, NEVER);

    struct stats stats = {0};
    struct buffer json = {.failed = stats_gather(&stats, status->service) < 0};
    for (struct stats_cursor cursor = {.is_public = true}; !cursor.at_end && !json.failed;)
        stats_write_json(&stats, &cursor, &json);
    stats_free(&stats);
    if (!json.failed)
        json.length--; /* reopens the object */
    cleanup_json json_t *why = diagnosis_or_null ? public_verdict(diagnosis_or_null) : json_null();
    buffer_puts(&json, ",\"why\":");
    json_write(&json, why);
    buffer_puts(&json, ",\"traffic\":[");
    write_traffic(status, &json);
    buffer_puts(&json, "]}\n");
    status->written(status, json, loop_clock(loop) - started);
}

static void on_diagnosis(void *context, const struct diagnosis *diagnosis) {
    struct status *status = context;
    status->is_diagnosing = false;
    if (status->is_wanted)
        write_status(status, diagnosis);
}

static void on_diagnosis_timeout(struct timer *timer) {
    write_status(container_of(timer, struct status, diagnosis_timeout), NULL);
}

void status_request(struct status *status) {
    struct loop *loop = status->service->loop;
    status->is_wanted = true;
    status->diagnosis_timeout.fire = on_diagnosis_timeout;
    loop_advance_timer(loop, &status->diagnosis_timeout, loop_now(loop) + DIAGNOSIS_TIMEOUT);
    if (!status->is_diagnosing)
        status->is_diagnosing = why_ask(status->service, NULL, on_diagnosis, status) == 0;
}
