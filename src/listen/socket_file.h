/* Who may connect to a Unix socket: the mode and the group of its file. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Like a loopback port, a socket is open to local users unless it is told otherwise. */
#define OPEN_MODE 0666
#define GROUP_MODE 0660

/* The group that any new file in that folder gets. */
#define DEFAULT_GROUP ((gid_t)-1)

struct socket_file {
    mode_t mode;
    gid_t group;
};

/* What listen_bind() makes. */
#define NEW_SOCKET_FILE ((struct socket_file){0600, DEFAULT_GROUP})

/* `name` may be a number. It blocks. Returns 0 or -EINVAL. */
int socket_file_find_group(const char *name, gid_t *group, struct buffer *errors);

/* Whether this process may give its files to `group`. It changes no file. */
bool socket_file_may_have_group(gid_t group);

/* At each step, the file admits nobody whom both `from` and `to` keep out. Returns 0 or -errno. */
int socket_file_change(const char *path, struct socket_file from, struct socket_file to);
