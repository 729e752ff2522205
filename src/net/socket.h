/* Opening and tuning stream sockets. They are non-blocking and close-on-exec. */
#pragma once

#include "base/address.h"
#include "base/clock.h"

/* Returns the descriptor or -errno. */
int socket_open(const struct address *address);

/*
 * The options of a relayed TCP socket, among them zero linger: until socket_set_abortive() undoes
 * that, any close resets the peer, even the one when the process is killed. Sockets inherit these
 * from their listener. Returns 0 or -errno.
 */
int socket_tune(int fd, nanos keepalive);

/* Whether a close resets the peer and discards what is unsent. Returns 0 or -errno. */
int socket_set_abortive(int fd, bool abortive);

/* Returns 0 or -errno. */
int socket_set_option(int fd, int level, int name, int value);

/* Returns the socket's pending error as an errno, and clears it. */
int socket_take_error(int fd);

/* Returns 0 or -errno. */
int socket_local_address(int fd, struct address *address);

/*
 * Starts to connect, from `source` if it has an IP; the socket turns writable when that ends.
 * Returns 0 or -errno.
 */
int socket_connect(int fd, const struct address *to, const struct peer *source);

/*
 * The kernel sends no keepalive probes while bytes are unacknowledged. This says whether such a
 * socket's peer has been silent for as long as keepalive would have allowed, and has ignored a
 * retransmission as late as keepalive's last probe.
 */
bool socket_peer_is_dead(int fd, nanos keepalive);

/* Whether the errno says that this host is short of something, and nothing about the other end. */
bool socket_error_is_local(int error);

/* strerror(), but naming the cause where a connect's errno hides it. */
const char *socket_error_text(int error);
