#include "support/background.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>

#include "support/scratch.h"

struct accepted {
    const struct background_server *server;
    int fd;
};

static void *serve_connection(void *argument) {
    cleanup_free struct accepted *accepted = argument;
    accepted->server->handler(accepted->fd, accepted->server->context);
    close(accepted->fd);
    return NULL;
}

static void *accept_connections(void *argument) {
    struct background_server *server = argument;
    for (;;) {
        const int fd = accept4(server->socket.fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0 && errno == EINVAL) /* shut down */
            return NULL;
        if (fd < 0)
            continue;
        server->accepted++;
        struct accepted *accepted = allocate(sizeof *accepted);
        *accepted = (struct accepted){server, fd};
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve_connection, accepted) != 0)
            abort();
        pthread_detach(thread);
    }
}

struct background_server *background_server_start(const char *address, connection_handler *handler,
                                                  const void *context) {
    struct background_server *server = allocate(sizeof *server);
    server->socket = server_listen(address);
    server->address = server->socket.address;
    server->handler = handler;
    server->context = context;
    cr_assert(pthread_create(&server->thread, NULL, accept_connections, server) == 0);
    return server;
}

void background_server_stop(struct background_server *server) {
    shutdown(server->socket.fd, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    close(server->socket.fd);
}

static void greet_and_echo(int fd, const void *greeting) {
    char chunk[64 * KIB];
    ssize_t result = try_send(fd, greeting, strlen(greeting));
    while (result >= 0 || result == -EAGAIN) {
        result = try_receive(fd, chunk, sizeof chunk);
        if (result == 0)
            return;
        if (result > 0 && try_send(fd, chunk, result) < 0)
            break;
    }
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

struct background_server *echo_server_start(const char *address, const char *greeting) {
    return background_server_start(address, greet_and_echo, greeting);
}
