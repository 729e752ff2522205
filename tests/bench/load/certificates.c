/* bench-certificates FOLDER COUNT writes NNNNN.pem for www.hostNNNNN.example.test: a P-256 key of
 * its own, its certificate and the issuer's. The openssl command would take minutes for 5,000. */
#include <err.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LIFETIME_SECONDS (3650L * 24 * 3600)

typedef struct {
    EVP_PKEY *key;
    X509 *certificate;
} Identity;

static void check(int succeeded) {
    if (!succeeded)
        errx(1, "OpenSSL failed: %s", ERR_reason_error_string(ERR_get_error()));
}

static void add_extension(X509 *certificate, int nid, const char *value) {
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, nid, value);
    check(extension && X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

/* With no issuer, it signs itself. */
static Identity identity_make(const char *name, long serial, const Identity *issuer,
                              bool authority) {
    const Identity made = {EVP_EC_gen("P-256"), X509_new()};
    const Identity *signer = issuer ? issuer : &made;
    X509 *certificate = made.certificate;
    check(made.key && certificate && X509_set_version(certificate, X509_VERSION_3) &&
          ASN1_INTEGER_set(X509_get_serialNumber(certificate), serial) &&
          X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
          X509_gmtime_adj(X509_getm_notAfter(certificate), LIFETIME_SECONDS) &&
          X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                     (const unsigned char *)name, -1, -1, 0) &&
          X509_set_issuer_name(certificate, X509_get_subject_name(signer->certificate)) &&
          X509_set_pubkey(certificate, made.key));
    add_extension(certificate, NID_basic_constraints, authority ? "critical,CA:TRUE" : "CA:FALSE");
    if (!authority) {
        char alternative_name[80];
        snprintf(alternative_name, sizeof alternative_name, "DNS:%s", name);
        add_extension(certificate, NID_subject_alt_name, alternative_name);
    }
    check(X509_sign(certificate, signer->key, EVP_sha256()));
    return made;
}

int main(int argc, char **argv) {
    if (argc != 3)
        errx(2, "usage: FOLDER COUNT");
    if (chdir(argv[1]) < 0)
        err(1, "%s", argv[1]);
    const long count = strtol(argv[2], NULL, 10);
    /* The chain ends at an intermediate, as a public authority's does. */
    const Identity root = identity_make("Benchmark root", 1, NULL, true);
    const Identity issuer = identity_make("Benchmark issuer", 2, &root, true);

    for (long i = 0; i < count; i++) {
        char name[64], path[32];
        snprintf(name, sizeof name, "www.host%05ld.example.test", i);
        snprintf(path, sizeof path, "%05ld.pem", i);
        const Identity leaf = identity_make(name, 3 + i, &issuer, false);
        FILE *file = fopen(path, "w");
        if (!file)
            err(1, "%s", path);
        check(PEM_write_X509(file, leaf.certificate) && PEM_write_X509(file, issuer.certificate) &&
              PEM_write_PrivateKey(file, leaf.key, NULL, NULL, 0, NULL, NULL));
        if (fclose(file) != 0)
            err(1, "%s", path);
        X509_free(leaf.certificate);
        EVP_PKEY_free(leaf.key);
    }
    return 0;
}
