#include "control/location.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SOCKET_NAME "/control.sock"

/* Anyone can plant a name in /tmp, so a link or another user's folder is not trusted. */
static int check_private(const char *folder) {
    struct stat status;
    if (lstat(folder, &status) < 0)
        return -errno;
    const bool private = S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
                         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
    return private ? 0 : -EPERM;
}

int control_user_location(struct address *address, bool create) {
    char folder[sizeof address->local.sun_path - (sizeof SOCKET_NAME - 1)];
    /* The XDG specification says to ignore a path that is not absolute. */
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    const int length = runtime && *runtime == '/'
                           ? snprintf(folder, sizeof folder, "%s/culvert", runtime)
                           : snprintf(folder, sizeof folder, "/tmp/culvert-%u", geteuid());

    memset(address, 0, sizeof *address);
    address->local.sun_family = AF_UNIX;
    snprintf(address->local.sun_path, sizeof address->local.sun_path, "%s" SOCKET_NAME, folder);
    if ((size_t)length >= sizeof folder)
        return -ENAMETOOLONG;
    if (create && mkdir(folder, S_IRWXU) < 0 && errno != EEXIST)
        return -errno;
    return check_private(folder);
}
