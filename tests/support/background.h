/* Servers that look after themselves, with a thread for each connection. */
#pragma once

#include <stdatomic.h>

#include "support/sockets.h"

/* Runs on the connection's thread, so it must not assert: it uses try_send and try_receive.
 * The socket is closed when it returns. */
typedef void connection_handler(int fd, const void *context);

struct background_server {
    const char *address;
    atomic_uint accepted;

    struct server socket;
    pthread_t thread;
    connection_handler *handler;
    const void *context;
};

struct background_server *background_server_start(const char *address, connection_handler *handler,
                                                  const void *context);

/* Sends `greeting` (which may be ""), then echoes. It passes on EOF as EOF and a reset as one. */
struct background_server *echo_server_start(const char *address, const char *greeting);

/* Stops listening; present connections carry on. Use reserve_address() to keep the port. */
void background_server_stop(struct background_server *server);
