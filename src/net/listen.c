#include "net/listen.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "net/socket.h"

const char *listen_format(const struct listen_address *at, char text[static ADDRESS_TEXT_MAX]) {
    if (!at->dual_stack)
        return address_format(&at->address, text);
    snprintf(text, ADDRESS_TEXT_MAX, "*:%u", address_port(&at->address));
    return text;
}

/* Returns 0 once the path is free. */
static int remove_dead_socket(const struct address *address) {
    struct stat status;
    if (lstat(address->local.sun_path, &status) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (!S_ISSOCK(status.st_mode))
        return -EEXIST;
    cleanup_close int fd = socket_open(address);
    if (fd < 0)
        return fd;
    if (connect(fd, &address->any, address_length(address)) == 0 || errno != ECONNREFUSED)
        return -EADDRINUSE;
    return unlink(address->local.sun_path) < 0 ? -errno : 0;
}

/* bind() gives the file the mode of the descriptor, less the umask. */
static int prepare_unix(int fd, const struct address *address) {
    return fchmod(fd, S_IRUSR | S_IWUSR) < 0 ? -errno : remove_dead_socket(address);
}

static int prepare_tcp(int fd, const struct listen_address *at, unsigned flags) {
    if (flags & LISTEN_SHARE)
        listen_share(fd, true);
    int result = socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (result == 0 && flags & LISTEN_FREEBIND) /* IPv6 sockets take this option too */
        result = socket_set_option(fd, IPPROTO_IP, IP_FREEBIND, 1);
    if (result < 0 || at->address.any.sa_family != AF_INET6)
        return result;
    return socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, !at->dual_stack);
}

int listen_bind(const struct listen_address *at, unsigned flags) {
    const struct address *address = &at->address;
    cleanup_close int fd = socket_open(address);
    if (fd < 0)
        return fd;
    const int result =
        address_is_unix(address) ? prepare_unix(fd, address) : prepare_tcp(fd, at, flags);
    if (result < 0)
        return result;
    struct address local = *address;
    if (address_resolve_zone(&local, fd) < 0)
        return -ENODEV;
    return bind(fd, &local.any, address_length(&local)) < 0 ? -errno : fd_take(&fd);
}

int listen_start(int fd) {
    /* The kernel cuts the backlog down to net.core.somaxconn. */
    return listen(fd, INT_MAX) < 0 ? -errno : 0;
}

void listen_share(int fd, bool share) {
    socket_set_option(fd, SOL_SOCKET, SO_REUSEPORT, share);
}

int listen_describe(int fd, struct listen_address *at) {
    struct address address;
    const int result = socket_local_address(fd, &address);
    if (result < 0)
        return result;
    int v6_only = 1;
    socklen_t length = sizeof v6_only;
    if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr) &&
        getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, &length) < 0)
        return -errno;
    *at = (struct listen_address){address, !v6_only};
    return 0;
}

void listen_remove_file(const struct address *address) {
    if (address_is_unix(address))
        remove_dead_socket(address);
}

const char *listen_error_text(int error, const struct listen_address *at) {
    if (error == EEXIST)
        return "a file that is not a socket is in the way";
    if (error == EADDRNOTAVAIL)
        return "this host does not have that address; if it is a floating one, give its listener "
               "\"freebind: true\"";
    if (error == EACCES && !address_is_unix(&at->address))
        return "Permission denied (a port below 1024 needs CAP_NET_BIND_SERVICE)";
    return strerror(error);
}
