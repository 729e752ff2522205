/* One TLS connection to an echo listener, made to see what its handshake comes to. */
#pragma once

#include <openssl/ssl.h>

#include "support/certificates.h"
#include "support/culvertd.h"

/* Whatever is left out stays as OpenSSL has it. The listener's certificate is not verified. */
struct greeting {
    const char *listener; /* "front" */
    const char *name;
    int version;            /* the only one to offer, such as TLS1_2_VERSION */
    const char *ciphers;    /* for TLS 1.2 */
    const char *signatures; /* such as "RSA-PSS+SHA256" */
    const char *alpn;       /* each protocol after its length: "\2h2" */
    const struct test_certificate *certificate;
    SSL_SESSION *session;
};

struct greeted {
    bool is_served; /* a byte came back */
    bool is_resumed;
    const char *subject; /* the common name of the listener's certificate, or "" */
    const char *chain;   /* the common names of all that it sent, with spaces between */
    const char *alpn;    /* or "" */
    const char *error;   /* or "" */
    SSL_SESSION *session;
};

struct greeted greet_with(const struct culvertd *daemon, struct greeting greeting);

/* greet(daemon, .name = "a.test") */
#define greet(daemon, ...) greet_with(daemon, (struct greeting){__VA_ARGS__})

/* One echo listener, "front". `tls` are the keys of its `tls`, in flow style. */
printf_like(1, 2) const char *tls_echo_yaml(const char *tls, ...);
#define tls_echo_start(...) culvertd_start("%s", tls_echo_yaml(__VA_ARGS__))
