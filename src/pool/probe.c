#include "pool/probe.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>

#include "net/socket.h"
#include "pool/host_name.h"
#include "pool/reply.h"
#include "pool/source_address.h"
#include "wire/proxy.h"

enum step {
    STEP_CONNECT,
    STEP_HANDSHAKE,
    STEP_SEND,
    STEP_RECEIVE,
    STEP_DONE,
};

static const char *const step_names[] = {"the connection", "the TLS handshake",
                                         "the request to be sent", "the reply"};

struct probe {
    struct server *server;
    probe_callback *done;
    struct loop *loop;
    struct config_part *settings;
    const struct pool_config *config;
    int fd;
    SSL *tls;
    struct watch watch;
    struct timer timer;
    nanos deadline; /* NEVER once it was put off */
    struct task release;
    enum step step;
    struct buffer request;
    size_t sent;
    struct buffer reply;
    enum probe_result result;
    char cause[CAUSE_MAX];
};

static printf_like(3, 4) void conclude(struct probe *probe, enum probe_result result,
                                       const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(probe->cause, sizeof probe->cause, format, values);
    va_end(values);
    probe->result = result;
    probe->step = STEP_DONE;
}

static void conclude_with_error(struct probe *probe, int error) {
    conclude(probe, socket_error_is_local(error) ? PROBE_NO_VERDICT : PROBE_FAILED, "%s",
             socket_error_text(error));
}

static struct address target_of(const struct probe *probe) {
    const struct address *address = &probe->server->address;
    const uint16_t port = (uint16_t)probe->config->check.port;
    return port && !address_is_unix(address) ? address_with_port(address, port) : *address;
}

/* Turns an OpenSSL result into bytes, 0 at the end of the stream, or -EAGAIN. */
static ssize_t tls_outcome(struct probe *probe, int result) {
    const int error = SSL_get_error(probe->tls, result);
    if (error == SSL_ERROR_NONE || error == SSL_ERROR_ZERO_RETURN)
        return MAX(result, 0);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    const long verdict = SSL_get_verify_result(probe->tls);
    const bool is_distrusted = probe->config->check.ca && verdict != X509_V_OK;
    conclude(probe, PROBE_FAILED, "TLS: %s",
             is_distrusted ? X509_verify_cert_error_string(verdict) : tls_error_text());
    return -EAGAIN;
}

static ssize_t plain_outcome(struct probe *probe, ssize_t result) {
    if (result < 0 && errno != EAGAIN)
        conclude_with_error(probe, errno);
    return result < 0 ? -EAGAIN : result;
}

/* v2 has LOCAL for checks. For v1 the specification asks for the connection's real addresses. */
static void send_proxy_header(struct probe *probe) {
    uint8_t bytes[PROXY_ENCODE_MAX];
    struct proxy_header header = {0};
    struct address own;
    const bool is_v1 = probe->config->send_proxy == SEND_PROXY_V1;
    if (is_v1 && socket_local_address(probe->fd, &own) == 0)
        header = (struct proxy_header){address_peer(&own), address_peer(&probe->server->address)};
    const size_t length = is_v1 ? proxy_encode_v1(&header, bytes) : proxy_encode_v2(&header, bytes);
    plain_outcome(probe, send(probe->fd, bytes, length, MSG_NOSIGNAL));
}

/* Each step returns whether it got anywhere. */

static bool finish_connect(struct probe *probe) {
    const int error = socket_take_error(probe->fd);
    probe->step = probe->tls ? STEP_HANDSHAKE : STEP_SEND;
    /* After a reset there was a connection, and there may be a reply to read. */
    if (error != 0 && error != ECONNRESET && error != EPIPE)
        conclude_with_error(probe, error);
    else if (probe->config->send_proxy != SEND_PROXY_OFF && probe->config->check.port == 0)
        send_proxy_header(probe);
    return true;
}

static bool do_handshake(struct probe *probe) {
    const ssize_t result = tls_outcome(probe, SSL_connect(probe->tls));
    if (result == 0)
        conclude(probe, PROBE_FAILED, "TLS: the server closed the connection");
    else if (result > 0)
        probe->step = STEP_SEND;
    return result >= 0;
}

static bool send_request(struct probe *probe) {
    const struct check_config *check = &probe->config->check;
    const size_t length = probe->request.length - probe->sent;
    if (length == 0) {
        probe->step = STEP_RECEIVE;
        if (!check->http && check->expect.length == 0)
            conclude(probe, PROBE_HEALTHY, probe->tls ? "TLS handshake done" : "connected");
        return true;
    }
    const char *data = probe->request.data + probe->sent;
    const ssize_t count = probe->tls
                              ? tls_outcome(probe, SSL_write(probe->tls, data, (int)length))
                              : plain_outcome(probe, send(probe->fd, data, length, MSG_NOSIGNAL));
    probe->sent += (size_t)MAX(count, 0);
    return count > 0;
}

static void judge(struct probe *probe, bool is_over) {
    const enum reply_verdict verdict =
        reply_judge(&probe->config->check, &probe->reply, is_over, probe->cause);
    if (probe->reply.failed) {
        conclude_with_error(probe, ENOMEM);
    } else if (verdict != REPLY_INCOMPLETE) {
        probe->result = verdict == REPLY_GOOD ? PROBE_HEALTHY : PROBE_FAILED;
        probe->step = STEP_DONE;
    }
}

