#include "tls/core_dumps.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/log.h"

/*
 * Keys are all over the heap, OpenSSL's too. A dump that is piped to a program ignores the limit,
 * so the filter leaves out every mapping as well. Unlike PR_SET_DUMPABLE, both outlast an exec.
 */
void core_dumps_omit_memory(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_CORE, &limit);
    limit.rlim_cur = 0;
    cleanup_close int filter = open("/proc/self/coredump_filter", O_WRONLY | O_CLOEXEC);
    if (setrlimit(RLIMIT_CORE, &limit) < 0 || filter < 0 || write(filter, "0", 1) < 0)
        log_warning_once("cannot keep TLS keys out of core dumps: %m");
}
