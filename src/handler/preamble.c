#include "handler/preamble.h"

#include <string.h>
#include <sys/socket.h>

#include "connection/worker.h"
#include "net/socket.h"
#include "tls/session.h"
#include "wire/postgres.h"
#include "wire/proxy.h"

/* Returns the length, or -ENOMEM: nothing else keeps the kernel from naming a socket's address. */
static ssize_t encode_proxy_header(struct connection *connection, enum send_proxy version,
                                   uint8_t out[static PROXY_ENCODE_TLS_MAX]) {
    const struct channel *client = connection_channel(connection, CLIENT);
    struct proxy_header header = {connection->client, connection->setup->destination};
    if (version == SEND_PROXY_OFF)
        return 0;
    if (header.source.has_ip && !header.destination.has_ip) {
        struct address dialled;
        if (socket_local_address(client->fd, &dialled) < 0)
            return -ENOMEM;
        header.destination = address_peer(&dialled);
    }
    if (version == SEND_PROXY_V1)
        return (ssize_t)proxy_encode_v1(&header, out);
    const size_t length = proxy_encode_v2(&header, out);
    const struct tls_session *session = tls_session_of(client);
    if (!session)
        return (ssize_t)length;
    const struct tls_peer peer = tls_session_peer(session);
    return (ssize_t)proxy_add_tls(&(struct proxy_tls){.version = tls_session_version(session),
                                                      .server_name = connection->server_name,
                                                      .alpn = peer.alpn,
                                                      .common_name = peer.common_name,
                                                      .has_certificate = peer.subject != NULL,
                                                      .is_resumed = peer.is_resumed},
                                  out);
}

int preamble_queue(struct connection *connection, enum send_proxy version) {
    uint8_t bytes[PROXY_ENCODE_TLS_MAX];
    const ssize_t length = encode_proxy_header(connection, version, bytes);
    if (length <= 0)
        return (int)length;
    return output_prepend(&connection->worker->buffers,
                          &connection_channel(connection, SERVER)->output, bytes, (size_t)length);
}

int preamble_send(struct connection *connection, enum send_proxy version, bool with_ssl_request) {
    uint8_t bytes[PROXY_ENCODE_TLS_MAX + sizeof postgres_ssl_request];
    ssize_t length = encode_proxy_header(connection, version, bytes);
    if (length >= 0 && with_ssl_request) {
        memcpy(bytes + length, postgres_ssl_request, sizeof postgres_ssl_request);
        length += (ssize_t)sizeof postgres_ssl_request;
    }
    if (length <= 0)
        return (int)length;
    /* Our ClientHello can share the packet. An empty socket takes this much unless memory is short.
     */
    const ssize_t sent = send(connection_channel(connection, SERVER)->fd, bytes, (size_t)length,
                              MSG_DONTWAIT | MSG_NOSIGNAL | (with_ssl_request ? 0 : MSG_MORE));
    if (sent < 0 && errno != EAGAIN)
        return -errno;
    return sent == length ? 0 : -ENOBUFS;
}

/* Only the one byte is read, so that none that follows it in the clear can pass for the server's.
 */
int preamble_read_consent(struct connection *connection) {
    struct channel *server = connection_channel(connection, SERVER);
    char answer = 0;
    struct transfer read = {.data = &answer, .length = 1};
    channel_read(server, &read, worker_now(connection->worker));
    server->bytes_read = 0;
    if (read.length > 0)
        return answer == 'S' ? 0 : -EPROTO;
    if (server->input == INPUT_OPEN)
        return -EAGAIN;
    return server->input == INPUT_ENDED ? -ENODATA : -server->error;
}
