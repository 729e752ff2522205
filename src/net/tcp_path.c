#include "net/tcp_path.h"

#include <errno.h>
#include <linux/tcp.h> /* the C library's struct tcp_info lacks the newer fields */
#include <netinet/in.h>

/* Linux holds an ACK for up to 40 ms and a timer tick, so that it can ride on a reply. */
#define DELAYED_ACK_MAX (48 * MILLISECOND)

/*
 * A reply's time counts into the smoothed round trip if the ACK rides on it, and the least round
 * trip is minutes old. So the least one stands until delayed ACKs cannot explain the difference.
 */
static nanos round_trip(const struct tcp_info *info) {
    if (info->tcpi_min_rtt == UINT32_MAX)
        return 0;
    const nanos least = info->tcpi_min_rtt * MICROSECOND, smoothed = info->tcpi_rtt * MICROSECOND;
    return smoothed - least > DELAYED_ACK_MAX ? smoothed : least;
}

int tcp_path_read(int fd, struct tcp_path *path) {
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) < 0)
        return -errno;
    const bool is_window_shut = info.tcpi_notsent_bytes > 0 && info.tcpi_bytes_acked > 0 &&
                                info.tcpi_snd_wnd < info.tcpi_snd_mss;
    *path = (struct tcp_path){
        .totals = {info.tcpi_data_segs_out, info.tcpi_total_retrans, info.tcpi_bytes_acked,
                   (nanos)info.tcpi_busy_time * MICROSECOND,
                   (nanos)info.tcpi_rwnd_limited * MICROSECOND, info.tcpi_data_segs_in,
                   info.tcpi_rcv_ooopack},
        .round_trip = round_trip(&info),
        .ack_time = info.tcpi_rtt * MICROSECOND,
        .is_window_shut = is_window_shut,
        .is_timing_out = info.tcpi_retransmits > 0 && !is_window_shut,
    };
    return 0;
}
