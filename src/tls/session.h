/*
 * A TLS session whose handshake is over, as a channel's transport: the record layer, and what is
 * known of the peer. It is plain data and holds nothing of a thread's, so it can go to another
 * worker or through an upgrade.
 */
#pragma once

#include "net/channel.h"
#include "tls/record.h"

#define TLS_NAME_MAX 255

/* What a client said of itself. A text is NULL if there is none, and at most TLS_NAME_MAX long. */
struct tls_peer {
    const char *alpn;
    const char *subject;     /* of its verified certificate */
    const char *common_name; /* of that subject */
    bool is_resumed;
};

struct tls_session;

/* Returns 0, or an error of tls_record_start(). */
int tls_session_new(const struct tls_handover *handover, const struct tls_peer *peer,
                    struct transport **made);

/* NULL if the channel has none. */
const struct tls_session *tls_session_of(const struct channel *channel);

/* These three take NULL for a session. The version is spelled as OpenSSL does: "TLSv1.3". */
const char *tls_session_version(const struct tls_session *session);
struct tls_peer tls_session_peer(const struct tls_session *session);
const char *tls_session_error(const struct tls_session *session); /* the fatal alert, or NULL */

/* A handler's record holds it under `tag`. Restoring gives it to the channel, and sends nothing. */
void tls_session_save(const struct tls_session *session, struct state_writer *writer, uint8_t tag);
int tls_session_restore(struct channel *channel, struct state_record record);
