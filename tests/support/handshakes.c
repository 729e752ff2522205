#include "support/handshakes.h"

#include <openssl/err.h>

#include "support/harness.h"

static const char *common_name(const X509 *certificate) {
    char name[256] = "";
    if (certificate)
        X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, name,
                                  sizeof name);
    return format("%s", name);
}

static SSL *client_new(const struct greeting *greeting) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = SSL_new(context);
    SSL_CTX_free(context);
    SSL_set_security_level(tls, 0);
    SSL_set_min_proto_version(tls, greeting->version);
    SSL_set_max_proto_version(tls, greeting->version);
    cr_assert(!greeting->name || SSL_set_tlsext_host_name(tls, format("%s", greeting->name)));
    cr_assert(!greeting->ciphers || SSL_set_cipher_list(tls, greeting->ciphers));
    cr_assert(!greeting->signatures ||
              SSL_set1_sigalgs_list(tls, format("%s", greeting->signatures)));
    if (greeting->alpn)
        SSL_set_alpn_protos(tls, (const uint8_t *)greeting->alpn, (unsigned)strlen(greeting->alpn));
    if (greeting->certificate)
        cr_assert(SSL_use_certificate_chain_file(tls, greeting->certificate->path) &&
                  SSL_use_PrivateKey(tls, greeting->certificate->private_key));
    if (greeting->session) { /* a copy, since a failure spoils it */
        SSL_SESSION *copy = SSL_SESSION_dup(greeting->session);
        cr_assert(SSL_set_session(tls, copy));
        SSL_SESSION_free(copy);
    }
    return tls;
}

struct greeted greet_with(const struct culvertd *daemon, struct greeting greeting) {
    cleanup_close int fd = client_connect(culvertd_address(daemon, greeting.listener ?: "front"));
    SSL *tls = client_new(&greeting);
    char byte = 0;
    signal(SIGPIPE, SIG_IGN);
    ERR_clear_error();
    struct greeted *result = allocate(sizeof *result); /* which keeps the session reachable */
    result->is_served = SSL_set_fd(tls, fd) && SSL_connect(tls) == 1 &&
                        SSL_write(tls, "x", 1) == 1 && SSL_read(tls, &byte, 1) == 1 && byte == 'x';
    result->error = ERR_reason_error_string(ERR_peek_error()) ?: "";
    result->is_resumed = SSL_session_reused(tls);
    result->subject = common_name(SSL_get0_peer_certificate(tls));
    result->chain = "";
    const STACK_OF(X509) *chain = SSL_get_peer_cert_chain(tls);
    for (int i = 0; i < sk_X509_num(chain); i++)
        result->chain =
            format("%s%s%s", result->chain, i > 0 ? " " : "", common_name(sk_X509_value(chain, i)));
    const uint8_t *alpn;
    unsigned length;
    SSL_get0_alpn_selected(tls, &alpn, &length);
    result->alpn = format("%.*s", (int)length, alpn ? (const char *)alpn : "");
    if (result->is_served) {
        SSL_shutdown(tls);
        result->session = SSL_get1_session(tls);
    }
    SSL_free(tls);
    return *result;
}

const char *tls_echo_yaml(const char *tls, ...) {
    return format("listeners: {front: {listen: 0, mode: echo, tls: {%s}}}", format_arguments(tls));
}
