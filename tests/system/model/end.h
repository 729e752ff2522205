/* One outer end of a proxied connection. It remembers what it has done, and checks everything
 * that it sees against what a direct connection to its peer could have shown it:
 *
 *   - Bytes are the peer's, in order, each once.
 *   - EOF comes only after the peer finished, and after its last byte.
 *   - A reset comes only after the peer left, and after every byte that was acknowledged to it.
 *   - Whatever the peer has done arrives, with no further nudge.
 *
 * Where the daemon is allowed to cut the connection, a reset may come at any time.
 *
 * An end that speaks TLS gets close_notify before EOF, unless its peer speaks TLS and sent none.
 * It also updates its keys, stops inside records, and finishes in each way that real peers do. */
#pragma once

#include "support/payload.h"
#include "support/sockets.h"
#include "support/tls_stream.h"

struct end {
    int fd;
    bool open;
    struct end *peer;
    const char *side;
    bool may_be_cut;

    struct payload sent, received;
    bool finished; /* it has sent its FIN, or queued it */
    bool saw_eof, saw_reset;

    struct tls_stream *tls; /* owned; NULL for plain TCP */
    uint64_t random;
    bool owes_fin; /* behind its queued records */
    bool omits_close_notify;
    bool cannot_send;

    /* Once it has left: */
    uint64_t acknowledged;
    double left_at;
};

void ends_init(struct end ends[static 2], struct link link, uint64_t seed, bool may_be_cut);

/* These never block, and do nothing to an end that has left. */
void end_write(struct end *end, size_t most);
void end_read(struct end *end, size_t most);
void end_finish(struct end *end);
void end_close(struct end *end);
void end_abort(struct end *end);

/* Reads until it has seen everything that its peer has done. */
void end_catch_up(struct end *end);
