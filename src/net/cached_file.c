#include "net/cached_file.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"

#define MAX_SIZE (256 * MIB)

/* File times advance in ticks, so a second write within this long may leave them as they are. */
#define TIME_RESOLUTION (20 * MILLISECOND)

static nanos nanos_of(struct timespec time) {
    return time.tv_sec * SECOND + time.tv_nsec;
}

int cached_file_refresh(struct cached_file *file, const char *path) {
    struct stat status = {0};
    if (stat(path, &status) == 0 && status.st_ino == file->seen.st_ino &&
        status.st_size == file->seen.st_size &&
        nanos_of(status.st_ctim) == nanos_of(file->seen.st_ctim))
        return 0;

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    cleanup_buffer struct buffer text = {0};
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const int result = fd < 0 ? -errno : buffer_read(&text, fd, MAX_SIZE);
    if (result < 0 && result != -ENOENT && result != -EACCES)
        return result;

    const bool is_recent = llabs(nanos_of(now) - nanos_of(status.st_ctim)) < TIME_RESOLUTION;
    file->seen = is_recent ? (struct stat){0} : status;
    if (file->version == 0 || strcmp(buffer_text(&text), buffer_text(&file->text)) != 0) {
        buffer_free(&file->text);
        file->text = text;
        text = (struct buffer){0};
        file->version++;
    }
    return 0;
}
