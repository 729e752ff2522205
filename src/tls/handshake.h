/*
 * One TLS handshake, as client or server. OpenSSL does all of it, but over bytes in memory, so what
 * follows the peer's Finished never gets into the library. At the end the secrets go to a session,
 * and the SSL can be freed. No I/O happens here.
 */
#pragma once

#include <openssl/types.h>

#include "tls/session.h"

enum tls_failure {
    TLS_FAILED_OTHERWISE,
    TLS_FAILED_VERSION,
    TLS_FAILED_CIPHER,
    TLS_FAILED_ALPN,
    TLS_FAILED_NO_CERTIFICATE,
    TLS_FAILED_BAD_CERTIFICATE,
    TLS_FAILED_BY_ALERT, /* the peer's */
};

struct tls_handshake {
    SSL *tls;
    struct buffer output; /* for the peer; the caller takes off what it has sent */
    enum tls_failure failure;
    struct buffer error; /* the failure in words */

    const char *input; /* during a step */
    size_t input_length;
    size_t received;
    struct buffer last_record;
    struct tls_handover handover;
    bool has_secret[2]; /* the server's and the client's, in TLS 1.3 */
};

/* Every context whose SSLs come here needs this. From then on the process dumps no memory. */
void tls_handshake_prepare_context(SSL_CTX *context);

/*
 * Takes over `tls`, which may be NULL. Its context is for this thread alone, where every step must
 * run. Returns NULL when out of memory.
 */
struct tls_handshake *tls_handshake_new(SSL *tls);
void tls_handshake_free(struct tls_handshake *handshake);

/*
 * Goes as far as the bytes in `transfer` allow. Returns -EAGAIN if it needs more, and -ENOMEM or
 * -EPROTO if it has failed, perhaps with an alert as its output. Otherwise `*session` is made and
 * `transfer` has the bytes that are left for it.
 */
int tls_handshake_step(struct tls_handshake *handshake, struct transfer *transfer,
                       struct transport **session);

/* Whether a finished handshake's last output is only a ticket, which nobody waits for. */
static inline bool tls_handshake_ends_in_ticket(const struct tls_handshake *handshake) {
    return handshake->handover.records_written > 0;
}

/* As the client has sent it, or NULL. */
const char *tls_handshake_server_name(const struct tls_handshake *handshake);
