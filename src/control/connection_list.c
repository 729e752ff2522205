/* `connections` and `kill`: writes each matching connection into the reply. */
#include "base/record.h"
#include "connection/access_log.h"
#include "connection/pipeline.h"
#include "control/control.h"
#include "handler/offloaded.h"

struct listing {
    struct connection_visit visit;
    struct client *client;
    struct filter filter;
    struct selector server;
    bool kills;
    struct buffer rows;
    size_t count;
};

static nanos idle_time(const struct connection *connection) {
    return MAX(worker_now(connection->worker) - connection_progress_at(connection), 0);
}

static bool matches(const struct listing *listing, struct connection *connection) {
    const struct filter *filter = &listing->filter;
    const struct ip client = connection_client_ip(connection);
    if ((filter->id && filter->id != connection->id) ||
        (filter->listener && strcmp(filter->listener, connection->terms->name) != 0) ||
        (filter->has_client && !cidr_contains(&filter->client, &client)) ||
        (filter->server &&
         !(connection->server && server_matches(connection->server, &listing->server))))
        return false;
    if (filter->idle == 0)
        return true;
    /* A connection that is busy only with a slow reader's send queue must not be taken for idle. */
    if (idle_time(connection) >= filter->idle)
        connection_check_delivery(connection);
    return idle_time(connection) >= filter->idle;
}

/* The side that is not taking what is sent to it. */
static const char *stalled_side(const struct connection *connection) {
    static const char *const names[] = {NULL, "client", "server", "both"};
    const struct channel *client = &connection->io.channels[CLIENT];
    const struct channel *server = &connection->io.channels[SERVER];
    if (connection->setup)
        return NULL;
    return names[!client->writable + 2 * (!connection->terms->is_echo && !server->writable)];
}

static void list_if_matching(struct connection_visit *visit, struct connection *connection) {
    struct listing *listing = container_of(visit, struct listing, visit);
    const bool is_offloaded = offloaded_refresh(connection);
    if (!matches(listing, connection))
        return;
    if (listing->count++ > 0)
        buffer_puts(&listing->rows, ",");
    const struct server *server = connection->server;
    char client[ADDRESS_TEXT_MAX];
    struct record row = record_begin(&listing->rows, FORMAT_JSON);
    record_number(&row, "id", connection->id);
    record_text(&row, "listener", connection->terms->name);
    record_text(&row, "client", peer_format(&connection->client, client));
    record_text(&row, "server", server ? server->label : NULL);
    record_text(&row, "pool", server ? server->pool->name : NULL);
    record_text(&row, "server_name", connection->server_name);
    access_log_put_tls(&row, connection);
    record_text(&row, "state", pipeline_state_name(connection));
    record_number(&row, "worker", connection->worker->index);
    record_seconds(&row, "age_seconds", worker_now(connection->worker) - connection->started);
    record_seconds(&row, "idle_seconds", idle_time(connection));
    record_number(&row, "bytes_in", connection_bytes_in(connection));
    record_number(&row, "bytes_out", connection_bytes_out(connection));
    record_text(&row, "stalled", stalled_side(connection));
    record_flag(&row, "offloaded", is_offloaded);
    record_end(&row);
    if (listing->kills)
        connection_close(connection, CLOSED_KILLED);
}

static void on_done(struct connection_visit *visit) {
    cleanup_free struct listing *listing = container_of(visit, struct listing, visit);
    struct client *client = listing->client;
    client->reply = listing->rows;
    buffer_puts(&client->reply, "]");
    if (client->request.command == COMMAND_KILL)
        buffer_printf(&client->reply, ",\"killed\":%zu,\"dry_run\":%s", listing->count,
                      listing->kills ? "false" : "true");
    buffer_puts(&client->reply, "}");
    if (listing->kills)
        log_info("killed %zu connection%s on request", listing->count,
                 listing->count == 1 ? "" : "s");
    client_send(client);
}

void command_connections(struct client *client) {
    struct listing *listing = malloc(sizeof *listing);
    if (!listing) {
        client_reply(client, NULL);
        return;
    }
    *listing = (struct listing){.visit = {.each = list_if_matching, .done = on_done},
                                .client = client,
                                .filter = client->request.filter,
                                .kills = client->request.command == COMMAND_KILL &&
                                         !client->request.dry_run};
    if (listing->filter.server)
        selector_parse(listing->filter.server, &listing->server);
    buffer_puts(&listing->rows, "{\"connections\":[");
    service_for_each_connection(client->control->service, &listing->visit);
}
