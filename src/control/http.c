/* Serves /metrics and /ready, through libmicrohttpd on the main loop. */
#include <microhttpd.h>
#include <stdio.h>

#include "control/control.h"

/* Few enough to fit the descriptors that are reserved from traffic. */
#define MAX_CLIENTS 32
#define TIMEOUT_SECONDS 10U

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define METRICS_TEXT "text/plain; version=0.0.4; charset=utf-8"

struct http {
    struct service *service;
    struct MHD_Daemon *server; /* NULL while there is no client */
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

static void on_connection(void *context, struct MHD_Connection *connection, void **data,
                          enum MHD_ConnectionNotificationCode code) {
    (void)data;
    struct http *http = context;
    const int fd =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (code != MHD_CONNECTION_NOTIFY_STARTED) {
        forget_client(http, fd);
        return;
    }
    /* Silent clients must not keep a balancer from /ready, so the oldest is evicted. */
    if (http->client_count == MAX_CLIENTS) {
        shutdown(http->clients[0], SHUT_RDWR);
        forget_client(http, http->clients[0]);
    }
    http->clients[http->client_count++] = fd;
}

/*
 * Consumes `response`, which is NULL when out of memory. Answering at the first call makes the
 * library close afterwards, so no client keeps its slot.
 */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               struct MHD_Response *response) {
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
    char body[64];
    const size_t length = (size_t)snprintf(body, sizeof body, "%s\n", text);
    return respond(connection, status, PLAIN_TEXT,
                   MHD_create_response_from_buffer(length, body, MHD_RESPMEM_MUST_COPY));
}

struct scrape {
    struct report report;
    struct buffer piece;
    size_t sent; /* of the piece */
};

static void free_scrape(void *context) {
    struct scrape *scrape = context;
    report_close(&scrape->report);
    buffer_free(&scrape->piece);
    free(scrape);
}

static ssize_t read_scrape(void *context, uint64_t position, char *into, size_t room) {
    (void)position;
    struct scrape *scrape = context;
    while (scrape->sent == scrape->piece.length) {
        if (!report_is_open(&scrape->report))
            return MHD_CONTENT_READER_END_OF_STREAM;
        buffer_clear(&scrape->piece);
        scrape->sent = 0;
        if (report_next(&scrape->report, &scrape->piece) < 0)
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    const size_t count = MIN(room, scrape->piece.length - scrape->sent);
    memcpy(into, scrape->piece.data + scrape->sent, count);
    scrape->sent += count;
    return (ssize_t)count;
}

/* Metrics that fit one piece go out with their length, and longer ones in chunks. */
static struct MHD_Response *metrics_response(struct service *service) {
    struct scrape *scrape = calloc(1, sizeof *scrape);
    if (!scrape)
        return NULL;
    struct MHD_Response *response = NULL;
    if (report_start(&scrape->report, service, REPORT_METRICS, &scrape->piece) == 0)
        response = MHD_create_response_from_callback(
            report_is_open(&scrape->report) ? MHD_SIZE_UNKNOWN : scrape->piece.length,
            scrape->piece.length, read_scrape, scrape, free_scrape);
    if (!response)
        free_scrape(scrape);
    return response;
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
    return respond(connection, MHD_HTTP_OK, METRICS_TEXT, metrics_response(service));
}

static int epoll_fd(const struct http *http) {
    return MHD_get_daemon_info(http->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

/* Lets the library do what is due, and stops it once its last client has gone. */
static void run(struct http *http) {
    struct loop *loop = http->service->loop;
    MHD_run(http->server);
    nanos deadline = NEVER;
    MHD_UNSIGNED_LONG_LONG wait;
    if (MHD_get_daemon_info(http->server, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections ==
        0) {
        loop_unwatch(loop, epoll_fd(http), &http->watch);
        MHD_stop_daemon(take_pointer(http->server));
    } else if (MHD_get_timeout(http->server, &wait) == MHD_YES) {
        deadline = loop_now(loop) + (nanos)wait * MILLISECOND + 1;
    }
    loop_set_timer(loop, &http->timer, deadline);
}

static void on_ready(struct watch *watch, uint32_t events) {
    (void)events;
    run(container_of(watch, struct http, watch));
}

static void on_timer(struct timer *timer) {
    run(container_of(timer, struct http, timer));
}

struct http *http_new(struct service *service) {
    struct http *http = malloc(sizeof *http);
    if (http)
        *http = (struct http){.service = service, .timer.fire = on_timer};
    return http;
}

/* Returns 0 or -errno. */
static int start_server(struct http *http) {
    errno = 0; /* the library does not promise to set it */
    http->server =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request, http,
                         MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
                         MHD_OPTION_CONNECTION_TIMEOUT, TIMEOUT_SECONDS, MHD_OPTION_END);
    if (!http->server)
        return errno > 0 ? -errno : -ENOMEM;
    http->watch.ready = on_ready; /* loop_unwatch() clears it */
    const int result = loop_watch(http->service->loop, epoll_fd(http), EPOLLIN, &http->watch);
    if (result < 0)
        MHD_stop_daemon(take_pointer(http->server));
    return result;
}

void http_accept(struct http *http, struct acceptor *acceptor) {
    struct peer peer;
    const int fd = acceptor_take(acceptor, &peer);
    if (fd < 0)
        return;
    const int result = http->server ? 0 : start_server(http);
    if (result < 0) {
        close(fd);
        acceptor_pause(acceptor, -result);
        return;
    }
    const struct address address = address_from_ip(&peer.ip, peer.port);
    MHD_add_connection(http->server, fd, &address.any, address_length(&address));
    run(http);
}
