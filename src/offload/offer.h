/* Decides from a connection's two sockets whether the kernel can forward it, and prepares them. */
#pragma once

#include "base/clock.h"
#include "base/util.h"
#include "offload/layout.h"

struct offered_socket {
    int fd;
    size_t output; /* bytes that wait to be written to it */
};

/*
 * Fills in the record for the client's socket and the server's. Returns 0, the enum kept_reason
 * against it, or -EAGAIN if a socket is too busy to be read just now, or is ending.
 */
int offer_make(struct offload_record *offer, const struct offered_socket sockets[2]);

/* Before the server's socket connects: keeps its peer's segments to what the client's path takes.
 */
void offer_match_segment_size(int client_fd, int server_fd);
