/* Accepts from one listening socket on one loop. Several loops may each have one for a socket. */
#pragma once

#include "base/address.h"
#include "loop/loop.h"

struct acceptor {
    /* Called while clients wait. It calls acceptor_take() as often as it sees fit. */
    void (*ready)(struct acceptor *acceptor);

    struct loop *loop;
    int fd; /* not owned */
    struct watch watch;
    struct timer retry;
};

/* Starts or resumes; does nothing if it is already running. If epoll refuses, it retries. */
void acceptor_start(struct acceptor *acceptor);

/* Leaves clients in the backlog. The acceptor's memory must last to the end of the turn. */
void acceptor_stop(struct acceptor *acceptor);

/* Stops for a moment, because of the errno `error`. */
void acceptor_pause(struct acceptor *acceptor, int error);

/*
 * Returns a client's descriptor, or -errno when there is none to be had. Out of descriptors or
 * memory it pauses for a moment, since the socket would stay ready and spin the loop.
 */
int acceptor_take(struct acceptor *acceptor, struct peer *peer);
