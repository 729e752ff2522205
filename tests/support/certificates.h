/* Authorities and certificates, made in the test's scratch folder. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

struct test_certificate {
    const char *path;      /* NAME.pem: the certificate, its intermediates, and the key */
    const char *chain;     /* the same as text without the key */
    const char *key;       /* the key alone, as text */
    const char *name;      /* the common name */
    const char *ca_suffix; /* what the certificates that it issues have after their own */
    X509 *x509;
    EVP_PKEY *private_key;
};

/* Whatever is left out has a default that makes a good certificate. */
struct certificate_order {
    const char *name;
    const struct test_certificate *issuer; /* itself */
    const char *names;                     /* such as "DNS:a.test,IP:127.0.0.1"; none */
    const char *purpose;                   /* "serverAuth" or "clientAuth"; any */
    const char *key_type;                  /* "RSA", "RSA-1024", "ED25519" or a curve; "P-256" */
    long starts_in;                        /* seconds from now; two days ago */
    long expires_in;                       /* seconds from now, negative if expired; two days */
    bool is_authority;
};

const struct test_certificate *certificate_order(struct certificate_order order);

/* certificate_issue("db", .issuer = ca, .names = "DNS:db.test") */
#define certificate_issue(...) certificate_order((struct certificate_order){.name = __VA_ARGS__})

/* A root, or with `.issuer` an intermediate. Its `path` serves as a CA file. */
#define authority_make(...) certificate_issue(__VA_ARGS__, .is_authority = true)
