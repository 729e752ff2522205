/* A diagnosis in words. */
#include "base/human.h"
#include "control/diagnosis.h"

#define TIME(duration) human_seconds(clock_seconds(duration)).text

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

/* The end of a sentence about a peer, or about the network to it. */
static void tell_leg(const struct leg_evidence *leg, enum cause cause, struct buffer *out) {
    if (cause == CAUSE_CLIENT_STALLED || cause == CAUSE_SERVER_STALLED)
        buffer_printf(out, " is slow to read what it is sent, on %u connection%s", leg->stalled,
                      plural(leg->stalled));
    else if (cause == CAUSE_CLIENT_SILENT || cause == CAUSE_SERVER_SILENT)
        buffer_printf(out, " is not delivering: packets go unacknowledged on %u connection%s",
                      leg->timing_out, plural(leg->timing_out));
    else if (cause == CAUSE_CLIENT_LOSS || cause == CAUSE_SERVER_LOSS)
        buffer_printf(out, " is losing packets: %.*f%% had to be sent again", leg_loss(leg) < 0.095,
                      100 * leg_loss(leg));
    else
        buffer_printf(out, " is slow: a round trip takes %s", TIME(leg_round_trip(leg)));
}

static void tell_baseline(const struct server_evidence *server, struct buffer *out) {
    if (server->baseline == BASELINE_PEERS)
        buffer_printf(out, ", against %s in the rest of its pool", TIME(server->peers_reply));
    else if (server->baseline == BASELINE_USUAL)
        buffer_printf(out, ", against its usual %s", TIME(server->replies.usual));
}

static void tell_server(const struct server_evidence *server, struct buffer *out) {
    const bool is_network = server->verdict == VERDICT_SERVER_NETWORK;
    buffer_printf(out, "%s %s in pool %s", is_network ? "The network to server" : "Server",
                  server->label, server->pool_name);
    if (server->cause == CAUSE_SERVER_FAR) {
        buffer_printf(out, " is slow: it takes %s of each %s reply", TIME(server->network_time),
                      TIME(server->replies.mean));
    } else if (server->cause == CAUSE_OVERDUE_REPLIES) {
        buffer_printf(out, " is slow: it has left %u request%s unanswered for up to %s",
                      server->overdue, plural(server->overdue), TIME(server->longest_overdue));
    } else if (server->cause == CAUSE_SLOW_REPLIES) {
        buffer_printf(out, " is slow: it takes %s to reply", TIME(server->own_time));
        tell_baseline(server, out);
    } else {
        tell_leg(&server->leg, server->cause, out);
    }
}

static void tell_doubt(const struct server_evidence *server, struct buffer *out) {
    const uint64_t waits = server->overdue + server->replies.long_count;
    buffer_printf(out, "Cannot tell: server %s in pool %s ", server->label, server->pool_name);
    if (server->cause == CAUSE_LONG_WAITS)
        buffer_printf(out,
                      "has kept %ju request%s waiting for a second or more, which is slow unless "
                      "clients use long polls",
                      (uintmax_t)waits, plural(waits));
    else
        buffer_printf(
            out, "takes %s to reply, and has had too little traffic to show whether that is usual",
            TIME(server->own_time));
}

static void tell_client(const struct client_evidence *client, bool names_it, struct buffer *out) {
    const bool is_stalled = client->cause == CAUSE_CLIENT_STALLED;
    char ip[ADDRESS_TEXT_MAX];
    buffer_puts(out, is_stalled ? "" : "The network to ");
    if (names_it && client->peer.has_ip)
        buffer_printf(out, "%s %s", is_stalled ? "Client" : "client",
                      ip_format(&client->peer.ip, ip));
    else
        buffer_puts(out, is_stalled ? "A client" : "a client");
    tell_leg(&client->leg, client->cause, out);
}

static void tell_pool(const struct pool_evidence *pool, struct buffer *out) {
    buffer_printf(out, "Pool %s has no server %s", pool->name,
                  pool->servers_up == 0          ? "up"
                  : pool->cause == CAUSE_REFUSED ? "that takes clients"
                                                 : "free");
    if (pool->cause == CAUSE_REFUSED)
        buffer_puts(out, ", so clients are being turned away");
    else if (pool->cause == CAUSE_QUEUED)
        buffer_printf(out, ", so clients have waited for up to %s", TIME(pool->longest_queued));
}

static void tell_worker(const struct worker_evidence *worker, size_t index, struct buffer *out) {
    const struct worker_load *load = &worker->load;
    buffer_printf(out, "Culvert itself is %s: worker %zu ",
                  worker_is_cpu_bound(worker) ? "overloaded" : "not getting enough CPU time",
                  index);
    if (worker->cause == CAUSE_WORKER_LATE)
        buffer_printf(out, "runs up to %s late", TIME(load->latest));
    else
        buffer_printf(out, "uses %.0f%% of a CPU", 100 * window_share(load->cpu));
}

