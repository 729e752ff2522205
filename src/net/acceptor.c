#include "net/acceptor.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"

#define PAUSE (100 * MILLISECOND)

static void on_ready(struct watch *watch, uint32_t events) {
    (void)events;
    struct acceptor *acceptor = container_of(watch, struct acceptor, watch);
    acceptor->ready(acceptor);
}

static void on_retry(struct timer *timer) {
    acceptor_start(container_of(timer, struct acceptor, retry));
}

void acceptor_pause(struct acceptor *acceptor, int error) {
    log_warning_limited("cannot accept: %s; clients wait in the backlog", strerror(error));
    acceptor_stop(acceptor);
    acceptor->retry.fire = on_retry;
    loop_set_timer(acceptor->loop, &acceptor->retry, loop_now(acceptor->loop) + PAUSE);
}

void acceptor_start(struct acceptor *acceptor) {
    if (acceptor->watch.ready)
        return;
    const int result =
        loop_watch(acceptor->loop, acceptor->fd, EPOLLIN | EPOLLEXCLUSIVE, &acceptor->watch);
    if (result < 0)
        acceptor_pause(acceptor, -result);
    else
        acceptor->watch.ready = on_ready;
}

void acceptor_stop(struct acceptor *acceptor) {
    loop_unwatch(acceptor->loop, acceptor->fd, &acceptor->watch);
    loop_set_timer(acceptor->loop, &acceptor->retry, NEVER);
}

/* accept() also reports what went wrong with one waiting client; the next one may be fine. */
static bool is_passing(int error) {
    return error == EAGAIN || error == EINTR || error == ECONNABORTED || error == EPROTO ||
           error == ENETUNREACH || error == EHOSTUNREACH;
}

int acceptor_take(struct acceptor *acceptor, struct peer *peer) {
    struct address address = {.any.sa_family = AF_UNSPEC};
    socklen_t length = sizeof address;
    const int fd = accept4(acceptor->fd, &address.any, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        *peer = address_peer(&address);
        return fd;
    }
    const int error = errno;
    if (!is_passing(error))
        acceptor_pause(acceptor, error);
    return -error;
}
