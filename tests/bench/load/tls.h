/* The client's TLS. It offers only TLS 1.3 with X25519 and AES-128-GCM, so that every contender
 * does the same cryptography, and it does not verify the certificate. */
#pragma once

#include <openssl/ssl.h>
#include <sys/types.h>

/* Offers `session` unless it is NULL. The first sends make the handshake. */
SSL *tls_open(int fd, SSL_SESSION *session);

/* Like send(2) and recv(2) on a non-blocking socket. A short read means that nothing is left. */
ssize_t tls_send(SSL *tls, const void *data, size_t size);
ssize_t tls_receive(SSL *tls, void *data, size_t size);

/* Sends close_notify and frees `tls`. If `session` is given, it holds the session that was offered,
 * or NULL, and gets the one to offer next. Exits if the server declined to resume. */
void tls_close(SSL *tls, SSL_SESSION **session);
