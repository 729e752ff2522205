/*
 * Sets the record layer against OpenSSL's, for the unit tests and the fuzzer. Two SSL objects shake
 * hands, and our layer takes over from one of them. That one lives on as its twin: it is given the
 * same records, and must make the same of them. The other is the peer, which reads what we seal.
 */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

#include "tls/record.h"

/* ---- A session ---- */

struct session_choice {
    bool is_tls13;
    bool is_server;
    enum aead_cipher cipher;
    uint8_t tickets;
    uint8_t max_fragment_code;
};

struct session {
    SSL *twin, *peer;
    struct tls_handover handover;
    struct buffer last_record;
    struct aead aead;
    struct tls_record_layer layer;
};

static inline const uint8_t *unsigned_data(const struct buffer *buffer) {
    return (const uint8_t *)buffer_text(buffer);
}

static inline void note_secret(const SSL *ssl, const char *line) {
    struct tls_handover *handover = SSL_get_app_data(ssl);
    uint8_t *secret = strstr(line, "CLIENT_TRAFFIC_SECRET_0 ")   ? handover->client_secret
                      : strstr(line, "SERVER_TRAFFIC_SECRET_0 ") ? handover->server_secret
                      : strstr(line, "CLIENT_RANDOM ")           ? handover->master_secret
                                                                 : NULL;
    if (secret)
        OPENSSL_hexstr2buf_ex(secret, TLS_SECRET_MAX, NULL, strrchr(line, ' ') + 1, '\0');
}

/* It serves both roles. Nobody checks its certificate, which is only a signed key. */
static inline SSL_CTX *session_context(void) {
    static SSL_CTX *context;
    if (context)
        return context;
    context = SSL_CTX_new(TLS_method());
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 0);
    X509_set_pubkey(certificate, key);
    X509_sign(certificate, key, EVP_sha256());
    assert(SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1) == 1);
    X509_free(certificate);
    EVP_PKEY_free(key);
    SSL_CTX_set1_groups_list(context, (char[]){"X25519:P-256"}); /* the quickest */
    SSL_CTX_set_keylog_callback(context, note_secret);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

static inline SSL *session_end(struct session *session, struct session_choice choice,
                               bool is_server) {
    static const char *const suites[AEAD_CIPHERS][2] = {
        {"ECDHE-ECDSA-AES128-GCM-SHA256", "TLS_AES_128_GCM_SHA256"},
        {"ECDHE-ECDSA-AES256-GCM-SHA384", "TLS_AES_256_GCM_SHA384"},
        {"ECDHE-ECDSA-CHACHA20-POLY1305", "TLS_CHACHA20_POLY1305_SHA256"}};
    SSL *ssl = SSL_new(session_context());
    SSL_set_app_data(ssl, &session->handover);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_max_proto_version(ssl, choice.is_tls13 ? TLS1_3_VERSION : TLS1_2_VERSION);
    (choice.is_tls13 ? SSL_set_ciphersuites
                     : SSL_set_cipher_list)(ssl, suites[choice.cipher][choice.is_tls13]);
    SSL_set_num_tickets(ssl, choice.tickets);
    if (!is_server)
        SSL_set_tlsext_max_fragment_length(ssl, choice.max_fragment_code);
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(ssl);
    return ssl;
}

/* Moves what an SSL has written to the end of `out`. */
static inline void ssl_take_output(SSL *ssl, struct buffer *out) {
    char *data;
    const long length = BIO_get_mem_data(SSL_get_wbio(ssl), &data);
    buffer_append(out, data, (size_t)length);
    (void)BIO_reset(SSL_get_wbio(ssl));
}

/* Gives an SSL these records, and appends their data to `out`. Returns its SSL_ERROR_*. */
static inline int ssl_open(SSL *ssl, const void *records, size_t length, struct buffer *out) {
    BIO_write(SSL_get_rbio(ssl), records, (int)length);
    static char data[TLS_CONTENT_MAX];
    int count;
    ERR_clear_error();
    while ((count = SSL_read(ssl, data, sizeof data)) > 0)
        buffer_append(out, data, (size_t)count);
    return SSL_get_error(ssl, count);
}

