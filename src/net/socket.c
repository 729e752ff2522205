#include "net/socket.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <netinet/tcp.h>
#include <string.h>

#define KEEPALIVE_PROBES 3

/* The kernel's limits. */
#define KEEPALIVE_MAX_SECONDS 32767
#define KEEPALIVE_MAX_PROBES 127
#define CONGESTION_NAME_SIZE 16

int socket_open(const struct address *address) {
    const int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

int socket_set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) < 0 ? -errno : 0;
}

int socket_set_abortive(int fd, bool abortive) {
    const struct linger linger = {.l_onoff = abortive};
    return setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger) < 0 ? -errno : 0;
}

/* Set last, TCP_KEEPIDLE takes the silence so far off the timer that SO_KEEPALIVE has started. */
static int keepalive_seconds(nanos period) {
    return (int)MIN(howmany(period, SECOND), KEEPALIVE_MAX_SECONDS);
}

static int set_probes(int fd, nanos period, int count) {
    const int seconds = keepalive_seconds(period);
    const int interval = howmany(seconds, KEEPALIVE_PROBES);
    if (seconds == 0)
        return socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 0);
    return socket_set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval)
        ?: socket_set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, count)
        ?: socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1)
        ?: socket_set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
}

int socket_set_keepalive(int fd, nanos period) {
    return set_probes(fd, period, KEEPALIVE_PROBES);
}

int socket_probe_without_timeout(int fd, nanos period) {
    return set_probes(fd, period, KEEPALIVE_MAX_PROBES);
}

nanos socket_keepalive_timeout(nanos period) {
    const nanos seconds = keepalive_seconds(period);
    return (seconds + KEEPALIVE_PROBES * howmany(seconds, KEEPALIVE_PROBES)) * SECOND;
}

int socket_tune(int fd) {
    /* Without SO_OOBINLINE an urgent byte would drop out of the stream. */
    return socket_set_abortive(fd, true)
        ?: socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1)
        ?: socket_set_option(fd, SOL_SOCKET, SO_OOBINLINE, 1);
}

int socket_tune_for_clients(int fd, nanos keepalive) {
    return socket_tune(fd) ?: socket_set_keepalive(fd, keepalive);
}

bool socket_is_paced(int fd) {
    char name[CONGESTION_NAME_SIZE] = "";
    socklen_t length = sizeof name - 1;
    return getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &length) == 0 &&
           strncmp(name, "bbr", 3) == 0;
}

size_t socket_packet_size(int fd) {
    int mss = 0;
    socklen_t length = sizeof mss;
    getsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &mss, &length);
    return mss > 0 ? MAX(SOCKET_GSO_PAYLOAD / (size_t)mss, 1) * (size_t)mss : SOCKET_GSO_PAYLOAD;
}

int socket_take_error(int fd) {
    int error = 0;
    socklen_t length = sizeof error;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) < 0 ? errno : error;
}

int socket_local_address(int fd, struct address *address) {
    memset(address, 0, sizeof *address);
    socklen_t length = sizeof *address;
    if (getsockname(fd, &address->any, &length) < 0)
        return -errno;
    address_resolve_zone(address, fd); /* if the interface is gone, its index will do */
    return 0;
}

int socket_set_source_mode(int fd, sa_family_t family, enum source_mode mode) {
    if (mode == SOURCE_ASSIGNED)
        return 0;
    if (mode == SOURCE_ROUTED) /* an IPv6 bind() does not look at routes */
        return socket_set_option(fd, IPPROTO_IP, IP_FREEBIND, 1);
    return family == AF_INET ? socket_set_option(fd, IPPROTO_IP, IP_TRANSPARENT, 1)
                             : socket_set_option(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, 1);
}

/* As `ip -6 route get`: whether packets to `ip` leave this host, or have no route at all. */
static bool lacks_local_route(const struct ip *ipv6) {
    struct message {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        struct ip destination;
    } message = {
        .header = {.nlmsg_len = sizeof message,
                   .nlmsg_type = RTM_GETROUTE,
                   .nlmsg_flags = NLM_F_REQUEST},
        .route = {.rtm_family = AF_INET6, .rtm_dst_len = 8 * sizeof *ipv6},
        .attribute = {.rta_len = RTA_LENGTH(sizeof *ipv6), .rta_type = RTA_DST},
        .destination = *ipv6,
    };
    cleanup_close int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || send(fd, &message, sizeof message, 0) < 0 ||
        recv(fd, &message, sizeof message, MSG_DONTWAIT) <
            (ssize_t)offsetof(struct message, attribute))
        return false;
    return message.header.nlmsg_type != RTM_NEWROUTE || message.route.rtm_type != RTN_LOCAL;
}

