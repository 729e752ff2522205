#include "offload/offer.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <string.h>
#include <sys/ioctl.h>

#include "net/socket.h"

#define ESTABLISHED 1 /* of tcpi_state */
#define TIMESTAMP_OPTION_SIZE 12
#define READ_TRIES 4

/* A peer cannot be given what its leg did not agree to. Window scales are converted. */
#define SHARED_OPTIONS (TCPI_OPT_TIMESTAMPS | TCPI_OPT_SACK | TCPI_OPT_ECN)

/* A held window stops a sender for this many round trips, and a turn of a busy process. */
#define HOLD_ROUND_TRIPS 3
#define HOLD_SLACK (5 * MILLISECOND)

struct leg_facts {
    struct peer local;
    struct peer remote;
    struct tcp_info info;
    uint64_t cookie;
    uint32_t consumed; /* as the kernel counts bytes */
    uint32_t produced;
};

static bool get_info(int fd, struct tcp_info *info) {
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, info, &(socklen_t){sizeof *info}) == 0;
}

static bool get_addresses(int fd, struct leg_facts *facts) {
    struct address local = {0}, remote = {0};
    if (getsockname(fd, &local.any, &(socklen_t){sizeof local}) < 0 ||
        getpeername(fd, &remote.any, &(socklen_t){sizeof remote}) < 0)
        return false;
    facts->local = address_peer(&local);
    facts->remote = address_peer(&remote);
    return true;
}

/* A count and its queue take two calls, and belong together only if no packet came between. */
static bool get_positions(const struct offered_socket *socket, struct leg_facts *facts) {
    struct tcp_info *info = &facts->info;
    bool has_consumed = false, has_produced = false;
    if (!get_info(socket->fd, info))
        return false;
    for (unsigned i = 0; i < READ_TRIES && !(has_consumed && has_produced); i++) {
        const uint64_t received = info->tcpi_bytes_received, acked = info->tcpi_bytes_acked;
        int unread, unacked;
        if (ioctl(socket->fd, SIOCINQ, &unread) < 0 || ioctl(socket->fd, SIOCOUTQ, &unacked) < 0 ||
            !get_info(socket->fd, info) || info->tcpi_state != ESTABLISHED)
            return false;
        if (received == info->tcpi_bytes_received) {
            facts->consumed = (uint32_t)received - (uint32_t)unread;
            has_consumed = true;
        }
        if (acked == info->tcpi_bytes_acked) {
            facts->produced = (uint32_t)(acked + socket->output) + (uint32_t)unacked;
            has_produced = true;
        }
    }
    return has_consumed && has_produced;
}

/*
 * A peer sends segments of the size that we announced, unless its own link is narrower, which its
 * announcement to us shows.
 */
static bool segments_fit(const struct tcp_info *from, const struct tcp_info *to) {
    return MAX(MIN(from->tcpi_advmss, from->tcpi_snd_mss), from->tcpi_rcv_mss) <= to->tcpi_snd_mss;
}

static bool is_local(const struct leg_facts *facts) {
    return ip_is_loopback(&facts->remote.ip) || ip_equal(&facts->local.ip, &facts->remote.ip);
}

static struct leg make_leg(const struct leg_facts *facts, const struct leg_facts *other) {
    const bool scales = facts->info.tcpi_options & TCPI_OPT_WSCALE;
    struct leg leg = {
        .key = {.local_port = htons(facts->local.port), .remote_port = htons(facts->remote.port)},
        .peer_scale = scales ? facts->info.tcpi_snd_wscale : 0,
        .own_scale = scales ? facts->info.tcpi_rcv_wscale : 0,
        .cookie = facts->cookie,
        .count_offset = other->produced - facts->consumed,
        .mss = (uint16_t)facts->info.tcpi_snd_mss,
    };
    memcpy(leg.key.local, &facts->local.ip, sizeof leg.key.local);
    memcpy(leg.key.remote, &facts->remote.ip, sizeof leg.key.remote);
    return leg;
}

int offer_make(struct offload_record *offer, const struct offered_socket sockets[2]) {
    struct leg_facts legs[2] = {0};
    const struct leg_facts *client = &legs[0], *server = &legs[1];
    if (!get_addresses(sockets[0].fd, &legs[0]) || !get_addresses(sockets[1].fd, &legs[1]))
        return -EAGAIN;
    if (is_local(client) || is_local(server))
        return KEPT_LOCAL;
    if (ip_is_v4(&client->remote.ip) != ip_is_v4(&server->remote.ip))
        return KEPT_FAMILY;
    for (size_t i = 0; i < ARRAY_SIZE(legs); i++)
        if (!get_positions(&sockets[i], &legs[i]) ||
            getsockopt(sockets[i].fd, SOL_SOCKET, SO_COOKIE, &legs[i].cookie,
                       &(socklen_t){sizeof legs[i].cookie}) < 0)
            return -EAGAIN;
    if ((client->info.tcpi_options ^ server->info.tcpi_options) & SHARED_OPTIONS)
        return KEPT_OPTIONS;
    if (!segments_fit(&client->info, &server->info) || !segments_fit(&server->info, &client->info))
        return KEPT_MSS;
    const nanos round_trip = ((nanos)client->info.tcpi_rtt + server->info.tcpi_rtt) * MICROSECOND;
    *offer = (struct offload_record){
        .has_timestamps = client->info.tcpi_options & TCPI_OPT_TIMESTAMPS,
        .hold_timeout = HOLD_ROUND_TRIPS * round_trip + HOLD_SLACK,
        .legs = {make_leg(client, server), make_leg(server, client)},
    };
    return 0;
}

/* The option counts the TCP options in, and the kernel refuses the size of a loopback client. */
void offer_match_segment_size(int client_fd, int server_fd) {
    struct tcp_info info;
    if (get_info(client_fd, &info))
        socket_set_option(server_fd, IPPROTO_TCP, TCP_MAXSEG,
                          (int)info.tcpi_snd_mss + (info.tcpi_options & TCPI_OPT_TIMESTAMPS
                                                        ? TIMESTAMP_OPTION_SIZE
                                                        : 0));
}
