/* Which connections a request's filters select, and how replies name a connection's state. */
#pragma once

#include "connection/sampler.h"
#include "control/request.h"

/* A filter made ready for use. It points into the same request line as the filter does. */
struct selection {
    struct filter filter;
    struct selector server;
};

void selection_init(struct selection *selection, const struct filter *filter);

/* On the connection's worker. For figures that are up to date, call offloaded_refresh() first. */
bool selection_has(const struct selection *selection, struct connection *connection);

/* Leaves the server to the caller. Filters that a sample has no field for never match. */
bool selection_has_sample(const struct selection *selection, const struct sample *sample);

nanos connection_idle_time(const struct connection *connection);

/* "client" or "server". */
const char *connection_waiting_for(const struct connection *connection);

/* Whether that side is not taking what is sent to it. */
bool connection_is_stalled(const struct connection *connection, enum side side);
