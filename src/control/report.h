/* The daemon's state as JSON. Each returns a new value, or NULL when out of memory. */
#pragma once

#include "base/json.h"
#include "service/service.h"

json_t *report_stats(struct service *service);

/* An array, each pool's servers in file order. `selector` may be NULL for all. */
json_t *report_servers(const struct service *service, const struct selector *selector);

json_t *report_seconds(nanos duration);
