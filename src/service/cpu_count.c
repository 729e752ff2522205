#include "service/cpu_count.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

static int read_file(const char *folder, const char *name, struct buffer *text) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : buffer_read(text, fd, 64 * KIB);
}

/* cgroup v2 has "QUOTA PERIOD" in one file, v1 has them in two. Both lack a number if unlimited. */
static size_t quota_in(const char *folder) {
    cleanup_buffer struct buffer text = {0};
    if (read_file(folder, "cpu.max", &text) < 0 &&
        read_file(folder, "cpu.cfs_quota_us", &text) == 0)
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

size_t cpu_count_workers(const struct threads_config *threads) {
    if (threads->workers > 0)
        return threads->workers;
    cpu_set_t allowed;
    const size_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? (size_t)CPU_COUNT(&allowed)
                            : (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    return MIN(cpus, cpus_by_quota());
}
