/* Serves the metrics address, through libmicrohttpd on the main loop. */
#include <microhttpd.h>
#include <stdio.h>

#include "control/control.h"
#include "control/readiness.h"
#include "control/status.h"
#include "control/status_page.h"
#include "net/socket.h"
#include "wire/proxy.h"

/* Few enough to fit the descriptors that are reserved from traffic. */
#define MAX_CLIENTS 32
#define TIMEOUT_SECONDS 10U

#define METHODS "GET, HEAD, OPTIONS"
#define PLAIN_TEXT "text/plain; charset=utf-8"
#define METRICS_TEXT "text/plain; version=0.0.4; charset=utf-8"

/*
 * All requests for /stats share one reply for this long, or for so many times what it took to
 * write. However many pages are open, writing it takes about 1% of the main loop's time at most.
 */
#define STATS_LIFE_MIN (500 * MILLISECOND)
#define STATS_LIFE_MAX (5 * SECOND)
#define STATS_LIFE_FACTOR 100

/* Far more than balancers send, and little enough to read again whenever a piece arrives. */
#define PROXY_HEADER_MAX (4 * KIB)

struct http_client {
    struct http *http;
    int fd;
    uint64_t serial;                  /* in the order of arrival; 0 while the slot is free */
    struct MHD_Connection *suspended; /* while it waits for /stats to be written */

    /* Only until the library gets the socket, which is once any PROXY header has been read. */
    struct peer peer;
    struct watch watch;
    struct timer timeout;
};

struct http {
    struct service *service;
    struct MHD_Daemon *server; /* NULL while it has no client */
    struct watch watch;
    struct timer timer;
    struct http_client clients[MAX_CLIENTS];
    uint64_t last_serial;

    struct status status;
    struct MHD_Response *stats; /* or NULL; the library counts references to it */
    struct timer stats_expiry;
};

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/*
 * Ends a connection whose socket the library will close. Zero linger alone would not make that a
 * reset, since a shutdown comes first and sends a FIN.
 */
static void cut(int fd) {
    struct linger linger = {0};
    getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger});
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    if (!linger.l_onoff || connect(fd, &nowhere, sizeof nowhere) < 0)
        shutdown(fd, SHUT_RDWR);
}

/* Returns NULL if it was evicted. */
static struct http_client *client_of(struct http *http, struct MHD_Connection *connection) {
    for (struct http_client *client = http->clients; client < http->clients + MAX_CLIENTS; client++)
        if (client->serial != 0 && client->fd == socket_of(connection))
            return client;
    return NULL;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **data,
                          enum MHD_ConnectionNotificationCode code) {
    (void)data;
    struct http_client *client = client_of(context, connection);
    if (client && code == MHD_CONNECTION_NOTIFY_CLOSED)
        client->serial = 0;
}

static void add_headers(struct MHD_Response *response, const char *type) {
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, METHODS);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
}

/*
 * Consumes `response`, which is NULL when out of memory. Answering at the first call makes the
 * library close afterwards, so no client keeps its slot.
 */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               struct MHD_Response *response) {
    if (!response)
        return MHD_NO;
    add_headers(response, type);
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
    int fd;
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
        if (!report_is_open(&scrape->report)) {
            socket_set_abortive(scrape->fd, false);
            return MHD_CONTENT_READER_END_OF_STREAM;
        }
        buffer_clear(&scrape->piece);
        scrape->sent = 0;
        if (report_next(&scrape->report, &scrape->piece) < 0) {
            cut(scrape->fd);
            return MHD_CONTENT_READER_END_WITH_ERROR;
        }
    }
    const size_t count = MIN(room, scrape->piece.length - scrape->sent);
    memcpy(into, scrape->piece.data + scrape->sent, count);
    scrape->sent += count;
    return (ssize_t)count;
}

/*
 * Metrics that fit one piece go out with their length, and longer ones in chunks. HTTP/1.0 has no
 * chunks, so until the last byte any close is a reset, or a cut reply would pass for a whole one.
 */