/*
 * Leaving the port to connect() lets it be shared between destinations. A socket that has no port
 * yet can also be bound again.
 */
static int bind_source(int fd, const struct peer *source) {
    const struct address address = address_from_ip(&source->ip, 0);
    const int result = socket_set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (result < 0)
        return result;
    return bind(fd, &address.any, address_length(&address)) < 0 ? -errno : 0;
}

bool socket_ip_is_foreign(const struct ip *ip, enum source_mode mode) {
    const struct address address = address_from_ip(ip, 0);
    cleanup_close int fd = socket_open(&address);
    if (fd < 0)
        return fd == -EAFNOSUPPORT;
    if (bind_source(fd, &(struct peer){.ip = *ip}) != -EADDRNOTAVAIL)
        return false;
    return mode == SOURCE_ASSIGNED || ip_is_v4(ip) || lacks_local_route(ip);
}

/*
 * EADDRNOTAVAIL also comes when this host has no address from which to reach `to`. A UDP connect
 * tells which it was: it picks a route and a source as TCP does, but needs no TCP port.
 */
static int explain_unavailable(const struct address *to) {
    cleanup_close int fd = socket(to->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const bool is_unreachable = fd >= 0 && connect(fd, &to->any, address_length(to)) < 0 &&
                                (errno == EADDRNOTAVAIL || errno == ENETUNREACH);
    return is_unreachable ? -ENETUNREACH : -EADDRNOTAVAIL;
}

/*
 * Dialling a closed port of this host can pick that same port as the source, and TCP then connects
 * the socket to itself. The kernel takes a wildcard as the destination to mean the source address.
 */
static bool is_connected_to_itself(int fd, const struct address *to) {
    struct address local;
    if (address_is_unix(to) || socket_local_address(fd, &local) < 0)
        return false;
    const struct peer own = address_peer(&local), other = address_peer(to);
    return own.port == other.port && (ip_equal(&own.ip, &other.ip) || ip_is_wildcard(&other.ip));
}

int socket_connect(int fd, const struct address *to, const struct peer *source) {
    struct address target = *to;
    int result = address_resolve_zone(&target, fd);
    if (result == 0 && source->has_ip && !address_is_unix(to))
        result = bind_source(fd, source);
    if (result < 0)
        return result == -EADDRNOTAVAIL ? explain_unavailable(&target) : result;
    const bool kernel_picks_source = !source->has_ip || ip_is_wildcard(&source->ip);
    if (connect(fd, &target.any, address_length(to)) < 0 && errno != EINPROGRESS)
        return errno == EADDRNOTAVAIL && kernel_picks_source ? explain_unavailable(&target)
                                                             : -errno;
    if (!is_connected_to_itself(fd, to))
        return 0;
    socket_set_abortive(fd, true); /* in TIME_WAIT it would keep the server from its port */
    return -ECONNREFUSED;
}

/*
 * TCP_USER_TIMEOUT would do this, but it also cuts a live peer whose window stays closed. Such a
 * peer answers each window probe, however far apart those have grown.
 */
bool socket_peer_is_dead(int fd, nanos keepalive) {
    struct tcp_info info;
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) < 0)
        return false;
    const nanos silent = MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND;
    const nanos since_sent = info.tcpi_last_data_sent * MILLISECOND;
    const nanos period = roundup(keepalive, SECOND);
    const nanos interval = roundup(period / KEEPALIVE_PROBES, SECOND);
    /* What goes unanswered counts only if it left no earlier than keepalive's last probe would. */
    const nanos since_last_probe = silent - period - (KEEPALIVE_PROBES - 1) * interval;
    const bool ignores_data = info.tcpi_retransmits > 0 && since_sent <= since_last_probe &&
                              since_sent > 2 * (info.tcpi_rtt * MICROSECOND);
    const bool has_sent_fin =
        info.tcpi_state != TCP_ESTABLISHED && info.tcpi_state != TCP_CLOSE_WAIT;
    /* The kernel notes no time for a bare FIN, but sends it again within each timeout. */
    const bool ignores_fin = has_sent_fin && info.tcpi_unacked == 1 && info.tcpi_retransmits > 1 &&
                             info.tcpi_rto * MICROSECOND <= since_last_probe;
    return silent >= 2 * period &&
           (ignores_data || ignores_fin || info.tcpi_probes > KEEPALIVE_PROBES);
}

bool socket_error_is_local(int error) {
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
           error == ENOSPC || error == EADDRNOTAVAIL || error == EADDRINUSE;
}

const char *socket_error_text(int error) {
    if (error == EADDRNOTAVAIL || error == EADDRINUSE)
        return "no source port is free, or the source address is not this host's";
    if (error == EAGAIN)
        return "its backlog is full";
    return strerror(error);
}
