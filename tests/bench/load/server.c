/* The benchmark's server: verifies each request and sends its reply. It prints one line when it
 * listens and runs until it is killed. Noticing a cut connection is the client's job. */
#include "plan.h"
#include "preamble.h"
#include "stream.h"

#include "base/util.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>

typedef struct {
    Stream stream;
    uint64_t answered;       /* requests */
    uint64_t answered_bytes; /* their sizes, summed */
    bool expects_preamble;
} Session;

static void session_queue_replies(Session *session, const Plan *plan) {
    for (;;) {
        const Exchange *next = plan_exchange(plan, session->answered);
        if (session->stream.received < session->answered_bytes + next->request)
            return;
        session->answered++;
        session->answered_bytes += next->request;
        session->stream.queued += next->reply;
    }
}

/* Returns whether the connection goes on. */
static bool session_serve(Session *session, const Plan *plan, uint32_t events) {
    if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
        return false;
    if (events & EPOLLIN) {
        if (session->expects_preamble) {
            const int result = preamble_receive(session->stream.fd, plan);
            if (result < 0)
                return result == -EAGAIN;
            session->expects_preamble = false;
        }
        while (stream_receive(&session->stream, STREAM_CHUNK) == (ssize_t)STREAM_CHUNK)
            continue;
        session_queue_replies(session, plan);
    }
    return stream_flush(&session->stream) == 0;
}

static void accept_all(int listener, int epoll_fd, const Plan *plan) {
    for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        Session *session = malloc(sizeof *session);
        if (!session)
            err(1, "malloc");
        *session = (Session){.stream = {.fd = fd, .key = STREAM_KEY_UNKNOWN},
                             .expects_preamble = plan->names > 0};
        stream_watch(&session->stream, epoll_fd, session);
    }
    if (errno != EAGAIN)
        err(1, "accept");
}

static int listen_on(const struct sockaddr_in *address) {
    const int on = 1;
    const int fd = stream_socket();
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, (const struct sockaddr *)address, sizeof *address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        err(1, "cannot listen on port %u", ntohs(address->sin_port));
    return fd;
}

int main(int argc, char **argv) {
    const Plan plan = plan_parse(argc, argv);
    stream_prepare_pattern();
    const Stream listener = {.fd = listen_on(&plan.address)};
    const int epoll_fd = epoll_create1(0);
    stream_watch(&listener, epoll_fd, NULL);
    puts("{}");
    fflush(stdout);

    for (;;) {
        struct epoll_event events[1024];
        const int count = epoll_wait(epoll_fd, events, ARRAY_SIZE(events), -1);
        for (int i = 0; i < count; i++) {
            Session *session = events[i].data.ptr;
            if (!session) {
                accept_all(listener.fd, epoll_fd, &plan);
            } else if (!session_serve(session, &plan, events[i].events)) {
                close(session->stream.fd);
                free(session);
            }
        }
    }
}
