#include "connection/pipeline.h"

/*
 * Address rules run as soon as the client is known, so that one who is shut out cannot use up the
 * listener's limits. For a client behind a proxy, that is after its header.
 */
static const struct handler *const handlers[] = {
    &peer_rules_handler, &limits_handler, &proxy_header_handler, &client_rules_handler,
    &route_handler,      &dial_handler,   &relay_handler,
};

uint32_t pipeline_stages(const struct listener_config *config) {
    uint32_t stages = 0;
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
        if (!handlers[i]->is_needed || handlers[i]->is_needed(config))
            stages |= 1U << i;
    return stages;
}

bool pipeline_resume(struct connection *connection) {
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
        if (handlers[i]->states >> connection->state & 1) {
            connection->stage = (uint8_t)i;
            return connection->listener->stages >> i & 1;
        }
    }
    return false;
}

/* The relay comes last and is always needed, so there is a stage to find. */
static void enter_from(struct connection *connection, unsigned stage) {
    connection->stage = (uint8_t)(stage + __builtin_ctz(connection->listener->stages >> stage));
    handlers[connection->stage]->active(connection);
}

void pipeline_start(struct connection *connection) {
    enter_from(connection, 0);
}

void pipeline_next(struct connection *connection) {
    enter_from(connection, connection->stage + 1U);
}

void pipeline_ready(struct connection *connection, enum side side) {
    if (handlers[connection->stage]->ready)
        handlers[connection->stage]->ready(connection, side);
}

nanos pipeline_deadline(const struct connection *connection) {
    const struct handler *handler = handlers[connection->stage];
    return handler->deadline ? handler->deadline(connection) : NEVER;
}

void pipeline_timeout(struct connection *connection) {
    if (handlers[connection->stage]->timeout)
        handlers[connection->stage]->timeout(connection);
}

static bool has_reached(const struct connection *connection, size_t stage) {
    return stage <= connection->stage && (connection->listener->stages >> stage & 1);
}

int pipeline_adopt(struct connection *connection) {
    int result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(handlers) && result == 0; i++)
        if (has_reached(connection, i) && handlers[i]->adopted)
            result = handlers[i]->adopted(connection);
    return result;
}

void pipeline_closed(struct connection *connection) {
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
        if (has_reached(connection, i) && handlers[i]->closed)
            handlers[i]->closed(connection);
}
