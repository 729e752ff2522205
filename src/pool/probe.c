#include "pool/probe.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>

#include "net/socket.h"
#include "pool/exchange.h"
#include "pool/server_tls.h"
#include "pool/source_address.h"
#include "wire/proxy.h"

/* A server that sends more than this is reset. */
#define RECEIVE_MAX (4 * MIB)

enum step {
    STEP_CONNECT,
    STEP_HANDSHAKE,
    STEP_SEND,
    STEP_RECEIVE,
    STEP_REFUSAL, /* our side is shut down, and a TLS alert may yet fail the check */
    STEP_CLOSE,   /* our side is shut down, and the server's is read to its end */
    STEP_DONE,
};

struct probe {
    struct server *server; /* NULL once the result is reported */
    probe_callback *done;
    struct pools *pools;
    struct config_part *settings;
    const struct pool_config *config;
    char authority[ENDPOINT_TEXT_MAX];    /* the host, and perhaps a port */
    char tls_name[CERTIFICATE_NAME_SIZE]; /* a host name, an IP address, or empty */
    int fd;
    SSL *tls;
    struct watch watch;
    struct timer timer;
    nanos deadline; /* NEVER once it was put off */
    struct task release;
    enum step step;
    struct exchange exchange;
    size_t sent; /* of the exchange's output */
    size_t received;
};

static void fail_with_error(struct probe *probe, int error) {
    exchange_conclude(&probe->exchange,
                      socket_error_is_local(error) ? EXCHANGE_NO_VERDICT : EXCHANGE_FAILED, "%s",
                      socket_error_text(error));
    probe->step = STEP_DONE;
}

static void fail_tls(struct probe *probe, const char *reason) {
    exchange_conclude(&probe->exchange, EXCHANGE_FAILED, "TLS: %s", reason);
    probe->step = STEP_DONE;
}

static struct address target_of(const struct probe *probe) {
    const struct address *address = &probe->server->address;
    const uint16_t port = (uint16_t)probe->config->check.port;
    return port && !address_is_unix(address) ? address_with_port(address, port) : *address;
}

static bool sends_proxy_header(const struct probe *probe) {
    return probe->config->send_proxy != SEND_PROXY_OFF && probe->config->check.port == 0;
}

/* Whether a SYN-ACK is all that the check needs. */
static bool is_bare_connect(const struct probe *probe) {
    const struct check_config *check = &probe->config->check;
    return probe->exchange.protocol == &protocol_tcp && !check->tls && check->send.length == 0 &&
           check->expect.length == 0 && !sends_proxy_header(probe) && !probe->exchange.is_local;
}

/* These four return a count of bytes, 0 at the end of the stream, or -EAGAIN, also on failure. */

static ssize_t tls_outcome(struct probe *probe, int result) {
    const int error = SSL_get_error(probe->tls, result);
    if (error == SSL_ERROR_NONE || error == SSL_ERROR_ZERO_RETURN)
        return MAX(result, 0);
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE)
        fail_tls(probe, tls_error_text());
    return -EAGAIN;
}

static ssize_t plain_outcome(struct probe *probe, ssize_t result) {
    if (result < 0 && errno != EAGAIN)
        fail_with_error(probe, errno);
    return result < 0 ? -EAGAIN : result;
}

static ssize_t write_output(struct probe *probe) {
    const char *data = probe->exchange.output.data + probe->sent;
    const size_t length = probe->exchange.output.length - probe->sent;
    return probe->exchange.has_tls
               ? tls_outcome(probe, SSL_write(probe->tls, data, (int)length))
               : plain_outcome(probe, send(probe->fd, data, length, MSG_NOSIGNAL));
}

