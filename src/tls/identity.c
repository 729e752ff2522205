#include "tls/identity.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

#define ELLIPSIS "..."

/* A name that had to be cut short could pass for another's, so it is left out instead. */
static const char *copy_whole(char out[static TLS_NAME_MAX + 1], const void *name, size_t length) {
    if (length == 0 || length > TLS_NAME_MAX || memchr(name, '\0', length))
        return NULL;
    return memcpy(out, name, length);
}

static int read_common_name(struct tls_identity *identity, const X509_NAME *subject) {
    const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (index < 0)
        return 0;
    unsigned char *text;
    const int length =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    if (length < 0) /* parsing the certificate has converted it once already */
        return -ENOMEM;
    identity->peer.common_name = copy_whole(identity->common_name, text, (size_t)length);
    OPENSSL_free(text);
    return 0;
}

/* As RFC 2253 writes it. A certificate without a subject, such as SPIFFE's, has another name. */
static bool print_subject(BIO *out, const X509 *certificate) {
    const X509_NAME *subject = X509_get_subject_name(certificate);
    if (X509_NAME_entry_count(subject) > 0)
        return X509_NAME_print_ex(out, subject, 0, XN_FLAG_RFC2253) > 0;
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    const bool is_printed = sk_GENERAL_NAME_num(names) > 0
                                ? GENERAL_NAME_print(out, sk_GENERAL_NAME_value(names, 0)) > 0
                                : BIO_puts(out, "unnamed") > 0;
    GENERAL_NAMES_free(names);
    return is_printed;
}

static int read_subject(struct tls_identity *identity, const X509 *certificate) {
    BIO *text = BIO_new(BIO_s_mem());
    if (text && print_subject(text, certificate) &&
        BIO_read(text, identity->subject, TLS_NAME_MAX) > 0) {
        identity->peer.subject = identity->subject;
        if (BIO_pending(text) > 0)
            strcpy(identity->subject + TLS_NAME_MAX - strlen(ELLIPSIS), ELLIPSIS);
    }
    BIO_free(text);
    return identity->peer.subject ? 0 : -ENOMEM;
}

int tls_identity_read(struct tls_identity *identity, const SSL *tls) {
    const unsigned char *protocol;
    unsigned length;
    SSL_get0_alpn_selected(tls, &protocol, &length);
    identity->peer.alpn = copy_whole(identity->alpn, protocol, length);
    identity->peer.is_resumed = SSL_session_reused(tls);
    const X509 *certificate = SSL_get0_peer_certificate(tls);
    if (!certificate || SSL_get_verify_result(tls) != X509_V_OK)
        return 0;
    return read_subject(identity, certificate)
               ?: read_common_name(identity, X509_get_subject_name(certificate));
}
