/*
 * The TLS settings of one listener or one pool, from which any thread makes an SSL for its own use,
 * which lacks only its BIO. The settings never change, but the certificates follow their files.
 */
#pragma once

#include <openssl/types.h>

#include "config/config.h"
#include "tls/certificate_source.h"

enum tls_role {
    TLS_LISTENER,
    TLS_POOL,
    TLS_CHECK, /* of a pool without `tls`: it carries no traffic, so it takes any cipher */
    TLS_ROLES,
};

struct tls_context {
    _Atomic size_t references;
    enum tls_role role;
    struct certificate_source *own;         /* NULL if it shows no certificate */
    struct certificate_source *authorities; /* NULL if it verifies none */
    const struct listener_config *listener; /* only in that role */
};

/*
 * These add the files that they name to `sources`, and read none. They return NULL when out of
 * memory. A listener's settings must outlast its context.
 */
struct tls_context *tls_context_for_listener(const struct listener_config *listener,
                                             struct certificate_source **sources);
struct tls_context *tls_context_for_pool(const struct pool_config *pool,
                                         struct certificate_source **sources);
struct tls_context *tls_context_for_check(const struct pool_config *pool,
                                          struct certificate_source **sources);

/* False only for a moment after an upgrade from a release that carried no certificates. */
bool tls_context_is_loaded(const struct tls_context *context);

/* Sets OpenSSL up, which takes milliseconds, so that the first handshake need not. Any thread. */
void tls_warm_up(void);

/* Any thread. `context` may be NULL for both. */
struct tls_context *tls_context_get(struct tls_context *context);
void tls_context_put(struct tls_context *context);

/*
 * For a client of a listener. `protocol`, which may be NULL, is the ALPN protocol to prefer to the
 * listener's own. It and the context must last until the handshake has ended. Returns NULL when out
 * of memory.
 */
SSL *tls_accept_new(const struct tls_context *context, const char *protocol);

/*
 * For a server of a pool. `name` is what its certificate must be for: a host name without a final
 * dot, which is also sent, an IP address, or empty to verify the chain alone. A handshake with a
 * server that is not trusted fails. The SSL needs neither argument afterwards. Returns NULL when
 * out of memory.
 */
SSL *tls_connect_new(const struct tls_context *context, const char *name);

/* Returns 0, or -EINVAL with the reason if the peer's certificate was found wanting. */
int tls_verify_result(const SSL *tls, struct buffer *errors);

/* The reason for this thread's first OpenSSL error. */
const char *tls_error_text(void);