static ssize_t read_input(struct probe *probe, char *data, size_t size) {
    const ssize_t count = probe->exchange.has_tls && probe->step != STEP_CLOSE
                              ? tls_outcome(probe, SSL_read(probe->tls, data, (int)size))
                              : plain_outcome(probe, recv(probe->fd, data, size, 0));
    probe->received += (size_t)MAX(count, 0);
    return count;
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
    /* After a reset there was a connection, and there may be a reply to read. */
    if (error != 0 && error != ECONNRESET && error != EPIPE) {
        fail_with_error(probe, error);
    } else if (is_bare_connect(probe)) {
        exchange_conclude(&probe->exchange, EXCHANGE_HEALTHY, "connected");
        probe->step = STEP_DONE;
    } else {
        probe->step = STEP_SEND;
        exchange_connected(&probe->exchange);
        if (sends_proxy_header(probe))
            send_proxy_header(probe);
    }
    return true;
}

static bool do_handshake(struct probe *probe) {
    const ssize_t result = tls_outcome(probe, SSL_connect(probe->tls));
    if (result == 0)
        fail_tls(probe, "the server closed the connection");
    if (result <= 0)
        return false;
    cleanup_buffer struct buffer errors = {0};
    if (tls_verify_result(probe->tls, &errors) < 0)
        exchange_conclude(&probe->exchange, EXCHANGE_FAILED, "TLS: %s", buffer_text(&errors));
    exchange_tls_started(&probe->exchange);
    probe->step = STEP_SEND;
    return true;
}

/* Closing outright would answer whatever the server still sends with a reset. */
static void shut_down(struct probe *probe) {
    if (probe->exchange.has_tls)
        SSL_shutdown(probe->tls);
    shutdown(probe->fd, SHUT_WR);
    probe->step = STEP_CLOSE;
}

/* A TLS 1.3 server refuses our certificate after the handshake, which only a read can show. */
static bool may_miss_refusal(const struct probe *probe) {
    const struct exchange *exchange = &probe->exchange;
    return exchange->is_finished && exchange->result == EXCHANGE_PENDING && exchange->has_tls &&
           probe->config->tls.enabled && SSL_version(probe->tls) == TLS1_3_VERSION &&
           SSL_get_sigalgs(probe->tls, -1, NULL, NULL, NULL, NULL, NULL) > 0; /* it asked for one */
}

static bool await_refusal(struct probe *probe) {
    const int error = SSL_get_error(probe->tls, SSL_read(probe->tls, &(char){0}, 1));
    if (error == SSL_ERROR_SSL) {
        fail_tls(probe, tls_error_text());
    } else if (error != SSL_ERROR_WANT_READ) {
        exchange_sent(&probe->exchange);
        probe->step = STEP_CLOSE;
    }
    return probe->step != STEP_REFUSAL;
}

static bool send_request(struct probe *probe) {
    struct exchange *exchange = &probe->exchange;
    if (exchange->output.failed) {
        fail_with_error(probe, ENOMEM);
        return false;
    }
    if (probe->sent < exchange->output.length) {
        const ssize_t count = write_output(probe);
        probe->sent += (size_t)MAX(count, 0);
        return count > 0;
    }
    probe->sent = 0;
    if (may_miss_refusal(probe)) {
        shut_down(probe);
        probe->step = STEP_REFUSAL;
        return true;
    }
    exchange_sent(exchange);
    if (exchange->is_finished)
        shut_down(probe);
    else
        probe->step = exchange->wants_tls ? STEP_HANDSHAKE : STEP_RECEIVE;
    return true;
}

static bool receive_reply(struct probe *probe) {
    char data[16 * KIB];
    const ssize_t count = read_input(probe, data, sizeof data);
    if (count < 0)
        return false;
    if (count == 0 || probe->received > RECEIVE_MAX) {
        exchange_end(&probe->exchange, "the server closed the connection without a reply");
        if (probe->step == STEP_RECEIVE)
            shut_down(probe);
        else
            probe->step = STEP_DONE;
    } else if (probe->step == STEP_RECEIVE) {
        exchange_receive(&probe->exchange, data, (size_t)count);
        probe->step = STEP_SEND;
    }
    return true;
}

