#include "control/location.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"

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

void control_default_location(struct address *address) {
    const char *runtime = getenv("RUNTIME_DIRECTORY");
    if (runtime && strcmp(runtime, CONTROL_SERVICE_FOLDER) == 0) {
        address->local = (struct sockaddr_un){AF_UNIX, CONTROL_SERVICE_PATH};
        return;
    }
    const int result = control_user_location(address, true);
    if (result == 0)
        return;
    log_warning("serving without a control socket: cannot use %s: %s; name another with --control",
                address->local.sun_path,
                result == -EPERM ? "its folder is not private to this user" : strerror(-result));
    address->any.sa_family = AF_UNSPEC;
}