static bool receive_reply(struct probe *probe) {
    char data[16 * KIB];
    const ssize_t count = probe->tls ? tls_outcome(probe, SSL_read(probe->tls, data, sizeof data))
                                     : plain_outcome(probe, recv(probe->fd, data, sizeof data, 0));
    if (count < 0)
        return false;
    buffer_append(&probe->reply, data, (size_t)count);
    judge(probe, count == 0);
    return true;
}

static void report(struct probe *probe) {
    probe_cancel(probe); /* its memory lasts to the end of the turn */
    probe->done(probe->server, probe->result, probe->cause);
}

static void on_ready(struct watch *watch, uint32_t events) {
    static bool (*const steps[])(struct probe *) = {finish_connect, do_handshake, send_request,
                                                    receive_reply};
    (void)events;
    struct probe *probe = container_of(watch, struct probe, watch);
    do
        ERR_clear_error();
    while (probe->step != STEP_DONE && steps[probe->step](probe));
    if (probe->step == STEP_DONE) {
        report(probe);
    } else if (loop_clock(probe->loop) >= probe->deadline) {
        /* This process was too late to take its step, which says nothing about the server. */
        probe->deadline = NEVER;
        loop_set_timer(probe->loop, &probe->timer,
                       loop_clock(probe->loop) + probe->config->check.timeout);
    }
}

static void on_timer(struct timer *timer) {
    struct probe *probe = container_of(timer, struct probe, timer);
    if (probe->reply.length > 0)
        judge(probe, true);
    else if (probe->step != STEP_DONE)
        conclude(probe, PROBE_FAILED, "timed out waiting for %s", step_names[probe->step]);
    report(probe);
}

static void write_request(struct probe *probe, const struct address *target) {
    const struct check_config *check = &probe->config->check;
    const struct host_name *name = probe->server->host_name;
    const struct peer peer = address_peer(target); /* which has no zone */
    char text[ADDRESS_TEXT_MAX];
    if (!check->http) {
        buffer_append(&probe->request, check->send.data, check->send.length);
        return;
    }
    buffer_printf(&probe->request, "GET %s HTTP/1.1\r\nHost: ", check->http);
    if (name)
        buffer_printf(&probe->request, "%s:%u", name->host.name, peer.port);
    else
        buffer_puts(&probe->request,
                    address_is_unix(target) ? "localhost" : peer_format(&peer, text));
    buffer_puts(&probe->request, "\r\nUser-Agent: culvert\r\nConnection: close\r\n\r\n");
}

/* The certificate must be for the server as the file names it. */
static bool name_peer(const struct probe *probe) {
    struct host_name *name = probe->server->host_name;
    if (name)
        return SSL_set_tlsext_host_name(probe->tls, name->host.name) &&
               SSL_set1_host(probe->tls, name->host.name);
    const struct peer peer = address_peer(&probe->server->address);
    char text[ADDRESS_TEXT_MAX];
    return !peer.has_ip ||
           X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(probe->tls), ip_format(&peer.ip, text));
}

static void begin_tls(struct probe *probe) {
    SSL_CTX *context = probe->server->pool->set->ca->context;
    if (!context) {
        conclude(probe, PROBE_FAILED, "TLS: the CA file could not be loaded");
        return;
    }
    probe->tls = SSL_new(context);
    if (!probe->tls || !SSL_set_fd(probe->tls, probe->fd) || !name_peer(probe))
        conclude_with_error(probe, ENOMEM);
}

static int begin(struct probe *probe) {
    const struct address target = target_of(probe);
    const struct source_choice source = source_choose(&probe->config->source, NULL, &target);
    write_request(probe, &target);
    if (probe->request.failed)
        return -ENOMEM;
    probe->fd = socket_open(&target);
    int result = probe->fd < 0 ? probe->fd : source_connect(probe->fd, &target, &source);
    if (result == 0)
        result = loop_watch(probe->loop, probe->fd, EPOLLIN | EPOLLOUT | EPOLLET, &probe->watch);
    if (result < 0)
        return result;
    probe->watch.ready = on_ready;
    if (probe->config->check.tls)
        begin_tls(probe);
    return 0;
}

static void release(struct task *task) {
    struct probe *probe = container_of(task, struct probe, release);
    config_part_put(probe->settings);
    buffer_free(&probe->request);
    buffer_free(&probe->reply);
    free(probe);
}

struct probe *probe_start(struct server *server, probe_callback *done) {
    const struct server_set *set = server->pool->set;
    struct probe *probe = malloc(sizeof *probe);
    if (!probe)
        return NULL;
    *probe = (struct probe){
        .server = server,
        .done = done,
        .loop = server->pool->pools->loop,
        .settings = config_part_get(set->settings),
        .config = set->config,
        .fd = -1,
        .timer.fire = on_timer,
        .release.run = release,
    };
    const int result = begin(probe);
    if (result < 0)
        conclude_with_error(probe, -result);
    probe->deadline = probe->step == STEP_DONE
                          ? loop_now(probe->loop)
                          : loop_clock(probe->loop) + probe->config->check.timeout;
    loop_set_timer(probe->loop, &probe->timer, probe->deadline);
    return probe;
}

void probe_cancel(struct probe *probe) {
    if (probe->tls && probe->result == PROBE_HEALTHY && SSL_is_init_finished(probe->tls))
        SSL_shutdown(probe->tls);
    SSL_free(probe->tls);
    loop_unwatch(probe->loop, probe->fd, &probe->watch);
    fd_close(&probe->fd);
    loop_set_timer(probe->loop, &probe->timer, NEVER);
    loop_defer(probe->loop, &probe->release);
}
