#include "support/tls_stream.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "support/scratch.h"
#include "support/wait.h"

#define CHUNK (64 * KIB)

static const char *const suite_names[TLS_SUITES] = {
    [TLS13_AES128] = "TLS_AES_128_GCM_SHA256",
    [TLS13_AES256] = "TLS_AES_256_GCM_SHA384",
    [TLS13_CHACHA20] = "TLS_CHACHA20_POLY1305_SHA256",
    [TLS12_AES128] = "ECDHE-ECDSA-AES128-GCM-SHA256",
    [TLS12_AES256] = "ECDHE-ECDSA-AES256-GCM-SHA384",
    [TLS12_CHACHA20] = "ECDHE-ECDSA-CHACHA20-POLY1305",
};

static struct tls_stream *stream_new(int fd, enum tls_suite suite) {
    static SSL_CTX *context;
    context = context ?: SSL_CTX_new(TLS_method());
    SSL *ssl = SSL_new(context);
    const char *name = suite_names[suite];
    const bool is_tls13 = strncmp(name, "TLS_", 4) == 0;
    SSL_set_max_proto_version(ssl, is_tls13 ? TLS1_3_VERSION : TLS1_2_VERSION);
    cr_assert((is_tls13 ? SSL_set_ciphersuites : SSL_set_cipher_list)(ssl, name));
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    struct tls_stream *stream = allocate(sizeof *stream);
    *stream = (struct tls_stream){.fd = fd, .ssl = ssl};
    return stream;
}

void tls_stream_free(struct tls_stream *stream) {
    SSL_free(stream->ssl);
    free(stream);
}

static void await(const struct tls_stream *stream, short events) {
    struct pollfd wanted = {.fd = stream->fd, .events = events};
    if (TEMP_FAILURE_RETRY(poll(&wanted, 1, PATIENCE_SECONDS * 1000)) != 1)
        cr_assert_fail("a TLS stream stalled");
}

/* Gives OpenSSL what has arrived. Returns as recv() does. */
static ssize_t fill(struct tls_stream *stream) {
    char chunk[CHUNK];
    const ssize_t count = recv(stream->fd, chunk, sizeof chunk, MSG_DONTWAIT);
    return count > 0 ? BIO_write(SSL_get_rbio(stream->ssl), chunk, (int)count) : count;
}

static void expect_to_want_more(const struct tls_stream *stream, int result) {
    if (SSL_get_error(stream->ssl, result) != SSL_ERROR_WANT_READ)
        cr_assert_fail("%s failed: %s", SSL_get_cipher_name(stream->ssl),
                       ERR_reason_error_string(ERR_peek_error()));
}

void tls_stream_flush_all(struct tls_stream *stream) {
    int result;
    while ((result = tls_stream_flush(stream, 0)) == -EAGAIN)
        await(stream, POLLOUT);
    if (result < 0)
        cr_assert_fail("a TLS stream cannot send: %s", strerror(-result));
}

/* A server's TLS 1.3 tickets stay in the queue, since nobody waits for them. */
static struct tls_stream *shake_hands(struct tls_stream *stream) {
    for (int result; (result = SSL_do_handshake(stream->ssl)) != 1;) {
        expect_to_want_more(stream, result);
        tls_stream_flush_all(stream);
        await(stream, POLLIN);
        const ssize_t count = fill(stream);
        if (count <= 0)
            cr_assert_fail("a handshake was cut: %s", count < 0 ? strerror(errno) : "EOF");
    }
    if (!SSL_is_server(stream->ssl) || SSL_version(stream->ssl) != TLS1_3_VERSION)
        tls_stream_flush_all(stream);
    return stream;
}

struct tls_stream *tls_stream_connect(int fd, enum tls_suite suite) {
    struct tls_stream *stream = stream_new(fd, suite);
    SSL_set_connect_state(stream->ssl);
    return shake_hands(stream);
}

struct tls_stream *tls_stream_accept(int fd, enum tls_suite suite,
                                     const struct test_certificate *certificate) {
    struct tls_stream *stream = stream_new(fd, suite);
    SSL_use_cert_and_key(stream->ssl, certificate->x509, certificate->private_key, NULL, 1);
    SSL_set_accept_state(stream->ssl);
    return shake_hands(stream);
}

void tls_stream_seal(struct tls_stream *stream, struct payload *payload, size_t size) {
    cleanup_free char *data = allocate(size);
    payload_peek(payload, data, size);
    if (SSL_write(stream->ssl, data, (int)size) != (int)size)
        cr_assert_fail("cannot seal: %s", ERR_reason_error_string(ERR_peek_error()));
    payload->offset += size;
}

void tls_stream_seal_key_update(struct tls_stream *stream, bool wants_one_back) {
    if (SSL_version(stream->ssl) != TLS1_3_VERSION)
        return;
    const int type = wants_one_back ? SSL_KEY_UPDATE_REQUESTED : SSL_KEY_UPDATE_NOT_REQUESTED;
    if (SSL_key_update(stream->ssl, type) != 1 || SSL_do_handshake(stream->ssl) != 1)
        cr_assert_fail("cannot update keys: %s", ERR_reason_error_string(ERR_peek_error()));
}

void tls_stream_seal_close_notify(struct tls_stream *stream) {
    SSL_shutdown(stream->ssl);
}

size_t tls_stream_queued(const struct tls_stream *stream) {
    return BIO_ctrl_pending(SSL_get_wbio(stream->ssl));
}

int tls_stream_flush(struct tls_stream *stream, size_t kept) {
    BIO *queue = SSL_get_wbio(stream->ssl);
    char *data, chunk[CHUNK];
    for (size_t length; (length = (size_t)BIO_get_mem_data(queue, &data)) > kept;) {
        const ssize_t count =
            send(stream->fd, data, MIN(length - kept, CHUNK), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0)
            return -errno;
        BIO_read(queue, chunk, (int)count);
    }
    return 0;
}

ssize_t tls_stream_receive(struct tls_stream *stream, void *data, size_t most) {
    for (;;) {
        const int result = SSL_read(stream->ssl, data, (int)most);
        stream->saw_close_notify = SSL_get_error(stream->ssl, result) == SSL_ERROR_ZERO_RETURN;
        if (result > 0 || stream->saw_close_notify)
            return MAX(result, 0);
        expect_to_want_more(stream, result);
        const ssize_t count = fill(stream);
        if (count <= 0)
            return count;
    }
}

void tls_stream_expect(struct tls_stream *stream, struct payload *payload, size_t size) {
    char chunk[CHUNK];
    while (size > 0) {
        const ssize_t count = tls_stream_receive(stream, chunk, MIN(size, CHUNK));
        if (count < 0 && errno == EAGAIN)
            await(stream, POLLIN);
        else if (count > 0 && payload_matches(payload, chunk, (size_t)count))
            size -= (size_t)count;
        else
            cr_assert_fail("with %zu bytes to come, a TLS stream had %s", size,
                           count > 0    ? "wrong ones"
                           : count == 0 ? "its end"
                                        : strerror(errno));
    }
}