static inline void session_step(struct session *session, SSL *to, SSL *from) {
    if (SSL_is_init_finished(to) && to == session->twin)
        return; /* the peer's tickets are for the record layer */
    cleanup_buffer struct buffer flight = {0};
    ssl_take_output(from, &flight);
    BIO_write(SSL_get_rbio(to), flight.data, (int)flight.length);
    SSL_do_handshake(to);
    for (size_t at = 0, length; from == session->twin && at < flight.length; at += length) {
        length = tls_record_known_length(unsigned_data(&flight) + at, TLS_HEADER);
        buffer_clear(&session->last_record);
        buffer_append(&session->last_record, flight.data + at, length);
    }
}

static inline void session_start(struct session *session, struct session_choice choice) {
    *session = (struct session){0};
    session->twin = session_end(session, choice, choice.is_server);
    session->peer = session_end(session, choice, !choice.is_server);
    for (int flight = 0; flight < 4; flight++) {
        session_step(session, session->twin, session->peer);
        session_step(session, session->peer, session->twin);
    }
    assert(SSL_is_init_finished(session->twin) && SSL_is_init_finished(session->peer));

    struct tls_handover *handover = &session->handover;
    handover->version = SSL_version(session->twin);
    handover->cipher_nid = SSL_CIPHER_get_cipher_nid(SSL_get_current_cipher(session->twin));
    handover->is_server = choice.is_server;
    handover->max_fragment_code = choice.max_fragment_code;
    handover->records_written = choice.is_server ? choice.tickets : 0;
    SSL_get_client_random(session->twin, handover->client_random, TLS_RANDOM);
    SSL_get_server_random(session->twin, handover->server_random, TLS_RANDOM);
    handover->last_record = unsigned_data(&session->last_record);
    handover->last_record_length = session->last_record.length;
    assert(tls_record_start(&session->layer, &session->aead, handover) == 0);
}

static inline void session_free(struct session *session) {
    SSL_free(session->twin);
    SSL_free(session->peer);
    buffer_free(&session->last_record);
    aead_free(&session->aead);
    tls_record_free(&session->layer);
}

/* ---- The layer's calls, with exactly the room that they ask for, so that ASan sees an overrun */

static inline void layer_open(struct tls_record_layer *layer, struct aead *aead, const void *bytes,
                              size_t length, struct buffer *out, nanos now) {
    cleanup_free uint8_t *copy = memcpy(malloc(MAX(length, 1)), bytes, length);
    cleanup_free uint8_t *data = malloc(MAX(tls_record_open_room(layer, length), 1));
    buffer_append(out, data, tls_record_open(layer, aead, copy, length, data, now));
}

/* These two append the records to `out`, and return 0 or the error. */
static inline int layer_seal(struct tls_record_layer *layer, struct aead *aead, const void *data,
                             size_t length, struct buffer *out) {
    cleanup_free uint8_t *records = malloc(tls_record_seal_room(layer, length));
    const ssize_t result = tls_record_seal(layer, aead, data, length, records);
    buffer_append(out, records, (size_t)MAX(result, 0));
    return (int)MIN(result, 0);
}

static inline int layer_seal_end(struct tls_record_layer *layer, struct aead *aead,
                                 struct buffer *out) {
    uint8_t record[TLS_CONTROL_MAX];
    const ssize_t result = tls_record_seal_end(layer, aead, record);
    buffer_append(out, record, (size_t)MAX(result, 0));
    return (int)MIN(result, 0);
}

/* Through the upgrade state. */
static inline void layer_copy(struct tls_record_layer *to, const struct tls_record_layer *from) {
    struct state_writer writer = {.fd = -1};
    tls_record_save(from, &writer, 1);
    const struct state_record state = {writer.out.data, writer.out.length};
    assert(tls_record_restore(to, state_find(state, 1)) == 0);
    state_writer_free(&writer);
}

