#include "handler/server_socket.h"

#include <netinet/tcp.h>

#include "connection/worker.h"
#include "net/socket.h"
#include "offload/offer.h"
#include "pool/server.h"

/* The relay sets keepalive, unless a TLS handshake before it could outlast the keepalive period. */
static int tune_socket(const struct connection *connection, int fd) {
    const nanos keepalive = connection->terms->keepalive;
    const nanos limit = connection_config(connection)->timeouts.connect;
    const bool may_wait_long = keepalive > 0 && (limit == 0 || limit > keepalive);
    /* When connecting, TCP_DEFER_ACCEPT lets the handshake's last ACK ride on the data. */
    return socket_tune(fd)
        ?: socket_set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, 1)
        ?: (may_wait_long ? socket_set_keepalive(fd, keepalive) : 0);
}

/* In a server's range, the port in the same place as the one that the client dialled. */
static int choose_port(struct connection *connection, struct address *address) {
    const struct server *server = connection->server;
    *address = server->address;
    if (server->port_count == 1)
        return 0;
    struct address dialled;
    if (socket_local_address(connection_channel(connection, CLIENT)->fd, &dialled) < 0)
        return -ENOMEM;
    const int offset = listener_port_offset(connection->setup->listener, address_port(&dialled),
                                            server->port_count);
    if (offset < 0)
        return -ECONNREFUSED;
    *address = address_with_port(address, (uint16_t)(address_port(address) + offset));
    return 0;
}

int server_socket_open(struct connection *connection, const struct source_choice *source) {
    struct address address;
    const int fd = choose_port(connection, &address) ?: socket_open(&address);
    if (fd < 0)
        return fd;
    struct channel *server = connection_channel(connection, SERVER);
    *server = (struct channel){.fd = fd,
                               .output = server->output,
                               .is_unix = address_is_unix(&address),
                               .read_at = worker_now(connection->worker),
                               .written_at = worker_now(connection->worker)};
    const int result = server->is_unix ? 0 : tune_socket(connection, fd);
    if (connection->terms->offloads && !server->is_unix)
        offer_match_segment_size(connection_channel(connection, CLIENT)->fd, fd);
    return result ?: source_connect(fd, &address, source) ?: connection_watch(connection, SERVER);
}
