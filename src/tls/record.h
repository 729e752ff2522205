/*
 * The record layer of a TLS session whose handshake is over: TLS 1.3 (RFC 8446), and TLS 1.2
 * (RFC 5246) with AES-GCM (RFC 5288) or ChaCha20-Poly1305 (RFC 7905), as client or server. The
 * framing is ours and all cryptography is OpenSSL's. It does no I/O and reads no clock, and its
 * state is plain data, so an upgrade can carry it.
 *
 * Whatever is sealed must be sent, once and in that order. Of two copies of a layer, only one may
 * ever seal: both would use the same nonces.
 */
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "base/state.h"
#include "tls/keys.h"
#include "wire/wire.h"

#define TLS_HEADER ((size_t)5)
#define TLS_MESSAGE_HEADER 4
#define TLS_CONTENT_MAX (16 * KIB)
#define TLS_RECORD_MAX (TLS_HEADER + TLS_CONTENT_MAX + 256) /* no longer one is accepted */

/* The most that tls_record_seal_end() writes, or tls_record_seal() when it is given no data. */
#define TLS_CONTROL_MAX 64

/*
 * How many records one key may seal. TLS 1.3 then takes the next key (RFC 8446, 5.5). TLS 1.2 has
 * no other, so it goes on until the safety margin of AES-GCM is about 2^-37, and then is cut.
 */
#define TLS13_RECORDS_PER_KEY (UINT64_C(1) << 24)
#define TLS12_RECORDS_PER_KEY (UINT64_C(1) << 36)

/* How many records without data a peer may send in a second, beyond one for each with data. */
#define TLS_DATALESS_PER_SECOND 256

/* The upgrade state stores these numbers. */
enum tls_input {
    TLS_INPUT_OPEN,
    TLS_INPUT_ENDED,   /* by close_notify; we may still send */
    TLS_INPUT_ABORTED, /* by the peer, with `alert` */
    TLS_INPUT_REFUSED, /* by us; the peer is owed `alert` */
};

/* Others may read `cipher`, `is_tls13`, `input`, `alert` and `output_ended`, and change nothing. */
struct tls_record_layer {
    struct tls_keys read, write;
    uint8_t *partial;      /* the start of a record whose end has not arrived */
    nanos paid_until;      /* the allowance of records without data; see base/rate.h */
    uint32_t message_left; /* of the body of a handshake message */
    uint16_t partial_length;
    uint16_t content_max;  /* of the records that we send */
    uint8_t message_type;  /* of the handshake message under way */
    uint8_t message_begun; /* how many bytes of its header have arrived */
    uint8_t cipher;        /* enum aead_cipher */
    uint8_t input;         /* enum tls_input */
    uint8_t alert;         /* OpenSSL's SSL_AD_*; SSL_alert_desc_string_long() names it */
    bool is_tls13;
    bool is_server;
    bool owes_reply; /* a KeyUpdate in TLS 1.3, and no_renegotiation in TLS 1.2 */
    bool output_ended;
};

/* What a finished handshake leaves. The library has read nothing past the peer's Finished. */
struct tls_handover {
    int version;    /* SSL_version() */
    int cipher_nid; /* SSL_CIPHER_get_cipher_nid() */
    bool is_server;
    uint8_t max_fragment_code; /* SSL_SESSION_get_max_fragment_length() */

    /* TLS 1.3: the first application traffic secrets, and how many records we sent under ours. */
    uint8_t client_secret[TLS_SECRET_MAX], server_secret[TLS_SECRET_MAX];
    uint64_t records_written;

    /* TLS 1.2, where each side has sent one record under its keys: its Finished. */
    uint8_t master_secret[TLS_SECRET_MAX];
    uint8_t client_random[TLS_RANDOM], server_random[TLS_RANDOM];

    /* The last record that the library wrote, with its header. It proves the keys and the count. */
    const uint8_t *last_record;
    size_t last_record_length;
};

/*
 * Returns 0, -ENOMEM, -EPROTONOSUPPORT for another version or cipher, or -EBADMSG if the last
 * record does not bear the rest out. After a failure there is nothing to free.
 */
int tls_record_start(struct tls_record_layer *layer, struct aead *aead,
                     const struct tls_handover *handover);

/* Also wipes the keys. A zeroed layer may be freed. */
void tls_record_free(struct tls_record_layer *layer);

/* How long a record is known to be, once this much has arrived: a header, and then all of it. */
static inline size_t tls_record_known_length(const uint8_t *record, size_t arrived) {
    return arrived < TLS_HEADER ? TLS_HEADER : TLS_HEADER + wire_get_u16(record + 3);
}

/* The room that `out` needs for `length` more bytes from the peer. */
static inline size_t tls_record_open_room(const struct tls_record_layer *layer, size_t length) {
    return layer->partial_length + length;
}

/*
 * Takes all of the peer's next bytes, cut anywhere, and writes the data of the records that they
 * complete to `out`, which does not overlap them. Returns how much that is. It is authentic and is
 * to be delivered, whatever `input` has become; once that is not open, further bytes are ignored.
 * A lack of memory is a refusal with internal_error.
 */
size_t tls_record_open(struct tls_record_layer *layer, struct aead *aead, const uint8_t *bytes,
                       size_t length, uint8_t *out, nanos now);

/* Whether the peer has stopped inside a record or a message, so that a FIN now would be a cut. */
static inline bool tls_record_is_midway(const struct tls_record_layer *layer) {
    return layer->partial_length > 0 || layer->message_begun > 0;
}

/*
 * Whether the peer waits to hear that we do not renegotiate. Sealing, even of no data, tells it.
 * Nobody waits for the answer to a KeyUpdate, which goes with the next data.
 */
static inline bool tls_record_is_awaited(const struct tls_record_layer *layer) {
    return layer->owes_reply && !layer->is_tls13 && !layer->output_ended;
}

/* The room that `out` needs to seal `length` bytes: under 6% more, plus 2 * TLS_CONTROL_MAX. */
size_t tls_record_seal_room(const struct tls_record_layer *layer, size_t length);

/*
 * Writes any reply that is owed and then all of the data, as records, to `out`, which does not
 * overlap it. Returns their length, or -EPIPE if the output has ended or the session has failed.
 * -ENOMEM and -EKEYEXPIRED (TLS 1.2 has used up its key) end the output, as a cut.
 */
ssize_t tls_record_seal(struct tls_record_layer *layer, struct aead *aead, const uint8_t *data,
                        size_t length, uint8_t *out);

/*
 * Ends the output with the alert that a refusal calls for, or else with close_notify, so it is not
 * for a stream that was cut elsewhere. Returns the length, or an error as tls_record_seal() does.
 */
ssize_t tls_record_seal_end(struct tls_record_layer *layer, struct aead *aead,
                            uint8_t out[static TLS_CONTROL_MAX]);

/* A rehearsal gets blank keys. Restoring returns 0, -EBADMSG or -ENOMEM. */
void tls_record_save(const struct tls_record_layer *layer, struct state_writer *writer,
                     uint8_t tag);
int tls_record_restore(struct tls_record_layer *layer, struct state_record record);
