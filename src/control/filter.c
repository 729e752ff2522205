#include "control/filter.h"

#include "connection/worker.h"
#include "handler/relay.h"

extern const struct handler dial_handler;

nanos connection_idle_time(const struct connection *connection) {
    return MAX(worker_now(connection->worker) - connection_progress_at(connection), 0);
}

const char *connection_waiting_for(const struct connection *connection) {
    const bool is_servers_turn = connection->setup ? pipeline_is_active(connection, &dial_handler)
                                                   : relay_awaits_server(connection);
    return is_servers_turn ? "server" : "client";
}

bool connection_is_stalled(const struct connection *connection, enum side side) {
    const struct channel *channel = &connection->io.channels[side];
    return !connection->setup && channel->fd >= 0 && !channel->writable;
}

void selection_init(struct selection *selection, const struct filter *filter) {
    *selection = (struct selection){.filter = *filter};
    if (filter->server)
        selector_parse(filter->server, &selection->server);
}

static bool has_source(const struct connection *connection, const struct filter *filter) {
    const struct peer source = connection_source(connection);
    return source.has_ip && (!filter->source_port || filter->source_port == source.port) &&
           (!filter->has_source || cidr_contains(&filter->source, &source.ip));
}

/* A connection that is busy only with a slow reader's send queue must not be taken for idle. */
static bool is_idle_for(struct connection *connection, nanos time) {
    if (connection_idle_time(connection) >= time)
        connection_check_delivery(connection);
    return connection_idle_time(connection) >= time;
}

/* Those that take a system call come last. */
bool selection_has(const struct selection *selection, struct connection *connection) {
    const struct filter *filter = &selection->filter;
    const struct ip client = connection_client_ip(connection);
    return (!filter->id || filter->id == connection->id) &&
           (!filter->listener || strcmp(filter->listener, connection->terms->name) == 0) &&
           (!filter->has_client || cidr_contains(&filter->client, &client)) &&
           (!filter->waiting_for ||
            strcmp(filter->waiting_for, connection_waiting_for(connection)) == 0) &&
           (!filter->server ||
            (connection->server && server_matches(connection->server, &selection->server))) &&
           (!(filter->has_source || filter->source_port) || has_source(connection, filter)) &&
           (!filter->idle || is_idle_for(connection, filter->idle));
}

bool selection_has_sample(const struct selection *selection, const struct sample *sample) {
    const struct filter *filter = &selection->filter;
    return (!filter->id || filter->id == sample->id) &&
           (!filter->listener || sample_listener_key(filter->listener) == sample->listener) &&
           (!filter->has_client || cidr_contains(&filter->client, &sample->client.ip)) &&
           !filter->waiting_for && !filter->has_source && !filter->source_port && !filter->idle;
}
