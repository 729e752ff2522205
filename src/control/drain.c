/* `drain` and `enable`. A paced drain gives each connection its own time to close. */
#include "control/commands.h"
#include "control/report.h"

struct pacing {
    struct sweep sweep;
    struct client *client;
    struct selector selector;
    nanos start;
    nanos duration; /* 0 calls off an earlier drain's times */
    size_t total;
    size_t paced;
};

static size_t count_draining(const struct service *service, const struct selector *selector) {
    size_t active = 0;
    hash_for_each (pool, service->pools.by_name)
        hash_for_each (server, pool->servers)
            active += server->drained && server_matches(server, selector)
                          ? server_counts(server).active
                          : 0;
    return active;
}

static void reply_when_ready(struct client *client) {
    const struct service *service = client->control->service;
    struct selector selector;
    selector_parse(client->request.server, &selector);
    if (client->request.wait && count_draining(service, &selector) > 0)
        client_poll_later(client, reply_when_ready);
    else
        client_reply(client, json_pack("{so}", "servers", report_servers(service, &selector)));
}

static void pace(struct sweep *sweep, struct connection *connection) {
    struct pacing *pacing = container_of(sweep, struct pacing, sweep);
    if (!connection->server || !server_matches(connection->server, &pacing->selector))
        return;
    pacing->paced++;
    const double share = (double)pacing->paced / (double)MAX(pacing->total, pacing->paced);
    const nanos delay = (nanos)(share * (double)pacing->duration);
    connection->drain_at = pacing->duration > 0 ? pacing->start + delay : NEVER;
    connection_schedule(connection);
}

static void on_paced(struct sweep *sweep) {
    cleanup_free struct pacing *pacing = container_of(sweep, struct pacing, sweep);
    reply_when_ready(pacing->client);
}

/* Returns whether any server matched. */
static bool mark_servers(struct service *service, const struct selector *selector, bool drained) {
    bool found = false;
    hash_for_each (pool, service->pools.by_name) {
        hash_for_each (server, pool->servers) {
            if (!server_matches(server, selector))
                continue;
            server_set_drained(server, selector, drained);
            found = true;
        }
    }
    return found;
}

static void set_drained(struct client *client, bool drained) {
    struct service *service = client->control->service;
    cleanup_free struct pacing *pacing = malloc(sizeof *pacing);
    if (!pacing) {
        client_reply(client, NULL);
        return;
    }
    *pacing = (struct pacing){.sweep = {.visit = pace, .done = on_paced},
                              .client = client,
                              .start = loop_now(service->loop),
                              .duration = client->request.duration};
    selector_parse(client->request.server, &pacing->selector);
    if (!mark_servers(service, &pacing->selector, drained)) {
        client_fail(client, "no server matches %s; `servers` lists them", client->request.server);
    } else if (drained && pacing->duration == 0) {
        reply_when_ready(client);
    } else {
        pacing->total = count_draining(service, &pacing->selector);
        workers_sweep(&service->workers, &take_pointer(pacing)->sweep, service->loop);
    }
}

void command_drain(struct client *client) {
    set_drained(client, true);
}

void command_enable(struct client *client) {
    set_drained(client, false);
}
