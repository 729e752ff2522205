/*
 * The calls that can fail, and how. local.mk has the linker send each of them here.
 *
 * Only what the kernel may really do is imitated. A false EAGAIN or a short read would leave bytes
 * in an edge-triggered socket with no event to follow, so there are none.
 */
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <jansson.h>
#include <netdb.h>
#include <pthread.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "faults/inject.h"

/* Faults that set no errno. */
enum {
    SHORT,
    SHORT_THEN_ENOMEM = SHORT,
};

/* A harmless fault is one that the daemon has a way round, so it may not cost a connection. */
#define FAILS(error) fault_is_due(&(struct fault){__func__, #error, error, false})
#define HARMLESSLY(error) fault_is_due(&(struct fault){__func__, #error, error, true})
#define NO_MEMORY (fault_allocation_is_due() || FAILS(ENOMEM))

/* Declares the real function and starts the definition of its wrapper. */
#define WRAPPER(type, name, parameters)                                                            \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

#define WRAP(type, name, parameters, arguments, faults, failure)                                   \
    WRAPPER(type, name, parameters) {                                                              \
        return (faults) ? (failure) : __real_##name arguments;                                     \
    }

static bool is_file(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

/* clang-format off */
WRAP(void *, malloc, (size_t size), (size), NO_MEMORY, NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NO_MEMORY, NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NO_MEMORY, NULL)
WRAP(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size),
     NO_MEMORY, NULL)
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NO_MEMORY, NULL)
WRAP(char *, strdup, (const char *text), (text), NO_MEMORY, NULL)
WRAP(char *, strndup, (const char *text, size_t most), (text, most), NO_MEMORY, NULL)

WRAP(int, socket, (int family, int type, int protocol), (family, type, protocol),
     HARMLESSLY(EMFILE) || FAILS(ENOBUFS), -1)
WRAP(int, bind, (int fd, const struct sockaddr *at, socklen_t size), (fd, at, size),
     FAILS(EADDRINUSE), -1)
WRAP(int, listen, (int fd, int backlog), (fd, backlog), FAILS(EADDRINUSE), -1)
WRAP(int, accept4, (int fd, struct sockaddr *peer, socklen_t *size, int flags),
     (fd, peer, size, flags), HARMLESSLY(EMFILE) || HARMLESSLY(ECONNABORTED), -1)
WRAP(int, connect, (int fd, const struct sockaddr *to, socklen_t size), (fd, to, size),
     FAILS(EADDRNOTAVAIL) || FAILS(ENETUNREACH), -1)
WRAP(int, setsockopt, (int fd, int level, int name, const void *value, socklen_t size),
     (fd, level, name, value, size), FAILS(ENOBUFS), -1)
WRAP(int, getsockopt, (int fd, int level, int name, void *value, socklen_t *size),
     (fd, level, name, value, size), FAILS(ENOBUFS), -1)
WRAP(int, getsockname, (int fd, struct sockaddr *own, socklen_t *size), (fd, own, size),
     FAILS(ENOBUFS), -1)
WRAP(int, shutdown, (int fd, int how), (fd, how), FAILS(ENOBUFS), -1)
WRAP(ssize_t, recv, (int fd, void *data, size_t size, int flags), (fd, data, size, flags),
     HARMLESSLY(EINTR) || FAILS(ENOMEM), -1)
WRAP(int, getifaddrs, (struct ifaddrs **found), (found), FAILS(EMFILE), -1)
WRAP(int, getaddrinfo,
     (const char *name, const char *port, const struct addrinfo *hints, struct addrinfo **found),
     (name, port, hints, found), FAILS(ENOMEM), EAI_MEMORY)

WRAP(int, epoll_create1, (int flags), (flags), FAILS(EMFILE), -1)
WRAP(int, epoll_ctl, (int set, int operation, int fd, struct epoll_event *event),
     (set, operation, fd, event), operation == EPOLL_CTL_ADD && FAILS(ENOSPC), -1)
WRAP(int, epoll_wait, (int set, struct epoll_event *events, int most, int timeout),
     (set, events, most, timeout), HARMLESSLY(EINTR), -1)
WRAP(int, eventfd, (unsigned value, int flags), (value, flags), FAILS(EMFILE), -1)
WRAP(int, signalfd, (int fd, const sigset_t *set, int flags), (fd, set, flags), FAILS(EMFILE), -1)
WRAP(int, pipe2, (int ends[2], int flags), (ends, flags), HARMLESSLY(EMFILE), -1)
WRAP(int, memfd_create, (const char *name, unsigned flags), (name, flags), FAILS(EMFILE), -1)
WRAP(int, dup3, (int from, int to, int flags), (from, to, flags), FAILS(EBUSY), -1)
WRAP(int, chmod, (const char *path, mode_t mode), (path, mode), FAILS(EIO), -1)
WRAP(ssize_t, read, (int fd, void *data, size_t size), (fd, data, size),
     is_file(fd) && FAILS(EIO), -1)

WRAP(int, fexecve, (int fd, char *const *words, char *const *environment),
     (fd, words, environment), FAILS(ENOMEM), -1)
WRAP(int, posix_spawn,
     (pid_t *child, const char *path, const posix_spawn_file_actions_t *files,
      const posix_spawnattr_t *attributes, char *const *words, char *const *environment),
     (child, path, files, attributes, words, environment), FAILS(EAGAIN), EAGAIN)
WRAP(int, pthread_create,
     (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument),
     (thread, attributes, run, argument), FAILS(EAGAIN), EAGAIN)

#ifdef HAVE_LIBURING
struct io_uring;
WRAP(int, io_uring_submit, (struct io_uring *ring), (ring), HARMLESSLY(EAGAIN), -EAGAIN)
#endif
/* clang-format on */

WRAPPER(ssize_t, send, (int fd, const void *data, size_t size, int flags)) {
    if (FAILS(ENOBUFS))
        return -1;
    if (size > 1 && HARMLESSLY(SHORT))
        return __real_send(fd, data, size / 2, flags);
    /* The worst moment to run out: bytes were read, and there is nowhere to keep them. */
    if (size > 1 && FAILS(SHORT_THEN_ENOMEM)) {
        fault_next_allocation();
        size /= 2;
    }
    return __real_send(fd, data, size, flags);
}

WRAPPER(ssize_t, splice,
        (int from, off64_t *from_at, int to, off64_t *to_at, size_t size, unsigned flags)) {
    if (FAILS(ENOMEM))
        return -1;
    return __real_splice(from, from_at, to, to_at, HARMLESSLY(SHORT) ? 1 : size, flags);
}

WRAPPER(ssize_t, write, (int fd, const void *data, size_t size)) {
    return FAILS(ENOSPC) ? -1 : __real_write(fd, data, size > 1 && FAILS(SHORT) ? size / 2 : size);
}

WRAPPER(int, open, (const char *path, int flags, ...)) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return FAILS(EMFILE) ? -1 : __real_open(path, flags, mode);
}

/* The daemon uses no command that takes a pointer. */
WRAPPER(int, fcntl, (int fd, int command, ...)) {
    va_list rest;
    va_start(rest, command);
    const int argument = command == F_GETFD ? 0 : va_arg(rest, int);
    va_end(rest);
    if ((command == F_SETPIPE_SZ && HARMLESSLY(EPERM)) ||
        (command == F_DUPFD_CLOEXEC && FAILS(EMFILE)))
        return -1;
    return __real_fcntl(fd, command, argument);
}

/* The linker cannot reach into a shared library, but this one takes an allocator. */
__attribute__((constructor)) static void wrap_json(void) {
    json_set_alloc_funcs(__wrap_malloc, free);
}