/* Appends a record with any content, under the keys with which `reader` reads its next one. */
static inline void forge_record(const struct tls_record_layer *reader, struct aead *aead,
                                uint8_t type, const void *content, size_t length, size_t padding,
                                struct buffer *out) {
    cleanup_buffer struct buffer text = {0};
    buffer_append(&text, content, length);
    for (size_t i = 0; reader->is_tls13 && i <= padding; i++)
        buffer_append(&text, i == 0 ? &type : &(uint8_t){0}, 1);

    /* The number and a header with the text's length, then the record's own header. */
    const size_t explicit = reader->is_tls13 || reader->cipher == AEAD_CHACHA20_POLY1305 ? 0 : 8;
    const size_t body = explicit + text.length + AEAD_TAG;
    const uint8_t outer = reader->is_tls13 ? SSL3_RT_APPLICATION_DATA : type;
    uint8_t heads[] = {[8] = outer, 3, 3, (uint8_t)(text.length >> 8), (uint8_t)text.length,
                       outer,       3, 3, (uint8_t)(body >> 8),        (uint8_t)body};
    struct aead_message message = {.cipher = reader->cipher,
                                   .key = reader->read.key,
                                   .associated = reader->is_tls13 ? heads + 13 : heads,
                                   .associated_length = reader->is_tls13 ? TLS_HEADER : 13,
                                   .text = unsigned_data(&text),
                                   .length = text.length};
    memcpy(message.nonce, reader->read.iv, AEAD_NONCE);
    for (int i = 0; i < 8; i++) {
        heads[i] = (uint8_t)(reader->read.sequence >> (56 - 8 * i));
        message.nonce[4 + i] ^= heads[i] ^ (explicit ? 0xa5 : 0);
    }
    cleanup_free uint8_t *sealed = malloc(text.length + AEAD_TAG);
    assert(aead_seal(aead, &message, NULL, sealed) == 0);
    buffer_append(out, heads + 13, TLS_HEADER);
    buffer_append(out, message.nonce + 4, explicit);
    buffer_append(out, sealed, text.length + AEAD_TAG);
}

static inline bool buffers_equal(const struct buffer *a, const struct buffer *b) {
    return a->length == b->length && memcmp(buffer_text(a), buffer_text(b), a->length) == 0;
}

/* ---- A trial: any run of bytes is a script of what happens in a session ---- */

#define TRIAL_STEPS 100 /* too few to meet the limit on records without data */

struct trial {
    const uint8_t *script, *end;
    struct session session;        /* its layer gets the records late, and cut anywhere */
    struct tls_record_layer whole; /* this one gets each record at once, as the twin does */
    struct buffer records;
    size_t delivered;
    struct buffer data, whole_data;
    bool has_twin; /* until they differ in one of the ways that twin_may_differ() lists */
    bool has_peer;
    bool has_odd_ticket;
};

static inline uint8_t trial_byte(struct trial *trial) {
    return trial->script < trial->end ? *trial->script++ : 0;
}

/* Mostly small, or else close to a power of two up to `most`, where the limits are. */
static inline size_t trial_size(struct trial *trial, size_t most) {
    const uint8_t choice = trial_byte(trial);
    return choice < 224 ? choice % 112U : (most >> choice % 8) + trial_byte(trial) % 8 - 4;
}

static inline const uint8_t *trial_data(struct trial *trial) {
    static uint8_t data[4 * TLS_CONTENT_MAX + 512];
    for (size_t i = data[1] == 0 ? 0 : sizeof data; i < sizeof data; i++)
        data[i] = (uint8_t)(i % 7 == 0 ? 0 : i * i % 251); /* its zeros are not padding */
    return data + trial_byte(trial);
}

/* Where the RFCs leave a choice, and OpenSSL's is not ours. */
static inline bool twin_may_differ(const struct trial *trial, int error, uint8_t type,
                                   size_t length) {
    const struct tls_record_layer *layer = &trial->whole;
    /* It judges a header or a message only when more of it has come, and lets an empty one pass. */
    if (layer->input == TLS_INPUT_REFUSED && error == SSL_ERROR_WANT_READ)
        return type != SSL3_RT_APPLICATION_DATA || length == 0;
    if (error != SSL_ERROR_SSL || layer->input != TLS_INPUT_OPEN)
        return false;
    switch (ERR_GET_REASON(ERR_peek_error())) {
    case SSL_R_TOO_MANY_WARN_ALERTS: /* it limits these two by count */
    case SSL_R_RECORD_TOO_SMALL:
    case SSL_R_NO_RENEGOTIATION: /* a warning that it takes as fatal */
        return true;
    case SSL_R_DATA_LENGTH_TOO_LONG: /* we keep to max_fragment_length, but do not insist on it */
    case SSL_R_ENCRYPTED_LENGTH_TOO_LONG:
    case SSL_R_PACKET_LENGTH_TOO_LONG:
        return layer->content_max < TLS_CONTENT_MAX;
    default:
        return trial->has_odd_ticket; /* it reads them */
    }
}

