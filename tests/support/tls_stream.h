/* OpenSSL on one of the test's sockets, as client or server. The test decides when each byte of
 * ciphertext leaves, so it can stop inside a record. Nothing blocks but the handshake and the
 * helpers at the end. */
#pragma once

#include <openssl/types.h>
#include <sys/types.h>

#include "support/certificates.h"
#include "support/payload.h"

/* Each of the three ciphers, in each version. */
enum tls_suite {
    TLS13_AES128,
    TLS12_AES128,
    TLS13_CHACHA20,
    TLS12_CHACHA20,
    TLS13_AES256,
    TLS12_AES256,
    TLS_SUITES,
};

struct tls_stream {
    int fd;
    SSL *ssl;
    bool saw_close_notify;
};

/* Each returns after its handshake. A client verifies nothing, and a server has an ECDSA key. */
struct tls_stream *tls_stream_connect(int fd, enum tls_suite suite);
struct tls_stream *tls_stream_accept(int fd, enum tls_suite suite,
                                     const struct test_certificate *certificate);
void tls_stream_free(struct tls_stream *stream); /* the socket stays open */

/* These only queue records. In TLS 1.2 there is no KeyUpdate, and that call does nothing. */
void tls_stream_seal(struct tls_stream *stream, struct payload *payload, size_t size);
void tls_stream_seal_key_update(struct tls_stream *stream, bool wants_one_back);
void tls_stream_seal_close_notify(struct tls_stream *stream);

size_t tls_stream_queued(const struct tls_stream *stream);

/* Sends all but the last `kept` bytes of the queue. Returns 0, or -errno such as -EAGAIN. */
int tls_stream_flush(struct tls_stream *stream, size_t kept);

/* As recv() without waiting, with 0 for close_notify too. A bad record fails the test. */
ssize_t tls_stream_receive(struct tls_stream *stream, void *data, size_t most);

/* These two wait, and the second checks what comes as payload_expect() does. */
void tls_stream_flush_all(struct tls_stream *stream);
void tls_stream_expect(struct tls_stream *stream, struct payload *payload, size_t size);
