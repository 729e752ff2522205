#include "support/certificates.h"

#include <criterion/criterion.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "support/scratch.h"

#define TWO_DAYS (2L * 24 * 60 * 60)

static EVP_PKEY *key_make(const char *type) {
    if (strncmp(type, "RSA", 3) == 0)
        return EVP_RSA_gen(strcmp(type, "RSA-1024") == 0 ? 1024 : 2048);
    return strcmp(type, "ED25519") == 0 ? EVP_PKEY_Q_keygen(NULL, NULL, type) : EVP_EC_gen(type);
}

static void extend(X509 *certificate, X509 *issuer, const char *name, const char *value) {
    if (!value)
        return;
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf(NULL, &context, name, value);
    cr_assert(extension && X509_add_ext(certificate, extension, -1), "%s=%s", name, value);
    X509_EXTENSION_free(extension);
}

static const char *take_text(BIO *memory) {
    char *data;
    const long length = BIO_get_mem_data(memory, &data);
    const char *text = format("%.*s", (int)length, data);
    BIO_reset(memory);
    return text;
}

const struct test_certificate *certificate_order(struct certificate_order order) {
    static long serial;
    struct test_certificate *made = allocate(sizeof *made);
    const struct test_certificate *issuer = order.issuer ?: made;
    X509 *x509 = made->x509 = X509_new();
    made->name = order.name;
    made->private_key = key_make(order.key_type ?: "P-256");
    X509_set_version(x509, X509_VERSION_3);
    ASN1_INTEGER_set(X509_get_serialNumber(x509), ++serial);
    X509_gmtime_adj(X509_getm_notBefore(x509), order.starts_in ?: -TWO_DAYS);
    X509_gmtime_adj(X509_getm_notAfter(x509), order.expires_in ?: TWO_DAYS);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(x509), "CN", MBSTRING_UTF8,
                               (const unsigned char *)order.name, -1, -1, 0);
    X509_set_issuer_name(x509, X509_get_subject_name(issuer->x509));
    cr_assert(X509_set_pubkey(x509, made->private_key));
    extend(x509, issuer->x509, "basicConstraints",
           order.is_authority ? "critical,CA:true" : "CA:false");
    extend(x509, issuer->x509, "keyUsage", order.is_authority ? "keyCertSign,cRLSign" : NULL);
    extend(x509, issuer->x509, "subjectKeyIdentifier", "hash");
    extend(x509, issuer->x509, "authorityKeyIdentifier", order.issuer ? "keyid" : NULL);
    extend(x509, issuer->x509, "subjectAltName", order.names);
    extend(x509, issuer->x509, "extendedKeyUsage", order.purpose);
    cr_assert(X509_sign(x509, issuer->private_key,
                        EVP_PKEY_is_a(issuer->private_key, "ED25519") ? NULL : EVP_sha256()));

    BIO *memory = BIO_new(BIO_s_mem());
    cr_assert(PEM_write_bio_X509(memory, x509));
    made->chain = format("%s%s", take_text(memory), order.issuer ? issuer->ca_suffix : "");
    made->ca_suffix = order.issuer ? made->chain : "";
    cr_assert(PEM_write_bio_PrivateKey(memory, made->private_key, NULL, NULL, 0, NULL, NULL));
    made->key = take_text(memory);
    BIO_free(memory);
    made->path =
        file_write(scratch_path(format("%s.pem", order.name)), "%s%s", made->chain, made->key);
    return made;
}
