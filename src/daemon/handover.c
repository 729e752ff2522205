#include "daemon/handover.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static bool is_ours(const char *entry) {
    static const char *const names[] = {HANDOVER_STATE "=", HANDOVER_REHEARSE "=",
                                        HANDOVER_OLD_PROGRAM "=", HANDOVER_NEW_PROGRAM "=",
                                        HANDOVER_FAILURE "="};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strncmp(entry, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

char **handover_environment(char *const *extra, size_t extra_count) {
    size_t count = 0;
    while (environ[count])
        count++;
    char **environment = calloc(count + extra_count + 1, sizeof(char *));
    if (!environment)
        return NULL;
    char **next = mempcpy(environment, extra, extra_count * sizeof(char *));
    for (size_t i = 0; i < count; i++)
        if (!is_ours(environ[i]))
            *next++ = environ[i];
    return environment;
}

int handover_file(const struct buffer *contents) {
    if (contents->failed)
        return -ENOMEM;
    cleanup_close int fd = memfd_create("culvert", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (size_t done = 0; done < contents->length;) {
        const ssize_t count = write(fd, contents->data + done, contents->length - done);
        if (count < 0)
            return -errno;
        done += (size_t)count;
    }
    return fd_take(&fd);
}

int handover_read(int fd, struct buffer *contents, size_t limit) {
    return lseek(fd, 0, SEEK_SET) < 0 ? -errno : buffer_read(contents, fd, limit);
}

void handover_seal_descriptors(void) {
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
}
