/* Runs a TLS handshake on one side of a connection, in the turns that its worker gives it. */
#pragma once

#include "connection/connection.h"
#include "connection/handshake_queue.h"
#include "tls/handshake.h"

struct tls_setup {
    struct handshake_turn turn; /* its owner sets the callbacks */
    struct connection *connection;
    struct tls_handshake *handshake; /* NULL until it begins */
    enum side side;
    bool is_interrupted; /* it was under way in the program that this one took over from */
};

/* Asks for a turn. */
void tls_setup_wake(struct tls_setup *setup);

/* In a turn. Takes over `tls`, which may be NULL. Returns 0 or -ENOMEM. */
int tls_setup_begin(struct tls_setup *setup, SSL *tls);

/*
 * In a turn: takes the handshake on with the bytes in `first`, or if that is NULL with one read.
 *
 *   0           the side has its session, and what waited in its output is encrypted
 *   -EAGAIN     there will be another turn
 *   -ECANCELED  the connection is closed
 *   -EPROTO     the handshake has failed, and says why
 *   -ENODATA    the peer has closed its socket
 *
 * Any other error is -ENOMEM or the socket's.
 */
int tls_setup_step(struct tls_setup *setup, const struct transfer *first);

/* Whether an upgrade now would lose a handshake that has begun. */
static inline bool tls_setup_has_begun(const struct tls_setup *setup) {
    return setup->handshake || setup->is_interrupted;
}

void tls_setup_clear(struct tls_setup *setup);
