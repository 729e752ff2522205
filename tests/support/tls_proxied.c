#include "support/tls_proxied.h"

#include <openssl/ssl.h>

#include "support/harness.h"

struct tls_proxied tls_proxied_start_with(struct tls_proxied_options options) {
    struct tls_proxied proxied = {
        .sides = options.sides,
        .server = server_listen(LOOPBACK),
        .certificate = certificate_issue("a.test", .names = "DNS:a.test,IP:127.0.0.1")};
    const char *path = proxied.certificate->path;
    proxied.daemon = culvertd_start_with(
        &options.daemon,
        "%s\nthreads: {workers: 1}\nlog: {format: json, access: '%s'}\n"
        "listeners: {front: {listen: 0, to: back, %s%s}}\npools: {back: {servers: ['%s'], %s%s}}",
        options.settings ?: "", scratch_path("access.log"),
        options.sides & TLS_IN
            ? format("tls: {certificate: '%s', %s}, ", path, options.tls_keys ?: "")
            : "",
        options.listener_keys ?: "", proxied.server.address,
        options.sides & TLS_OUT ? format("tls: {ca: '%s'}, ", path) : "", options.pool_keys ?: "");
    proxied.address = culvertd_address(proxied.daemon, "front");
    return proxied;
}

struct tls_link tls_proxied_link(const struct tls_proxied *proxied, enum tls_suite suite) {
    struct tls_link link = {.sockets.client = client_connect(proxied->address)};
    if (proxied->sides & TLS_IN)
        link.client = tls_stream_connect(link.sockets.client, suite);
    link.sockets.server = server_accept(&proxied->server);
    if (proxied->sides & TLS_OUT)
        link.server = tls_stream_accept(link.sockets.server, suite, proxied->certificate);
    return link;
}

json_t *tls_proxied_logged(size_t number) {
    char *text;
    eventually(count_occurrences(text = file_read(scratch_path("access.log")), "\n") >= number);
    while (--number > 0)
        strsep(&text, "\n");
    return json_loads(strsep(&text, "\n"), JSON_REJECT_DUPLICATES, NULL);
}

void tls_send_queued(struct tls_stream *stream, size_t kept) {
    int result;
    eventually((result = tls_stream_flush(stream, kept)) != -EAGAIN);
    cr_assert_eq(result, 0, "cannot send: %s", strerror(-result));
}

void tls_seal_text(struct tls_stream *stream, const char *text) {
    cr_assert_gt(SSL_write(stream->ssl, text, (int)strlen(text)), 0);
}

void tls_send_text(struct tls_stream *stream, const char *text) {
    tls_seal_text(stream, text);
    tls_send_queued(stream, 0);
}

static ssize_t receive(struct tls_stream *stream, char *data, size_t most) {
    ssize_t count;
    eventually((count = tls_stream_receive(stream, data, most)) >= 0 || errno != EAGAIN);
    return count < 0 ? -errno : count;
}

void tls_expect_text(struct tls_stream *stream, const char *text) {
    cleanup_free char *got = allocate(strlen(text) + 1);
    for (size_t length = 0; length < strlen(text);) {
        const ssize_t count = receive(stream, got + length, strlen(text) - length);
        cr_assert_gt(count, 0, "the stream ended after \"%s\", in \"%s\"", got, text);
        length += (size_t)count;
    }
    cr_assert_str_eq(got, text);
}

void tls_expect_ending(struct tls_stream *stream, enum tls_ending ending) {
    char byte;
    const ssize_t result = receive(stream, &byte, 1);
    cr_assert_eq(result, ending == ENDS_WITH_RESET ? -ECONNRESET : 0, "it got %zd", result);
    cr_assert_eq(stream->saw_close_notify, ending == ENDS_WITH_CLOSE_NOTIFY);
}

SSL *stalled_handshake_start(int fd) {
    static SSL_CTX *context;
    context = context ?: SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(context);
    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new_socket(fd, BIO_NOCLOSE));
    cr_assert_eq(SSL_get_error(client, SSL_connect(client)), SSL_ERROR_WANT_READ);
    return client;
}

bool stalled_handshake_finish(SSL *client) {
    SSL_set_rfd(client, SSL_get_wfd(client));
    return SSL_connect(client) == 1;
}
