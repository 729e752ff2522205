#include "base/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"

int log_file_open(const char *destination) {
    int fd;
    /* The standard streams are duplicated, since /dev/stdout cannot be opened if it is a socket. */
    if (strcmp(destination, "stdout") == 0)
        fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (strcmp(destination, "stderr") == 0)
        fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (strcmp(destination, "syslog") == 0)
        fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    else /* Without O_NONBLOCK, opening a FIFO that nobody reads would hang. */
        fd = open(destination, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK,
                  0640);
    return fd < 0 ? -errno : fd;
}

int log_file_check(const char *destination) {
    if (destination[0] != '/' || access(destination, W_OK) == 0)
        return 0;
    if (errno != ENOENT)
        return -errno;
    cleanup_free char *path = strdup(destination);
    return path && access(dirname(path), W_OK) == 0 ? 0 : -errno;
}
