/* Opening and tuning stream sockets. They are non-blocking and close-on-exec. */
#pragma once

#include "base/address.h"
#include "base/clock.h"

/* What fits in one packet with segmentation offload: 64 KiB, less the kernel's room for headers. */
#define SOCKET_GSO_PAYLOAD (64 * KIB - 321)

/* Returns the descriptor or -errno. */
int socket_open(const struct address *address);

/*
 * The options of a relayed TCP socket, among them zero linger: until socket_set_abortive() undoes
 * that, any close resets the peer, even the one when the process is killed. Returns 0 or -errno.
 */
int socket_tune(int fd);

/*
 * Probing starts after `period` of silence, counted from the peer's last packet, and gives up after
 * as long again. 0 turns it off. Returns 0 or -errno.
 */
int socket_set_keepalive(int fd, nanos period);

/* The silence after which that gives up. */
nanos socket_keepalive_timeout(nanos period);

/* The same probes, for a caller that decides itself when to give up. Returns 0 or -errno. */
int socket_probe_without_timeout(int fd, nanos period);

/* socket_tune() and keepalive, for a listening socket: its clients inherit them at no cost. */
int socket_tune_for_clients(int fd, nanos keepalive);

/* Whether a close resets the peer and discards what is unsent. Returns 0 or -errno. */
int socket_set_abortive(int fd, bool abortive);

/* Returns 0 or -errno. */
int socket_set_option(int fd, int level, int name, int value);

/* Whether its congestion control is BBR, which spaces packets out with a timer. */
bool socket_is_paced(int fd);

/* The most that leaves a TCP socket as one such packet, which is a whole number of segments. */
size_t socket_packet_size(int fd);

/* Returns the socket's pending error as an errno, and clears it. */
int socket_take_error(int fd);

/* Returns 0 or -errno. */
int socket_local_address(int fd, struct address *address);

/* What makes an address usable as a socket's source. */
enum source_mode {
    SOURCE_ASSIGNED, /* an interface has it; for IPv4, a local route will also do */
    SOURCE_ROUTED,   /* a local route covers it */
    SOURCE_FOREIGN,  /* it is another host's, which takes CAP_NET_RAW or CAP_NET_ADMIN */
};

/* Lets socket_connect() bind such an address. Returns 0 or -errno. */
int socket_set_source_mode(int fd, sa_family_t family, enum source_mode mode);

/* Whether `ip` is surely not this host's in that sense. False also if the kernel cannot be asked.
 */
bool socket_ip_is_foreign(const struct ip *ip, enum source_mode mode);

/*
 * Starts to connect, from `source` if it has an IP; the socket turns writable when that ends.
 * Returns 0 or -errno. -EADDRNOTAVAIL is always about the source address or its ports, and the same
 * socket may then try another. A host that has no address of the family gets -ENETUNREACH.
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
