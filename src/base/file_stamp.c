#include "base/file_stamp.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

static nanos nanos_of(struct timespec time) {
    return time.tv_sec * SECOND + time.tv_nsec;
}

void file_stamp_add(struct file_stamp *stamp, const char *path) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct stat status = {0};
    const int error = stat(path, &status) < 0 ? errno : 0;
    const nanos changed = nanos_of(status.st_ctim), age = nanos_of(now) - changed;
    const uint64_t values[] = {XXH3_64bits(path, strlen(path)), (uint64_t)error, status.st_ino,
                               (uint64_t)status.st_size, (uint64_t)changed};
    stamp->hash = XXH3_64bits_withSeed(values, sizeof values, stamp->hash);
    /* A file server's clock may be somewhat ahead of ours. */
    stamp->is_recent |= age < FILE_TIME_RESOLUTION && age > -MINUTE;
}
