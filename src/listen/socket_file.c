#include "listen/socket_file.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/units.h"
#include "net/socket.h"

/* A group's entry lists all of its members. */
#define GROUP_ENTRY_MAX (4 * MIB)

int socket_file_find_group(const char *name, gid_t *group, struct buffer *errors) {
    uint64_t number;
    if (number_parse(name, &number, NULL) == 0 && number < DEFAULT_GROUP) {
        *group = (gid_t)number;
        return 0;
    }
    cleanup_free char *text = malloc(GROUP_ENTRY_MAX);
    struct group entry, *found = NULL;
    const int error = text ? getgrnam_r(name, &entry, text, GROUP_ENTRY_MAX, &found) : ENOMEM;
    if (!found)
        return invalid(errors, "%s", error ? strerror(error) : "this host has no such group");
    *group = found->gr_gid;
    return 0;
}

/* The kernel judges a socket's descriptor by the same rule as a file. */
bool socket_file_may_have_group(gid_t group) {
    cleanup_close int fd = socket_open(&(struct address){.any.sa_family = AF_UNIX});
    return fd < 0 || group == getegid() || fchownat(fd, "", (uid_t)-1, group, AT_EMPTY_PATH) == 0;
}

static gid_t default_group(const char *path) {
    struct stat folder;
    const bool inherits = stat(dirname(strdupa(path)), &folder) == 0 && folder.st_mode & S_ISGID;
    return inherits ? folder.st_gid : getegid();
}

int socket_file_change(const char *path, struct socket_file from, struct socket_file to) {
    if (from.mode == to.mode && from.group == to.group)
        return 0;
    struct stat status;
    if (lstat(path, &status) < 0)
        return -errno;
    if (!S_ISSOCK(status.st_mode))
        return -ENOTSOCK;
    const gid_t group = to.group == DEFAULT_GROUP ? default_group(path) : to.group;
    if (from.group != to.group && group != status.st_gid) {
        if (chmod(path, status.st_mode & to.mode) < 0 ||
            fchownat(AT_FDCWD, path, (uid_t)-1, group, AT_SYMLINK_NOFOLLOW) < 0)
            return -errno;
    }
    return chmod(path, to.mode) < 0 ? -errno : 0;
}
