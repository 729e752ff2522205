#include "support/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "support/payload.h"
#include "support/scratch.h"
#include "support/wait.h"

#define DELAY_SECONDS 0.001
#define LOST_PER_THOUSAND 10
#define REPEATED_PER_THOUSAND 5
#define REORDERED_PER_THOUSAND 20
#define QUEUE_FRAMES 256

struct frame {
    double due;
    size_t size;
    unsigned char bytes[ETH_FRAME_LEN];
};

/* The frames that are on their way from one tap to the other. */
struct direction {
    int from, to;
    uint64_t entered, left;
    struct frame queue[QUEUE_FRAMES];
};

enum phase {
    PHASE_OPEN,
    PHASE_HANDSHAKE,
    PHASE_RESET,
};

struct wire {
    struct wire_counts counts;
    uint64_t random;
    struct direction directions[2];
    uint8_t phases[UINT16_MAX + 1]; /* enum phase, by the exclusive or of a connection's ports */
};

static int tap_open(const char *device, struct netns where) {
    netns_enter(where);
    const int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", device);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0)
        cr_skip_test("needs tap devices: %s", strerror(errno));
    return fd;
}

static bool find_tcp_header(const struct frame *frame, struct tcphdr *tcp) {
    const unsigned char *ip = frame->bytes + ETH_HLEN;
    const unsigned type = ip[-2] << 8 | ip[-1];
    if (type == ETHERTYPE_IP && ip[offsetof(struct iphdr, protocol)] == IPPROTO_TCP)
        memcpy(tcp, ip + sizeof(struct iphdr), sizeof *tcp);
    else if (type == ETHERTYPE_IPV6 && ip[offsetof(struct ip6_hdr, ip6_nxt)] == IPPROTO_TCP)
        memcpy(tcp, ip + sizeof(struct ip6_hdr), sizeof *tcp);
    else
        return false;
    return true;
}

static bool may_harm(struct wire *wire, const struct frame *frame) {
    struct tcphdr tcp;
    if (!find_tcp_header(frame, &tcp))
        return false;
    uint8_t *phase = &wire->phases[tcp.source ^ tcp.dest];
    if (tcp.syn || tcp.rst)
        *phase = tcp.syn ? PHASE_HANDSHAKE : PHASE_RESET;
    else if (*phase == PHASE_HANDSHAKE)
        *phase = PHASE_OPEN; /* after this, its last ACK */
    else
        return *phase == PHASE_OPEN;
    return false;
}

static bool happens(struct wire *wire, unsigned per_thousand, atomic_uint *count) {
    const bool happened = random_next(&wire->random) % 1000 < per_thousand;
    if (happened)
        ++*count;
    return happened;
}

static struct frame *frame_at(struct direction *direction, uint64_t position) {
    return &direction->queue[position % QUEUE_FRAMES];
}

static bool has_room(const struct direction *direction) {
    return direction->entered - direction->left + 2 <= QUEUE_FRAMES; /* a frame and its repeat */
}

static void take_frames(struct wire *wire, struct direction *direction) {
    while (has_room(direction)) {
        struct frame *frame = frame_at(direction, direction->entered);
        const ssize_t size = read(direction->from, frame->bytes, sizeof frame->bytes);
        if (size <= 0)
            return;
        frame->size = size;
        frame->due = now_seconds() + DELAY_SECONDS;

        const bool harm = may_harm(wire, frame);
        if (harm && happens(wire, LOST_PER_THOUSAND, &wire->counts.lost))
            continue;
        if (harm && happens(wire, REPEATED_PER_THOUSAND, &wire->counts.repeated)) {
            *frame_at(direction, ++direction->entered) = *frame;
        } else if (harm && direction->entered > direction->left &&
                   happens(wire, REORDERED_PER_THOUSAND, &wire->counts.reordered)) {
            struct frame *earlier = frame_at(direction, direction->entered - 1);
            const struct frame overtaken = *earlier;
            *earlier = *frame;
            *frame = overtaken;
        }
        direction->entered++;
    }
}

/* Returns whether any are left. A device that is down refuses its frames, which loses them. */
static bool deliver_due_frames(struct direction *direction) {
    for (const double now = now_seconds(); direction->left < direction->entered;) {
        const struct frame *frame = frame_at(direction, direction->left);
        if (frame->due > now)
            return true;
        if (write(direction->to, frame->bytes, frame->size) >= 0 || errno != EINTR)
            direction->left++;
    }
    return false;
}

static void *carry_frames(void *argument) {
    struct wire *wire = argument;
    for (;;) {
        struct pollfd taps[2];
        bool any_queued = false;
        for (int i = 0; i < 2; i++) {
            struct direction *direction = &wire->directions[i];
            take_frames(wire, direction);
            any_queued |= deliver_due_frames(direction);
            taps[i] = (struct pollfd){has_room(direction) ? direction->from : -1, POLLIN, 0};
        }
        poll(taps, 2, any_queued ? 1 : -1);
    }
    return NULL;
}

const struct wire_counts *wire_start(const char *device, struct netns near, struct netns far,
                                     uint64_t seed) {
    struct wire *wire = allocate(sizeof *wire);
    wire->random = seed;
    wire->directions[0].from = wire->directions[1].to = tap_open(device, near);
    wire->directions[1].from = wire->directions[0].to = tap_open(device, far);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, carry_frames, wire), 0);
    pthread_detach(thread);
    return &wire->counts;
}
