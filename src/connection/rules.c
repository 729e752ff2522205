/*
 * The rules on a client's address: `allow`, `deny`, blocks and `per_source`. They stand twice in
 * the pipeline, and run at the first place where the address is known.
 */
#include "connection/rules.h"

#include <errno.h>
#include <limits.h>

#include "connection/pipeline.h"
#include "connection/worker.h"

static bool is_denied(const struct listener *listener, const struct ip *ip) {
    return (listener->deny && cidr_set_contains(listener->deny, ip)) ||
           (listener->allow && !cidr_set_contains(listener->allow, ip));
}

static int count_source(struct connection *connection, unsigned limit) {
    if (connection->source_counted || !connection->listener->account->counts_sources)
        return 0;
    const struct ip ip = connection_client_ip(connection);
    const int result =
        account_add_source(connection->listener->account, &ip, limit > 0 ? limit : UINT_MAX);
    connection->source_counted = result == 0;
    return result;
}

static void apply_rules(struct connection *connection) {
    const struct ip ip = connection_client_ip(connection);
    if (is_denied(connection->listener, &ip)) {
        connection_close(connection, REJECTED_DENIED);
        return;
    }
    if (blocklist_contains(&connection->worker->workers->blocklist, &ip)) {
        connection_close(connection, REJECTED_BLOCKED);
        return;
    }
    const int result = count_source(connection, connection->listener->config->limits.per_source);
    if (result < 0)
        connection_close(connection, result == -EBUSY ? REJECTED_PER_SOURCE : CLOSED_NO_RESOURCES);
    else
        pipeline_next(connection);
}

static void on_peer_active(struct connection *connection) {
    (connection->behind_proxy ? pipeline_next : apply_rules)(connection);
}

static void on_client_active(struct connection *connection) {
    (connection->behind_proxy ? apply_rules : pipeline_next)(connection);
}

int rules_count_source(struct connection *connection) {
    return connection->state == STATE_PROXY_HEADER ? 0 : count_source(connection, 0);
}

static void on_closed(struct connection *connection) {
    if (!connection->source_counted)
        return;
    const struct ip ip = connection_client_ip(connection);
    account_remove_source(connection->listener->account, &ip);
}

static bool accepts_proxies(const struct listener_config *config) {
    return config->accept_proxy.is_set;
}

const struct handler peer_rules_handler = {
    .active = on_peer_active,
    .adopted = rules_count_source,
    .closed = on_closed,
};

const struct handler client_rules_handler = {
    .is_needed = accepts_proxies,
    .active = on_client_active,
};