static const struct {
    bool (*run)(struct probe *probe);
    const char *timeout_cause;
} steps[] = {
    [STEP_CONNECT] = {finish_connect, "timed out waiting for the connection"},
    [STEP_HANDSHAKE] = {do_handshake, "timed out waiting for the TLS handshake"},
    [STEP_SEND] = {send_request, "timed out waiting for the request to be sent"},
    [STEP_RECEIVE] = {receive_reply, "timed out waiting for the reply"},
    [STEP_REFUSAL] = {await_refusal, NULL},
    [STEP_CLOSE] = {receive_reply, "timed out waiting for the server to close"},
};

static void report(struct probe *probe) {
    static const enum probe_result results[] = {[EXCHANGE_HEALTHY] = PROBE_HEALTHY,
                                                [EXCHANGE_FAILED] = PROBE_FAILED,
                                                [EXCHANGE_NO_VERDICT] = PROBE_NO_VERDICT};
    probe->done(take_pointer(probe->server), results[probe->exchange.result],
                probe->exchange.cause);
}

static void finish(struct probe *probe) {
    probe_cancel(probe); /* its memory lasts to the end of the turn */
    if (probe->server) {
        report(probe);
    } else {
        probe->pools->probe_count--;
        loop_post(probe->pools->loop, &probe->pools->start_checks);
    }
}

/*
 * A result need not wait for the close. It does when descriptors are short, or one server that is
 * slow to close could take them all.
 */
static void report_before_close(struct probe *probe) {
    struct pools *pools = probe->pools;
    if (pools->probe_count > pools->hooks->probe_limit(pools) / 2)
        return;
    pools->probe_count++;
    report(probe);
}

static void on_ready(struct watch *watch, uint32_t events) {
    (void)events;
    struct probe *probe = container_of(watch, struct probe, watch);
    struct loop *loop = probe->pools->loop;
    do
        ERR_clear_error();
    while (probe->step != STEP_DONE && steps[probe->step].run(probe));
    if (probe->step == STEP_DONE) {
        finish(probe);
    } else if (probe->exchange.result != EXCHANGE_PENDING) {
        if (probe->server)
            report_before_close(probe);
    } else if (loop_clock(loop) >= probe->deadline) {
        /* This process was too late to take its step, which says nothing about the server. */
        probe->deadline = NEVER;
        loop_set_timer(loop, &probe->timer, loop_clock(loop) + probe->config->check.timeout);
    }
}

static void on_timer(struct timer *timer) {
    struct probe *probe = container_of(timer, struct probe, timer);
    if (probe->step == STEP_REFUSAL) /* none came */
        exchange_sent(&probe->exchange);
    else if (probe->step != STEP_DONE)
        exchange_end(&probe->exchange, steps[probe->step].timeout_cause);
    finish(probe);
}

/* The server goes by `check.host`, or else by the name that it has for traffic. */
static void name_server(struct probe *probe, const struct address *target) {
    const char *own = probe->config->check.host, *name = server_tls_host(probe->server);
    const struct peer peer = address_peer(target); /* which has no zone */
    char *authority = probe->authority, text[ADDRESS_TEXT_MAX];
    if (own) {
        snprintf(authority, sizeof probe->authority, "%s", own);
        /* TLS takes the host alone: no brackets and no port. */
        const bool has_brackets = own[0] == '[';
        const char *host = own + has_brackets;
        certificate_name_fold((const unsigned char *)host, strcspn(host, has_brackets ? "]" : ":"),
                              probe->tls_name);
        return;
    }
    server_tls_name(probe->server, probe->tls_name);
    if (!name)
        strcpy(authority, peer.has_ip ? peer_format(&peer, text) : "localhost");
    else if (!peer.has_ip)
        snprintf(authority, sizeof probe->authority, "%s", name);
    else
        snprintf(authority, sizeof probe->authority, strchr(name, ':') ? "[%s]:%u" : "%s:%u", name,
                 peer.port);
}

