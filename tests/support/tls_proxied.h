/* A daemon whose listener "front" ends TLS, dials with TLS, or both, for a server that the test
 * plays. Its access log is JSON. */
#pragma once

#include "support/control.h"
#include "support/sockets.h"
#include "support/tls_stream.h"

enum tls_sides {
    TLS_IN = 1,
    TLS_OUT = 2,
    TLS_BOTH = TLS_IN | TLS_OUT,
};

struct tls_proxied_options {
    enum tls_sides sides;
    const char *settings; /* top-level lines of the file */
    const char *tls_keys; /* more keys of the listener's `tls`, in flow style */
    const char *listener_keys;
    const char *pool_keys;
    struct culvertd_options daemon;
};

struct tls_proxied {
    enum tls_sides sides;
    struct culvertd *daemon;
    const char *address;
    struct server server;
    const struct test_certificate *certificate; /* of both, for a.test and 127.0.0.1 */
};

/* The two outer ends of a connection. A stream is NULL on a side without TLS. */
struct tls_link {
    struct link sockets;
    struct tls_stream *client, *server;
};

#define tls_proxied_start(...)                                                                     \
    tls_proxied_start_with((struct tls_proxied_options){.sides = __VA_ARGS__})
struct tls_proxied tls_proxied_start_with(struct tls_proxied_options options);
struct tls_link tls_proxied_link(const struct tls_proxied *proxied, enum tls_suite suite);

/* Waits for a line of the access log, counting from 1. */
json_t *tls_proxied_logged(size_t number);

void tls_seal_text(struct tls_stream *stream, const char *text); /* only queues it */
void tls_send_text(struct tls_stream *stream, const char *text);
void tls_send_queued(struct tls_stream *stream, size_t kept);
void tls_expect_text(struct tls_stream *stream, const char *text);

enum tls_ending {
    ENDS_WITH_CLOSE_NOTIFY,
    ENDS_WITH_BARE_FIN,
    ENDS_WITH_RESET,
};

void tls_expect_ending(struct tls_stream *stream, enum tls_ending ending); /* next */

/* A client that has sent its hello, and reads the answer only in stalled_handshake_finish(). */
SSL *stalled_handshake_start(int fd);
bool stalled_handshake_finish(SSL *client);
