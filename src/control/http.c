#include "control/http.h"

#include <errno.h>
#include <microhttpd.h>

#include "control/metrics.h"

/* Few enough to fit the descriptors that are kept back from traffic. */
#define MAX_CLIENTS 32
#define PATIENCE_SECONDS 10U

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define METRICS_TEXT "text/plain; version=0.0.4; charset=utf-8"

struct http {
    struct service *service;
    struct MHD_Daemon *server;
    struct watch watch;
    struct timer timer;
    int clients[MAX_CLIENTS]; /* their sockets, the oldest first */
    size_t client_count;
};

static void forget_client(struct http *http, int fd) {
    size_t kept = 0;
    for (size_t i = 0; i < http->client_count; i++)
        if (http->clients[i] != fd)
            http->clients[kept++] = http->clients[i];
    http->client_count = kept;
}

/* Silent clients must not keep a balancer from /ready, so the oldest makes way. */
static void remember_client(struct http *http, int fd) {
    if (http->client_count == MAX_CLIENTS) {
        shutdown(http->clients[0], SHUT_RDWR);
        forget_client(http, http->clients[0]);
    }
    http->clients[http->client_count++] = fd;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **data,
                          enum MHD_ConnectionNotificationCode code) {
    (void)data;
    const int fd =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    (code == MHD_CONNECTION_NOTIFY_STARTED ? remember_client : forget_client)(context, fd);
}

/* Answering at the first call makes the library close afterwards, so no client keeps a place. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               struct buffer *body) {
    struct MHD_Response *response =
        body->failed
            ? NULL
            : MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result respond_with(struct MHD_Connection *connection, unsigned status,
                                    const char *text) {
    cleanup_buffer struct buffer body = {0};
    buffer_printf(&body, "%s\n", text);
    return respond(connection, status, PLAIN_TEXT, &body);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **request) {
    (void)version, (void)upload, (void)upload_size, (void)request;
    struct service *service = ((struct http *)context)->service;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return respond_with(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD");
    if (strcmp(url, "/ready") == 0 && service->is_stopping)
        return respond_with(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "stopping");
    if (strcmp(url, "/ready") == 0)
        return respond_with(connection, MHD_HTTP_OK, "ready");
    if (strcmp(url, "/metrics") != 0)
        return respond_with(connection, MHD_HTTP_NOT_FOUND, "there are /metrics and /ready");
    cleanup_buffer struct buffer body = {0};
    metrics_write(service, &body);
    return respond(connection, MHD_HTTP_OK, METRICS_TEXT, &body);
}

static void run(struct http *http) {
    struct loop *loop = http->service->loop;
    MHD_run(http->server);
    MHD_UNSIGNED_LONG_LONG wait;
    const bool has_deadline = MHD_get_timeout(http->server, &wait) == MHD_YES;
    loop_set_timer(loop, &http->timer,
                   has_deadline ? loop_now(loop) + (nanos)wait * MILLISECOND + 1 : NEVER);
}

static void on_ready(struct watch *watch, uint32_t events) {
    (void)events;
    run(container_of(watch, struct http, watch));
}

static void on_timer(struct timer *timer) {
    run(container_of(timer, struct http, timer));
}

struct http *http_new(struct service *service) {
    cleanup_free struct http *http = malloc(sizeof *http);
    if (!http)
        return NULL;
    *http = (struct http){.service = service, .watch.ready = on_ready, .timer.fire = on_timer};
    http->server =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request, http,
                         MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
                         MHD_OPTION_CONNECTION_TIMEOUT, PATIENCE_SECONDS, MHD_OPTION_END);
    if (!http->server)
        return NULL;
    const int fd = MHD_get_daemon_info(http->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    if (loop_watch(service->loop, fd, EPOLLIN, &http->watch) < 0) {
        MHD_stop_daemon(http->server);
        return NULL;
    }
    return take_pointer(http);
}

void http_accept(struct http *http, struct acceptor *acceptor) {
    struct peer peer;
    const int fd = acceptor_take(acceptor, &peer);
    if (fd < 0)
        return;
    const struct address address = address_from_ip(&peer.ip, peer.port);
    MHD_add_connection(http->server, fd, &address.any, address_length(&address));
    run(http);
}