static void tell_health(const struct diagnosis *diagnosis, struct buffer *out) {
    uint64_t replies = 0;
    double sum = 0;
    for (size_t i = 0; i < diagnosis->server_count; i++) {
        const struct server_evidence *server = &diagnosis->servers[i];
        const uint64_t count = server->is_selected ? server->replies.count : 0;
        replies += count;
        sum += (double)count * clock_seconds(server->replies.mean);
    }
    if (!diagnosis->is_certain && diagnosis->offloaded > 0)
        buffer_puts(out, "Cannot tell: the kernel forwards all of the traffic, out of sight");
    else if (!diagnosis->is_certain)
        buffer_printf(out, "Cannot tell: there was no traffic in the last %jd seconds",
                      (intmax_t)(SAMPLE_WINDOW / SECOND));
    else if (replies > 0)
        buffer_printf(out, "Nothing looks slow: replies take %s on average",
                      human_seconds(sum / (double)replies).text);
    else
        buffer_puts(out, "Nothing looks slow: bytes are flowing, with no replies to time");
}

void diagnosis_summarize(const struct diagnosis *diagnosis, bool names_clients,
                         struct buffer *out) {
    const enum verdict verdict = diagnosis->verdict;
    const size_t worst = diagnosis->worst;
    const char *kind = "client";
    if (diagnosis->cause == CAUSE_NONE) {
        tell_health(diagnosis, out);
    } else if (diagnosis->cause == CAUSE_OUT_OF_ORDER) {
        const struct leg_evidence *leg = &diagnosis->client_leg;
        buffer_printf(out,
                      "Cannot tell: %ju%% of the packets from clients came out of order, as they "
                      "do when the network loses some",
                      (uintmax_t)(100 * leg->out_of_order / MAX(leg->received, leg->out_of_order)));
    } else if (verdict == VERDICT_HEALTHY) {
        kind = "server";
        tell_doubt(&diagnosis->servers[worst], out);
    } else if (diagnosis->cause == CAUSE_CONNECTION_LIMIT) {
        buffer_printf(
            out,
            "Culvert itself is full: new clients wait, as it is at its limit of %zu connection%s",
            diagnosis->limit_reached, plural(diagnosis->limit_reached));
    } else if (verdict == VERDICT_PROXY_BUSY) {
        kind = "worker";
        tell_worker(&diagnosis->workers[worst], worst, out);
    } else if (verdict == VERDICT_NO_SERVER) {
        kind = "pool";
        tell_pool(&diagnosis->pools[worst], out);
    } else if (verdict == VERDICT_SERVER_SLOW || verdict == VERDICT_SERVER_NETWORK) {
        kind = "server";
        tell_server(&diagnosis->servers[worst], out);
    } else if (diagnosis->affected_count > 0) {
        tell_client(&diagnosis->clients[worst], names_clients, out);
    } else {
        buffer_puts(out, "The network to the clients");
        tell_leg(&diagnosis->client_leg, diagnosis->cause, out);
    }
    if (diagnosis->affected_count > 1)
        buffer_printf(out, "; %zu other %s%s the same trouble", diagnosis->affected_count - 1, kind,
                      diagnosis->affected_count == 2 ? " has" : "s have");
    buffer_puts(out, ".");
}

/* Delay that began after the connections did, and is no longer than a delayed ACK, looks the same.
 */
static bool may_be_network(const struct server_evidence *server) {
    const nanos ack_time = server->leg.ack_time_sum / MAX(server->leg.measured, 1);
    return server->cause == CAUSE_SLOW_REPLIES && server->new_leg.measured == 0 &&
           ack_time >= server->replies.mean - server->replies.mean / 10;
}

static void note_count(json_t **notes, size_t count, const char *text) {
    if (count > 0)
        json_push(notes,
                  json_sprintf("%zu connection%s %s", count, count == 1 ? " is" : "s are", text));
}

json_t *diagnosis_notes(const struct diagnosis *diagnosis) {
    json_t *notes = json_array();
    const struct server_evidence *server =
        diagnosis->cause == CAUSE_SLOW_REPLIES ? &diagnosis->servers[diagnosis->worst] : NULL;
    if (server && server->baseline == BASELINE_ASSUMED)
        json_push(
            &notes,
            json_string(
                "This server has had too little traffic to show whether that is usual for it."));
    if (server && may_be_network(server))
        json_push(&notes, json_string("New delay in the network would look the same. Open a new "
                                      "connection and ask again to rule that out."));
    for (size_t i = 0; i < diagnosis->pool_count; i++) {
        const struct pool_evidence *pool = &diagnosis->pools[i];
        if (pool_trouble_is_minor(diagnosis, pool))
            json_push(&notes,
                      json_sprintf("Pool %s %s.", pool->name,
                                   pool->refused > 0
                                       ? "has turned one client away"
                                       : "has no server up, and no client is asking for one"));
    }
    note_count(&notes, diagnosis->offloaded,
               "offloaded: stalls show, but reply times, round trips and loss do not.");
    note_count(&notes, diagnosis->throttled, "held back by a listener's bandwidth limit.");
    note_count(&notes, diagnosis->unanswered,
               "without a reply, which is not counted: it may be that none is due.");
    for (size_t i = 0; i < diagnosis->worker_count; i++)
        if (worker_is_cpu_bound(&diagnosis->workers[i]) &&
            diagnosis->workers[i].cause == CAUSE_NONE)
            json_push(&notes,
                      json_sprintf("Worker %zu moves bulk data as fast as one CPU can.", i));
    return notes;
}
