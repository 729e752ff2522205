/* How many threads and connections this process can afford. */
#pragma once

#include "config/config.h"

/* The configured count or, for auto, the CPUs that affinity and cgroup quotas let us use. */
size_t budget_workers(const struct threads_config *threads);

/* Raises the descriptor limit as far as is allowed. Call it before there are threads. */
void budget_claim_descriptors(void);

size_t budget_pipes_per_worker(size_t workers);

/* The connections that fit the descriptor limit, with room left for everything else. */
size_t budget_connections(const struct config *config, size_t workers, size_t sockets);
