/*
 * What the daemon and the loader say to each other, over a sequenced-packet socket. The daemon
 * sends one request, and the loader one reply and then any warnings. They may be of different
 * releases.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"
#include "offload/layout.h"

#define LOADER_FLAG "--offload-loader"
#define LOADER_SOCKET "/run/culvert-offload.sock"
#define LOADER_TEXT_MAX 256

/* The most that the kernel passes in one message. */
#define MESSAGE_DESCRIPTORS_MAX 253

/* The table's BPF maps, in the order that messages have them. */
enum map_id {
    MAP_RECORDS,
    MAP_BUCKETS,
    MAP_EVENTS,
    MAP_LOCKS,
    MAP_COUNT,
};

/* It comes with the maps if the daemon has them already. */
struct loader_request {
    struct offload_parameters parameters;
    uint64_t network_namespace;
};

/*
 * Unless `text` says what failed, a reply comes with the maps and then a socket that is never to be
 * read. The hooks' descriptors wait in it, so that they stay attached for as long as it is open.
 */
struct loader_reply {
    pid_t pid;
    char text[LOADER_TEXT_MAX];
};

/* Neither blocks unless the socket does. Returns 0 or -errno. */
int message_send(int fd, const void *data, size_t size, const int *descriptors, size_t count);

/*
 * Returns how many descriptors came, -EPIPE at the end, -EPROTO for a message of another size or
 * with more than `room` descriptors, or -errno.
 */
int message_receive(int fd, void *data, size_t size, int *descriptors, size_t room);

/* The kernel's number for the calling thread's network namespace, or 0. */
uint64_t network_namespace(void);
