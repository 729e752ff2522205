/* The reply to `why`. */
#include "base/record.h"
#include "control/diagnosis.h"

#define CLIENTS_LISTED 100

static struct record begin_row(struct buffer *out) {
    if (out->length > 0 && out->data[out->length - 1] != '[')
        buffer_puts(out, ",");
    return record_begin(out, FORMAT_JSON);
}

/* A time of 0 was not measured. */
static void put_time(struct record *row, const char *key, nanos time) {
    record_seconds(row, key, time ?: -1);
}

static void put_leg(struct record *row, const struct leg_evidence *leg, nanos round_trip) {
    put_time(row, "round_trip_seconds", round_trip);
    record_number(row, "segments", leg->segments);
    record_number(row, "retransmissions", leg->retransmissions);
    record_number(row, "stalled", leg->stalled);
    record_number(row, "timing_out", leg->timing_out);
}

static void write_server(const struct server_evidence *server, struct buffer *out) {
    const bool has_replies = server->replies.count > 0;
    struct record row = begin_row(out);
    record_text(&row, "pool", server->pool_name);
    record_text(&row, "address", server->label);
    record_text(&row, "state", server->state);
    record_text(&row, "verdict", verdict_names[server->verdict]);
    record_number(&row, "replies", server->replies.count);
    record_seconds(&row, "reply_seconds", has_replies ? server->replies.mean : -1);
    record_seconds(&row, "server_seconds", has_replies ? server->own_time : -1);
    record_seconds(&row, "network_seconds", has_replies ? server->network_time : -1);
    put_time(&row, "usual_seconds", server->replies.usual);
    record_number(&row, "overdue", server->overdue);
    put_time(&row, "overdue_seconds", server->longest_overdue);
    put_leg(&row, &server->leg, server->round_trip);
    record_end(&row);
}

static void write_client(const struct client_evidence *client, struct buffer *out) {
    char ip[ADDRESS_TEXT_MAX];
    struct record row = begin_row(out);
    record_text(&row, "client", client->peer.has_ip ? ip_format(&client->peer.ip, ip) : "unix");
    record_text(&row, "verdict", verdict_names[cause_verdict(client->cause)]);
    put_leg(&row, &client->leg, leg_round_trip(&client->leg));
    record_end(&row);
}

static void write_pool(const struct pool_evidence *pool, struct buffer *out) {
    struct record row = begin_row(out);
    record_text(&row, "pool", pool->name);
    record_number(&row, "servers_up", pool->servers_up);
    record_number(&row, "queued", pool->queued);
    put_time(&row, "queued_seconds", pool->longest_queued);
    record_number(&row, "refused", pool->refused);
    record_end(&row);
}

static void write_worker(const struct worker_evidence *worker, size_t index, struct buffer *out) {
    struct record row = begin_row(out);
    record_number(&row, "worker", index);
    record_text(&row, "verdict", verdict_names[cause_verdict(worker->cause)]);
    record_number(&row, "cpu_percent", (uint64_t)(100 * window_share(worker->load.cpu)));
    record_number(&row, "late_percent", (uint64_t)(100 * window_share(worker->load.late)));
    record_seconds(&row, "lag_seconds", worker->load.latest);
    record_end(&row);
}

/* The client that the sentence names comes first, so that it is never left out. */
static size_t write_clients(const struct diagnosis *diagnosis, struct buffer *out) {
    size_t troubled = 0;
    for (size_t i = 0; i < diagnosis->client_count; i++) {
        const struct client_evidence *client =
            &diagnosis->clients[(diagnosis->worst + i) % diagnosis->client_count];
        if (client->cause != CAUSE_NONE && troubled++ < CLIENTS_LISTED)
            write_client(client, out);
    }
    return troubled;
}

void diagnosis_write_json(const struct diagnosis *diagnosis, struct buffer *out) {
    cleanup_buffer struct buffer summary = {0};
    diagnosis_summarize(diagnosis, true, &summary);
    out->failed |= summary.failed;
    struct record reply = record_begin(out, FORMAT_JSON);
    record_text(&reply, "verdict", verdict_names[diagnosis->verdict]);
    record_text(&reply, "summary", buffer_text(&summary));
    record_flag(&reply, "certain", diagnosis->is_certain);
    record_seconds(&reply, "window_seconds", SAMPLE_WINDOW);
    record_number(&reply, "active", diagnosis->active);
    record_number(&reply, "offloaded", diagnosis->offloaded);
    cleanup_json json_t *notes = diagnosis_notes(diagnosis);
    buffer_puts(out, ",\"notes\":");
    json_write(out, notes);

    buffer_puts(out, ",\"servers\":[");
    for (size_t i = 0; i < diagnosis->server_count; i++)
        if (diagnosis->servers[i].is_selected)
            write_server(&diagnosis->servers[i], out);
    buffer_puts(out, "],\"pools\":[");
    for (size_t i = 0; i < diagnosis->pool_count; i++)
        if (diagnosis->pools[i].cause != CAUSE_NONE)
            write_pool(&diagnosis->pools[i], out);
    buffer_puts(out, "],\"workers\":[");
    for (size_t i = 0; i < diagnosis->worker_count; i++)
        write_worker(&diagnosis->workers[i], i, out);
    buffer_puts(out, "],\"clients\":[");
    const size_t troubled = write_clients(diagnosis, out);
    buffer_puts(out, "],\"all_clients\":");
    struct record all = record_begin(out, FORMAT_JSON);
    record_number(&all, "troubled", troubled);
    put_leg(&all, &diagnosis->client_leg, leg_round_trip(&diagnosis->client_leg));
    record_end(&all);
    record_end(&reply);
}
