/* A pool's `source`: which local address a server is dialled from. Any thread. */
#pragma once

#include "config/config.h"

#define SOURCE_TRIES 8

/* Plain data, so it outlives the settings that it came from. Zeroed, it leaves it to the kernel. */
struct source_choice {
    struct ip
        ips[SOURCE_TRIES]; /* the client's usual address, then those for when it has no port */
    uint8_t count;
    uint8_t mode; /* enum source_mode */
};

/*
 * `client` is NULL for a health check. The first address depends only on the settings and the
 * client's IP, so it is the same after a restart and on another host.
 */
struct source_choice source_choose(const struct source_config *config, const struct peer *client,
                                   const struct address *server);

/* socket_connect() from the first of the addresses that has a free port. */
int source_connect(int fd, const struct address *to, const struct source_choice *choice);

/* socket_error_text(), but naming `source` where that is the likely cause of a failed connect. */
const char *source_error_text(const struct source_choice *choice, int error);

/* Whether this host and process can use the pool's `source`. Sends no packet. */
int source_verify(const struct pool_config *pool, struct buffer *errors);