static inline void trial_receive(struct trial *trial, const struct buffer *record, uint8_t type,
                                 size_t length) {
    struct tls_record_layer *layer = &trial->whole;
    cleanup_buffer struct buffer ours = {0}, theirs = {0};
    buffer_append(&trial->records, record->data, record->length);
    layer_open(layer, &trial->session.aead, buffer_text(record), record->length, &ours, 0);
    buffer_append(&trial->whole_data, ours.data, ours.length);
    if (!trial->has_twin)
        return;

    const int error = ssl_open(trial->session.twin, record->data, record->length, &theirs);
    const int expected = layer->input == TLS_INPUT_OPEN    ? SSL_ERROR_WANT_READ
                         : layer->input == TLS_INPUT_ENDED ? SSL_ERROR_ZERO_RETURN
                                                           : SSL_ERROR_SSL;
    const bool agrees = error == expected && buffers_equal(&ours, &theirs);
    if (!agrees && (theirs.length > 0 || !twin_may_differ(trial, error, type, length))) {
        fprintf(stderr, "type %d, %zu bytes: we have input %d and alert %d, OpenSSL has error %d\n",
                type, length, layer->input, layer->alert, error);
        ERR_print_errors_fp(stderr);
        abort();
    }
    trial->has_twin = agrees && layer->input == TLS_INPUT_OPEN;
}

static inline void trial_forge(struct trial *trial, uint8_t type, const uint8_t *content,
                               size_t length, size_t padding) {
    const struct tls_record_layer *layer = &trial->whole;
    cleanup_buffer struct buffer record = {0};
    forge_record(layer, &trial->session.aead, type, content, length, padding, &record);
    /* After the type 0, which is padding, the content's last other byte is taken as the type. */
    while (layer->is_tls13 && type == 0 && length > 0)
        type = content[--length];
    if (type == SSL3_RT_HANDSHAKE && length > 0) {
        trial->has_twin &= layer->is_tls13; /* it would renegotiate */
        trial->has_odd_ticket |= !layer->is_server && memchr(content, 4, length);
    }
    /* It lets padding take a record past the limit, which RFC 8446, 5.4, does not. */
    trial->has_twin &= padding == 0 || record.length <= TLS_HEADER + TLS_CONTENT_MAX + 1 + AEAD_TAG;
    trial_receive(trial, &record, type, length);
}

static inline void trial_forge_from_script(struct trial *trial, uint8_t type) {
    const size_t wanted = trial_byte(trial) % 32, padding = trial_byte(trial) % 4;
    const size_t length = MIN(wanted, (size_t)(trial->end - trial->script));
    trial->script += length;
    trial_forge(trial, type, trial->script - length, length, padding);
}

/* A KeyUpdate in two records, or in one. */
static inline void trial_update_keys(struct trial *trial) {
    const uint8_t choice = trial_byte(trial), message[] = {SSL3_MT_KEY_UPDATE, 0, 0, 1, choice % 2};
    const size_t first = choice % sizeof message;
    if (first > 0)
        trial_forge(trial, SSL3_RT_HANDSHAKE, message, first, 0);
    trial_forge(trial, SSL3_RT_HANDSHAKE, message + first, sizeof message - first, choice / 64);
}

static inline void trial_damage(struct trial *trial) {
    cleanup_buffer struct buffer record = {0};
    const size_t length = trial_byte(trial), before = trial->whole_data.length;
    forge_record(&trial->whole, &trial->session.aead, SSL3_RT_APPLICATION_DATA, trial_data(trial),
                 length, 0, &record);
    const uint8_t flipped = trial_byte(trial);
    ((uint8_t *)record.data)[trial_byte(trial) % record.length] ^= MAX(flipped, 1);
    trial_receive(trial, &record, 0, 0);
    assert(trial->whole_data.length == before);
    trial->has_twin = false; /* both may wait for more, if the damage was to the length */
}

static inline void trial_deliver(struct trial *trial, size_t most) {
    const size_t length = MIN(most, trial->records.length - trial->delivered);
    layer_open(&trial->session.layer, &trial->session.aead,
               buffer_text(&trial->records) + trial->delivered, length, &trial->data, 0);
    trial->delivered += length;
}

