/* How the process's limit on descriptors is shared out. */
#pragma once

#include "base/util.h"

struct descriptor_uses {
    size_t workers, bosses, sockets, checks;
    bool has_pools;
};

struct descriptor_budget {
    size_t shared; /* by connections and health checks */
    size_t per_connection;
    size_t connections; /* that leave room for the checks */
};

size_t descriptor_limit(void);

/* Raises it as far as is allowed. Call it before there are threads. */
void descriptor_limit_raise(void);

/* The lowest limit at which so many listening sockets leave room for anything else. */
size_t descriptor_limit_needed(size_t sockets);

size_t descriptor_pipes_per_worker(size_t workers);
struct descriptor_budget descriptor_budget(const struct descriptor_uses *uses);

/* How many health checks may be under way, beside so many connections. */
size_t descriptor_budget_probes(const struct descriptor_budget *budget, size_t max_connections,
                                size_t open);
