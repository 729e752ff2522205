/* `servers`, `drain` and `enable`. A paced drain gives each connection its own turn. */
#include "control/control.h"

struct pacing {
    struct connection_visit visit;
    struct client *client;
    struct selector selector;
    nanos start;
    nanos duration; /* 0 cancels the turns of an earlier drain */
    size_t total;
    size_t paced;
};

/* Lists all servers, or those that a drain or an enable named. With --wait, once they are empty. */
void command_servers(struct client *client) {
    const struct request *request = &client->request;
    struct selector selector;
    if (request->server)
        selector_parse(request->server, &selector);
    cleanup(stats_free) struct stats stats = {0};
    if (stats_gather_servers(&stats, client->control->service, request->server ? &selector : NULL) <
        0) {
        client_reply(client, NULL);
        return;
    }
    const struct server_row *servers = (const void *)stats.servers.data;
    for (size_t i = 0; request->wait && i < stats.servers.length / sizeof *servers; i++) {
        if (drain_connections_left(servers[i].state, servers[i].active) > 0) {
            client_poll_later(client, command_servers);
            return;
        }
    }
    stats_write_servers(&stats, &client->reply);
    client_send(client);
}

static void pace(struct connection_visit *visit, struct connection *connection) {
    struct pacing *pacing = container_of(visit, struct pacing, visit);
    if (!connection->server || !server_matches(connection->server, &pacing->selector))
        return;
    pacing->paced++;
    const double share = (double)pacing->paced / (double)MAX(pacing->total, pacing->paced);
    const nanos delay = (nanos)(share * DRAIN_TURNS_SHARE * (double)pacing->duration);
    /* New clients wait for the end of a switchover, so that gives no turns. */
    if (server_outcome(connection->server) == CONNECTIONS_DRAIN)
        connection_set_drain(connection, pacing->start);
    else
        connection_set_drain(connection, pacing->duration > 0 ? pacing->start + delay : NEVER);
}

static void on_paced(struct connection_visit *visit) {
    cleanup_free struct pacing *pacing = container_of(visit, struct pacing, visit);
    command_servers(pacing->client);
}

void command_drain(struct client *client) {
    struct service *service = client->control->service;
    const bool drained = client->request.command == COMMAND_DRAIN;
    cleanup_free struct pacing *pacing = malloc(sizeof *pacing);
    if (!pacing) {
        client_reply(client, NULL);
        return;
    }
    *pacing = (struct pacing){.visit = {.each = pace, .done = on_paced},
                              .client = client,
                              .start = loop_now(service->loop),
                              .duration = client->request.duration};
    selector_parse(client->request.server, &pacing->selector);
    bool found = false;
    hash_for_each (pool, service->pools.by_name) {
        hash_for_each (server, pool->servers) {
            if (!server_matches(server, &pacing->selector))
                continue;
            server_set_drained(server, &pacing->selector, drained, pacing->duration);
            pacing->total += server_counts(server).active;
            found = true;
        }
    }
    if (!found)
        client_fail(client, "no server matches %s; `servers` lists them", client->request.server);
    else if (drained && pacing->duration == 0)
        command_servers(client);
    else
        service_for_each_connection(service, &take_pointer(pacing)->visit);
}
