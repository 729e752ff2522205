#pragma once

#include "config/config.h"

/* The configured count or, for auto, the CPUs that affinity and cgroup quotas let us use. */
size_t cpu_count_workers(const struct threads_config *threads);