static struct MHD_Response *metrics_response(struct service *service, int fd, bool has_body) {
    struct scrape *scrape = calloc(1, sizeof *scrape);
    if (!scrape)
        return NULL;
    scrape->fd = fd;
    struct MHD_Response *response = NULL;
    if (report_start(&scrape->report, service, REPORT_METRICS, &scrape->piece) == 0)
        response = MHD_create_response_from_callback(
            report_is_open(&scrape->report) ? MHD_SIZE_UNKNOWN : scrape->piece.length,
            scrape->piece.length, read_scrape, scrape, free_scrape);
    if (!response)
        free_scrape(scrape);
    else if (has_body && report_is_open(&scrape->report))
        socket_set_abortive(fd, true);
    return response;
}

static enum MHD_Result respond_ready(struct MHD_Connection *connection,
                                     const struct service *service, const char *pool) {
    const enum readiness readiness = readiness_check(service, pool);
    const unsigned status = readiness == READY                ? MHD_HTTP_OK
                            : readiness == READY_NO_SUCH_POOL ? MHD_HTTP_NOT_FOUND
                                                              : MHD_HTTP_SERVICE_UNAVAILABLE;
    return respond_with(connection, status, readiness_text(readiness));
}

static enum MHD_Result respond_file(struct MHD_Connection *connection,
                                    const struct page_file *file) {
    struct MHD_Response *response = MHD_create_response_from_buffer(
        (size_t)(file->end - file->start), file->start, MHD_RESPMEM_PERSISTENT);
    if (response)
        MHD_add_response_header(response, "Content-Security-Policy", STATUS_PAGE_POLICY);
    return respond(connection, MHD_HTTP_OK, file->type, response);
}

/* A request that waits comes here again once it is resumed, with `*request` as we left it. */
static enum MHD_Result respond_stats(struct MHD_Connection *connection, struct http *http,
                                     void **request) {
    if (http->stats)
        return MHD_queue_response(connection, MHD_HTTP_OK, http->stats);
    struct http_client *client = client_of(http, connection);
    if (!client || *request)
        return MHD_NO;
    *request = client;
    client->suspended = connection;
    MHD_suspend_connection(connection);
    status_request(&http->status);
    return MHD_YES;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **request) {
    (void)version, (void)upload, (void)upload_size;
    struct http *http = context;
    const bool is_head = strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
    const bool is_options = strcmp(method, MHD_HTTP_METHOD_OPTIONS) == 0;
    if (!is_head && !is_options && strcmp(method, MHD_HTTP_METHOD_GET) != 0)
        return respond_with(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "only " METHODS);

    /* "OPTIONS /" is what HAProxy's `option httpchk` asks by default. */
    if (strcmp(url, "/ready") == 0 || (is_options && strcmp(url, "/") == 0))
        return respond_ready(connection, http->service, NULL);
    if (strncmp(url, "/ready/", strlen("/ready/")) == 0)
        return respond_ready(connection, http->service, url + strlen("/ready/"));
    if (strcmp(url, "/metrics") == 0)
        return respond(connection, MHD_HTTP_OK, METRICS_TEXT,
                       metrics_response(http->service, socket_of(connection), !is_head));
    if (strcmp(url, "/stats") == 0)
        return respond_stats(connection, http, request);
    const struct page_file *file = status_page_find(url);
    return file ? respond_file(connection, file)
                : respond_with(connection, MHD_HTTP_NOT_FOUND,
                               "there are /, /stats, /metrics, /ready and /ready/POOL");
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

static void on_status_written(struct status *status, struct buffer json, nanos cost) {
    struct http *http = container_of(status, struct http, status);
    struct loop *loop = http->service->loop;
    if (!json.failed)
        http->stats =
            MHD_create_response_from_buffer(json.length, json.data, MHD_RESPMEM_MUST_FREE);
    if (http->stats) {
        add_headers(http->stats, "application/json");
        const nanos life = MIN(MAX(cost * STATS_LIFE_FACTOR, STATS_LIFE_MIN), STATS_LIFE_MAX);
        loop_set_timer(loop, &http->stats_expiry, loop_clock(loop) + life);
    } else {
        buffer_free(&json);
    }
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        if (http->clients[i].suspended)
            MHD_resume_connection(take_pointer(http->clients[i].suspended));
    if (http->server)
        run(http);
}

static void on_stats_expired(struct timer *timer) {
    MHD_destroy_response(take_pointer(container_of(timer, struct http, stats_expiry)->stats));
}

struct http *http_new(struct service *service) {
    struct http *http = malloc(sizeof *http);
    if (http)
        *http = (struct http){.service = service,
                              .timer.fire = on_timer,
                              .status = {.service = service, .written = on_status_written},
                              .stats_expiry.fire = on_stats_expired};
    return http;
}

void http_start(struct http *http) {
    status_start_sampling(&http->status);
}

/* Returns 0 or -errno. */
static int start_server(struct http *http) {
    errno = 0; /* the library does not promise to set it */
    http->server =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0,
                         NULL, NULL, on_request, http, MHD_OPTION_NOTIFY_CONNECTION, on_connection,
                         http, MHD_OPTION_CONNECTION_TIMEOUT, TIMEOUT_SECONDS, MHD_OPTION_END);
    if (!http->server)
        return errno > 0 ? -errno : -ENOMEM;
    http->watch.ready = on_ready; /* loop_unwatch() clears it */
    const int result = loop_watch(http->service->loop, epoll_fd(http), EPOLLIN, &http->watch);
    if (result < 0)
        MHD_stop_daemon(take_pointer(http->server));
    return result;
}