static inline void trial_send(struct trial *trial) {
    struct session *session = &trial->session;
    const size_t length = trial_size(trial, 4 * TLS_CONTENT_MAX);
    const uint8_t *data = trial_data(trial);
    const bool has_failed = session->layer.input >= TLS_INPUT_ABORTED;
    const bool refuses_renegotiation = tls_record_is_awaited(&session->layer);
    cleanup_buffer struct buffer records = {0}, received = {0};
    const int result = layer_seal(&session->layer, &session->aead, data, length, &records);
    assert(result == (has_failed ? -EPIPE : 0));
    if (has_failed || !trial->has_peer)
        return;
    const int error = ssl_open(session->peer, records.data, records.length, &received);
    trial->has_peer = !refuses_renegotiation;
    if (refuses_renegotiation)
        assert(ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_NO_RENEGOTIATION);
    else
        assert(error == SSL_ERROR_WANT_READ && received.length == length &&
               memcmp(buffer_text(&received), data, length) == 0);
}

static inline void trial_upgrade(struct trial *trial) {
    struct tls_record_layer restored;
    layer_copy(&restored, &trial->session.layer);
    tls_record_free(&trial->session.layer);
    trial->session.layer = restored;
}

static inline void trial_step(struct trial *trial) {
    const uint8_t step = trial_byte(trial);
    if (step < 80) {
        const size_t length = trial_size(trial, TLS_CONTENT_MAX);
        const size_t padding = step < 16 ? trial_size(trial, TLS_CONTENT_MAX) : 0;
        trial_forge(trial, SSL3_RT_APPLICATION_DATA, trial_data(trial), length, padding);
    } else if (step < 144) {
        trial_deliver(trial, step < 100 ? step % 6U : trial_size(trial, 4 * TLS_CONTENT_MAX));
    } else if (step < 184) {
        trial_send(trial);
    } else if (step < 216) {
        trial_upgrade(trial);
    } else if (step < 248) {
        if (trial->whole.is_tls13)
            trial_update_keys(trial);
    } else if (step < 250) {
        const uint8_t level = trial_byte(trial) % 3, alert[] = {level, trial_byte(trial)};
        trial_forge(trial, SSL3_RT_ALERT, alert, sizeof alert, 0);
    } else if (step < 255) {
        trial_forge_from_script(trial, step < 253 ? SSL3_RT_HANDSHAKE : trial_byte(trial));
    } else {
        trial_damage(trial);
    }
}

/* However the bytes were cut and the layer was carried, it comes to the same end, and says so. */
static inline void trial_finish(struct trial *trial) {
    struct session *session = &trial->session;
    struct tls_record_layer *layer = &session->layer;
    trial_deliver(trial, SIZE_MAX);
    assert(buffers_equal(&trial->data, &trial->whole_data));
    assert(layer->input == trial->whole.input && layer->alert == trial->whole.alert);
    assert(tls_record_is_midway(layer) == tls_record_is_midway(&trial->whole));

    cleanup_buffer struct buffer record = {0}, received = {0};
    const int result = layer_seal_end(layer, &session->aead, &record);
    assert(result == (layer->input == TLS_INPUT_ABORTED ? -EPIPE : 0));
    if (result < 0 || !trial->has_peer)
        return;
    const int error = ssl_open(session->peer, record.data, record.length, &received);
    if (layer->input == TLS_INPUT_REFUSED)
        assert(ERR_GET_REASON(ERR_peek_last_error()) == SSL_AD_REASON_OFFSET + layer->alert);
    else
        assert(error == SSL_ERROR_ZERO_RETURN);
}

/* Returns how many bytes of data the script got through. */
static inline size_t trial_run(const uint8_t *script, size_t size) {
    struct trial trial = {.script = script, .end = script + size};
    const uint8_t suite = trial_byte(&trial), extras = trial_byte(&trial);
    session_start(&trial.session,
                  (struct session_choice){.is_tls13 = suite & 1,
                                          .is_server = suite & 2,
                                          .cipher = suite / 4 % AEAD_CIPHERS,
                                          .tickets = extras % 3,
                                          .max_fragment_code = extras < 192 ? 0 : extras / 3 % 5});
    layer_copy(&trial.whole, &trial.session.layer);
    trial.has_twin = trial.has_peer = true;

    cleanup_buffer struct buffer tickets = {0};
    ssl_take_output(trial.session.peer, &tickets);
    trial_receive(&trial, &tickets, SSL3_RT_APPLICATION_DATA, 1);
    for (int step = 0; step < TRIAL_STEPS && trial.script < trial.end; step++)
        trial_step(&trial);
    trial_finish(&trial);

    const size_t length = trial.data.length;
    session_free(&trial.session);
    tls_record_free(&trial.whole);
    buffer_free(&trial.records);
    buffer_free(&trial.data);
    buffer_free(&trial.whole_data);
    return length;
}
