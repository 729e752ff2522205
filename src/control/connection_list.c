/* `connections` and `kill`: writes each matching connection into the reply. */
#include "base/record.h"
#include "connection/access_log.h"
#include "connection/pipeline.h"
#include "control/control.h"
#include "control/filter.h"
#include "handler/offloaded.h"

struct listing {
    struct connection_visit visit;
    struct client *client;
    struct selection selection;
    bool kills;
    struct buffer rows;
    size_t count;
};

static const char *stalled_side(const struct connection *connection) {
    static const char *const names[] = {NULL, "client", "server", "both"};
    return names[connection_is_stalled(connection, CLIENT) +
                 2 * connection_is_stalled(connection, SERVER)];
}

static void list_if_matching(struct connection_visit *visit, struct connection *connection) {
    struct listing *listing = container_of(visit, struct listing, visit);
    const bool is_offloaded = offloaded_refresh(connection);
    if (!selection_has(&listing->selection, connection))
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
    access_log_put_source(&row, connection);
    record_text(&row, "pool", server ? server->pool->name : NULL);
    record_text(&row, "server_name", connection->server_name);
    access_log_put_tls(&row, connection);
    record_text(&row, "state", pipeline_state_name(connection));
    record_number(&row, "worker", connection->worker->index);
    record_seconds(&row, "age_seconds", worker_now(connection->worker) - connection->started);
    record_seconds(&row, "idle_seconds", connection_idle_time(connection));
    record_number(&row, "bytes_in", connection_bytes_in(connection));
    record_number(&row, "bytes_out", connection_bytes_out(connection));
    record_text(&row, "waiting_for", connection_waiting_for(connection));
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
                                .kills = client->request.command == COMMAND_KILL &&
                                         !client->request.dry_run};
    selection_init(&listing->selection, &client->request.filter);
    buffer_puts(&listing->rows, "{\"connections\":[");
    service_for_each_connection(client->control->service, &listing->visit);
}
