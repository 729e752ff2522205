#include "service/descriptor_limit.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>

#define MAX_PIPES_PER_WORKER 32

/* For the main loop, control and metrics clients, look-ups, a reload, an upgrade and a few checks.
 */
#define SPARE_DESCRIPTORS 96
#define SPARE_PROBES 8
#define DESCRIPTORS_PER_WORKER 3
#define DESCRIPTORS_PER_BOSS 2

#define PREGROWN_DESCRIPTORS 65536

size_t descriptor_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return MIN(limit.rlim_cur, INT_MAX);
}

void descriptor_limit_raise(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    /* Once there are threads, each doubling of the kernel's table stalls them for milliseconds. */
    const int highest = (int)MIN(descriptor_limit(), PREGROWN_DESCRIPTORS) - 1;
    int fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, highest);
    fd_close(&fd);
}

size_t descriptor_limit_needed(size_t sockets) {
    return sockets + SPARE_DESCRIPTORS;
}

size_t descriptor_pipes_per_worker(size_t workers) {
    const size_t share = descriptor_limit() / 32 / workers;
    return MAX(MIN(share, MAX_PIPES_PER_WORKER), 1);
}

/* However much the rest could use, connections get half of what the listening sockets leave. */
struct descriptor_budget descriptor_budget(const struct descriptor_uses *uses) {
    const size_t limit = descriptor_limit();
    const size_t usable = limit - MIN(uses->sockets, limit);
    const size_t reserve =
        SPARE_DESCRIPTORS + uses->bosses * DESCRIPTORS_PER_BOSS +
        uses->workers * (DESCRIPTORS_PER_WORKER + 2 * descriptor_pipes_per_worker(uses->workers));
    /* Counting the server's descriptor from the start means that no accepted client lacks one. */
    const size_t each = uses->has_pools ? 2 : 1;
    return (struct descriptor_budget){
        .shared = usable - MIN(reserve, usable / 2),
        .per_connection = each,
        .connections = MAX((usable - MIN(reserve + uses->checks, usable / 2)) / each, 1),
    };
}

size_t descriptor_budget_probes(const struct descriptor_budget *budget, size_t max_connections,
                                size_t open) {
    const size_t taken =
        MAX(open, MIN(max_connections, budget->connections)) * budget->per_connection;
    return MAX(budget->shared - MIN(taken, budget->shared), SPARE_PROBES);
}