static void stop_watching(struct http_client *client) {
    struct loop *loop = client->http->service->loop;
    loop_unwatch(loop, client->fd, &client->watch);
    loop_set_timer(loop, &client->timeout, NEVER);
}

static void drop(struct http_client *client) {
    if (client->watch.ready) {
        stop_watching(client);
        close(client->fd);
    } else {
        cut(client->fd);
    }
    if (client->suspended)
        MHD_resume_connection(take_pointer(client->suspended));
    client->serial = 0;
}

static void on_client_timeout(struct timer *timer) {
    drop(container_of(timer, struct http_client, timeout));
}

/*
 * A balancer that sends PROXY headers to the listeners sends them on its health checks too. Nothing
 * here depends on the client's address, so anyone's header is skipped. Returns 0 once the request
 * comes next, -EAGAIN before that, or another -errno.
 */
static int skip_proxy_header(int fd) {
    uint8_t data[PROXY_HEADER_MAX];
    const ssize_t count = recv(fd, data, sizeof data, MSG_PEEK);
    if (count <= 0)
        return count < 0 ? -errno : -ECONNRESET;
    struct proxy_header header;
    size_t length;
    const enum wire_result result = proxy_parse(data, (size_t)count, &header, &length);
    if (result == WIRE_MORE)
        return count < (ssize_t)sizeof data ? -EAGAIN : -EMSGSIZE;
    return result == WIRE_DONE && recv(fd, data, length, 0) < 0 ? -errno : 0;
}

static void on_first_bytes(struct watch *watch, uint32_t events) {
    struct http_client *client = container_of(watch, struct http_client, watch);
    struct http *http = client->http;
    int result = skip_proxy_header(client->fd);
    if (result == -EAGAIN && !(events & EPOLLRDHUP))
        return;
    if (result == 0 && !http->server && (result = start_server(http)) < 0)
        log_warning_limited("cannot answer on the metrics address: %s", strerror(-result));
    if (result < 0) {
        drop(client);
        return;
    }
    stop_watching(client);
    const struct address address = address_from_ip(&client->peer.ip, client->peer.port);
    if (MHD_add_connection(http->server, client->fd, &address.any, address_length(&address)) ==
        MHD_NO)
        client->serial = 0; /* the library has closed it */
    run(http);
}

void http_accept(struct http *http, struct acceptor *acceptor) {
    struct peer peer;
    const int fd = acceptor_take(acceptor, &peer);
    if (fd < 0)
        return;
    /* Silent clients must not keep a balancer from /ready, so the oldest is evicted. */
    struct http_client *client = http->clients;
    for (size_t i = 1; i < MAX_CLIENTS; i++)
        if (http->clients[i].serial < client->serial)
            client = &http->clients[i];
    if (client->serial != 0)
        drop(client);

    struct loop *loop = http->service->loop;
    *client = (struct http_client){.http = http,
                                   .fd = fd,
                                   .peer = peer,
                                   .watch.ready = on_first_bytes,
                                   .timeout.fire = on_client_timeout};
    const int result = loop_watch(loop, fd, EPOLLIN | EPOLLRDHUP | EPOLLET, &client->watch);
    if (result < 0) {
        close(fd);
        acceptor_pause(acceptor, -result);
        return;
    }
    client->serial = ++http->last_serial;
    loop_set_timer(loop, &client->timeout, loop_now(loop) + TIMEOUT_SECONDS * SECOND);
}
