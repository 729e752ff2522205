#include "service/budget.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define CGROUP_ROOT "/sys/fs/cgroup"
#define MAX_PIPES_PER_WORKER 32

/* For the loops' own, control and metrics clients, look-ups, a reload and an upgrade. */
#define SPARE_DESCRIPTORS 96
#define DESCRIPTORS_PER_WORKER 3

#define PREGROWN_DESCRIPTORS 65536

static bool read_file(const char *folder, const char *name, struct buffer *text) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && buffer_read(text, fd, 64 * KIB) == 0;
}

/* cgroup v2 has "QUOTA PERIOD" in one file, v1 has them in two. Both lack a number if unlimited. */
static size_t quota_in(const char *folder) {
    cleanup_buffer struct buffer text = {0};
    if (!read_file(folder, "cpu.max", &text) && read_file(folder, "cpu.cfs_quota_us", &text))
        read_file(folder, "cpu.cfs_period_us", &text);
    char *rest;
    const long long quota = strtoll(buffer_text(&text), &rest, 10);
    const long long period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? (size_t)howmany(quota, period) : SIZE_MAX;
}

/* Any ancestor's quota binds too. */
static size_t quota_along(const char *root, const char *cgroup) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%.*s", root, (int)strcspn(cgroup, "\n"), cgroup);
    size_t cpus = SIZE_MAX;
    while (strlen(folder) >= strlen(root)) {
        cpus = MIN(cpus, quota_in(folder));
        *strrchr(folder, '/') = '\0';
    }
    return cpus;
}

static size_t cpus_by_quota(void) {
    cleanup_buffer struct buffer groups = {0};
    read_file("/proc/self", "cgroup", &groups);
    const char *text = buffer_text(&groups);
    const char *v1 = strstr(text, ":cpu,cpuacct:") ?: strstr(text, ":cpu:");
    const char *v2 = strstr(text, "0::");
    if (v1)
        return quota_along(CGROUP_ROOT "/cpu", strchr(v1 + 1, ':') + 1);
    return v2 ? quota_along(CGROUP_ROOT, v2 + 3) : SIZE_MAX;
}

size_t budget_workers(const struct threads_config *threads) {
    if (threads->workers > 0)
        return threads->workers;
    cpu_set_t allowed;
    const size_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? (size_t)CPU_COUNT(&allowed)
                            : (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    return MIN(cpus, cpus_by_quota());
}

static size_t descriptor_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return MIN(limit.rlim_cur, INT_MAX);
}

void budget_claim_descriptors(void) {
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

size_t budget_pipes_per_worker(size_t workers) {
    const size_t share = descriptor_limit() / 32 / workers;
    return MAX(MIN(share, MAX_PIPES_PER_WORKER), 1);
}

size_t budget_connections(const struct config *config, size_t workers, size_t sockets) {
    size_t reserved = SPARE_DESCRIPTORS + sockets + 2 * (size_t)config->threads.boss +
                      workers * (DESCRIPTORS_PER_WORKER + 2 * budget_pipes_per_worker(workers));
    for (size_t i = 0; i < config->pool_count; i++)
        reserved += config->pools[i].check.enabled ? config->pools[i].server_count : 0;

    /* Counting the server's descriptor from the start means that no accepted client lacks one. */
    const size_t each = config->pool_count > 0 ? 2 : 1;
    const size_t limit = descriptor_limit();
    return MAX((limit - MIN(reserved, limit / 2)) / each, 1);
}
