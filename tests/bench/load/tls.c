#include "tls.h"

#include <err.h>
#include <errno.h>
#include <openssl/err.h>

/* The first certificate that bench-certificates writes is for this name. */
static char server_name[] = "www.host00000.example.test";

static _Noreturn void fail(void) {
    errx(1, "TLS failed: %s", ERR_reason_error_string(ERR_get_error()));
}

static SSL_CTX *shared_context(void) {
    static SSL_CTX *context;
    if (context)
        return context;
    context = SSL_CTX_new(TLS_client_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set1_groups_list(context, "X25519"))
        fail();
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF); /* any early end is a cut */
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

SSL *tls_open(int fd, SSL_SESSION *session) {
    SSL *tls = SSL_new(shared_context());
    if (!tls || !SSL_set_fd(tls, fd) || !SSL_set_tlsext_host_name(tls, server_name) ||
        !SSL_set_session(tls, session))
        fail();
    SSL_set_connect_state(tls);
    return tls;
}

/* Turns a read or write that moved nothing into a system call's result. */
static ssize_t as_system_result(const SSL *tls) {
    switch (SSL_get_error(tls, 0)) {
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
        errno = EAGAIN;
        return -1;
    case SSL_ERROR_ZERO_RETURN:
        errno = EPIPE;
        return -1;
    case SSL_ERROR_SYSCALL:
        errno = errno == 0 || errno == EAGAIN ? EPIPE : errno;
        return -1;
    default:
        fail();
    }
}

ssize_t tls_send(SSL *tls, const void *data, size_t size) {
    size_t count;
    return SSL_write_ex(tls, data, size, &count) ? (ssize_t)count : as_system_result(tls);
}

ssize_t tls_receive(SSL *tls, void *data, size_t size) {
    size_t total = 0, count;
    while (total < size && SSL_read_ex(tls, (char *)data + total, size - total, &count))
        total += count;
    if (total == size)
        return (ssize_t)total;
    const ssize_t result = as_system_result(tls);
    return total > 0 && errno == EAGAIN ? (ssize_t)total : result;
}

void tls_close(SSL *tls, SSL_SESSION **session) {
    if (session) {
        if (*session && !SSL_session_reused(tls))
            errx(1, "the session was not resumed");
        SSL_SESSION_free(*session);
        *session = SSL_get1_session(tls);
    }
    SSL_shutdown(tls);
    SSL_free(tls);
}