/* OpenSSL reads on through records that carry no data, and would hold up the loop meanwhile. */
/* NOLINTBEGIN(readability-non-const-parameter): OpenSSL sets the signature */
static long limit_tls_input(BIO *socket, int operation, const char *data, size_t length, int number,
                            long argument, int result, size_t *processed) {
    (void)data, (void)length, (void)number, (void)argument, (void)processed;
    return operation == BIO_CB_READ && BIO_number_read(socket) > 2 * RECEIVE_MAX ? -1 : result;
}
/* NOLINTEND(readability-non-const-parameter) */

static void prepare_tls(struct probe *probe) {
    probe->tls = tls_connect_new(probe->server->pool->set->tls.checks, probe->tls_name);
    if (!probe->tls || !SSL_set_fd(probe->tls, probe->fd)) {
        fail_with_error(probe, ENOMEM);
        return;
    }
    SSL_set_options(probe->tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
    BIO_set_callback_ex(SSL_get_rbio(probe->tls), limit_tls_input);
    /* The certificate is judged after the handshake, since MySQL counts one that is broken off. */
    SSL_set_verify(probe->tls, SSL_VERIFY_NONE, NULL);
}

/*
 * The handshake's last ACK is delayed, and the close sends a reset in its place. The server's
 * kernel then drops the half-open connection, and its program never accepts it.
 */
static int hide_from_server(int fd) {
    return socket_set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 0) ?: socket_set_abortive(fd, true);
}

static int begin(struct probe *probe) {
    const struct check_config *check = &probe->config->check;
    const struct address target = target_of(probe);
    const struct source_choice source = source_choose(&probe->config->source, NULL, &target);
    name_server(probe, &target);
    int result = exchange_init(&probe->exchange, check, probe->authority, address_is_unix(&target));
    if (result < 0)
        return result;
    probe->fd = socket_open(&target);
    if (probe->fd < 0)
        return probe->fd;
    if (is_bare_connect(probe))
        result = hide_from_server(probe->fd);
    if (result == 0)
        result = source_connect(probe->fd, &target, &source);
    if (result == 0)
        result =
            loop_watch(probe->pools->loop, probe->fd, EPOLLIN | EPOLLOUT | EPOLLET, &probe->watch);
    if (result < 0)
        return result;
    probe->watch.ready = on_ready;
    if (check->tls)
        prepare_tls(probe);
    return 0;
}

static void release(struct task *task) {
    struct probe *probe = container_of(task, struct probe, release);
    exchange_free(&probe->exchange);
    config_part_put(probe->settings);
    free(probe);
}

struct probe *probe_start(struct server *server, probe_callback *done) {
    const struct server_set *set = server->pool->set;
    struct loop *loop = server->pool->pools->loop;
    struct probe *probe = malloc(sizeof *probe);
    if (!probe)
        return NULL;
    *probe = (struct probe){
        .server = server,
        .done = done,
        .pools = server->pool->pools,
        .settings = config_part_get(set->settings),
        .config = set->config,
        .fd = -1,
        .timer.fire = on_timer,
        .release.run = release,
    };
    const int result = begin(probe);
    if (result < 0)
        fail_with_error(probe, -result);
    probe->deadline =
        probe->step == STEP_DONE ? loop_now(loop) : loop_clock(loop) + probe->config->check.timeout;
    loop_set_timer(loop, &probe->timer, probe->deadline);
    return probe;
}

void probe_cancel(struct probe *probe) {
    struct loop *loop = probe->pools->loop;
    if (probe->step == STEP_RECEIVE) {
        exchange_abandon(&probe->exchange);
        if (probe->exchange.output.length > 0)
            write_output(probe);
        shut_down(probe);
    }
    SSL_free(probe->tls);
    loop_unwatch(loop, probe->fd, &probe->watch);
    fd_close(&probe->fd);
    loop_set_timer(loop, &probe->timer, NEVER);
    loop_defer(loop, &probe->release);
}
