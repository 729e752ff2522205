#include "tls/record.h"

#include <endian.h>
#include <errno.h>
#include <openssl/ssl.h>
#include <string.h>

#include "base/rate.h"

#define EXPLICIT_NONCE (AEAD_NONCE - TLS12_GCM_SALT)
#define OVERHEAD_MAX (TLS_HEADER + EXPLICIT_NONCE + AEAD_TAG)
#define TLS12_ASSOCIATED (sizeof(uint64_t) + TLS_HEADER)

/* What a record holds, in the clear. */
struct content {
    uint8_t type;
    const uint8_t *data;
    size_t length;
};

/* ---- One record ---- */

static size_t explicit_nonce_length(const struct tls_record_layer *layer) {
    return layer->is_tls13 || layer->cipher == AEAD_CHACHA20_POLY1305 ? 0 : EXPLICIT_NONCE;
}

/* What a record has beside its encrypted text. */
static size_t overhead(const struct tls_record_layer *layer) {
    return TLS_HEADER + explicit_nonce_length(layer) + AEAD_TAG;
}

static size_t record_length(const uint8_t header[static TLS_HEADER]) {
    return tls_record_known_length(header, TLS_HEADER);
}

static void put_header(uint8_t header[static TLS_HEADER], uint8_t type, size_t length) {
    const uint8_t bytes[] = {type, TLS1_2_VERSION_MAJOR, TLS1_2_VERSION_MINOR,
                             (uint8_t)(length >> 8), (uint8_t)length};
    memcpy(header, bytes, sizeof bytes);
}

/*
 * Uses up a sequence number, for the record with this header. The nonce is that number XOR the IV
 * (RFC 8446, 5.3; RFC 7905, 2). TLS 1.3 authenticates the header as it is, and TLS 1.2 the number
 * and a header with the length of the text (RFC 5246, 6.2.3.3), which is built in `scratch`.
 */
static struct aead_message next_message(const struct tls_record_layer *layer, struct tls_keys *keys,
                                        const uint8_t header[static TLS_HEADER],
                                        uint8_t scratch[static TLS12_ASSOCIATED]) {
    struct aead_message message = {.cipher = layer->cipher,
                                   .key = keys->key,
                                   .associated = header,
                                   .associated_length = TLS_HEADER};
    const uint64_t sequence = htobe64(keys->sequence++);
    memcpy(message.nonce + AEAD_NONCE - sizeof sequence, &sequence, sizeof sequence);
    for (size_t i = 0; i < AEAD_NONCE; i++)
        message.nonce[i] ^= keys->iv[i];
    if (!layer->is_tls13) {
        memcpy(scratch, &sequence, sizeof sequence);
        put_header(scratch + sizeof sequence, header[0], record_length(header) - overhead(layer));
        message.associated = scratch;
        message.associated_length = TLS12_ASSOCIATED;
    }
    return message;
}

/* Writes one record at `*out`, and moves that past it. */
static int protect(struct tls_record_layer *layer, struct aead *aead, struct content content,
                   uint8_t **out) {
    uint8_t *record = *out, scratch[TLS12_ASSOCIATED];
    const uint8_t *inner_type = layer->is_tls13 ? &content.type : NULL;
    const size_t length = overhead(layer) + content.length + (inner_type ? 1 : 0);
    put_header(record, inner_type ? SSL3_RT_APPLICATION_DATA : content.type, length - TLS_HEADER);

    struct aead_message message = next_message(layer, &layer->write, record, scratch);
    message.text = content.data;
    message.length = content.length;
    const size_t explicit_length = explicit_nonce_length(layer);
    memcpy(record + TLS_HEADER, message.nonce + TLS12_GCM_SALT, explicit_length);
    *out += length;
    return aead_seal(aead, &message, inner_type, record + TLS_HEADER + explicit_length);
}

/* Returns the alert that a header calls for, or 0, so that nobody waits for a hopeless record. */
static uint8_t check_header(const struct tls_record_layer *layer,
                            const uint8_t header[static TLS_HEADER]) {
    const bool is_tls12_type = header[0] == SSL3_RT_ALERT || header[0] == SSL3_RT_HANDSHAKE;
    if (header[0] != SSL3_RT_APPLICATION_DATA && (layer->is_tls13 || !is_tls12_type))
        return SSL_AD_UNEXPECTED_MESSAGE;
    if (!layer->is_tls13 && wire_get_u16(header + 1) != TLS1_2_VERSION)
        return SSL_AD_PROTOCOL_VERSION;
    if (record_length(header) < overhead(layer))
        return SSL_AD_BAD_RECORD_MAC;
    if (record_length(header) - overhead(layer) > TLS_CONTENT_MAX + (layer->is_tls13 ? 1 : 0))
        return SSL_AD_RECORD_OVERFLOW;
    return 0;
}

/* Decrypts a whole record, whose header has been checked, to `out`. Returns as aead_open() does. */
static int unprotect(const struct tls_record_layer *layer, struct tls_keys *keys, struct aead *aead,
                     const uint8_t *record, uint8_t *out, struct content *content) {
    uint8_t scratch[TLS12_ASSOCIATED];
    struct aead_message message = next_message(layer, keys, record, scratch);
    const size_t explicit_length = explicit_nonce_length(layer);
    memcpy(message.nonce + TLS12_GCM_SALT, record + TLS_HEADER, explicit_length);
    message.text = record + TLS_HEADER + explicit_length;
    message.length = record_length(record) - overhead(layer);
    const int result = aead_open(aead, &message, out);
    if (result < 0)
        return result;

    *content = (struct content){record[0], out, message.length};
    if (layer->is_tls13) {
        /* The type is the last byte before the padding. Padding alone leaves the invalid type 0. */
        content->type = 0;
        while (content->type == 0 && content->length > 0)
            content->type = out[--content->length];
    }
    return 0;
}

/* ---- From the handshake ---- */

static int derive_keys(struct tls_record_layer *layer, const struct tls_handover *handover) {
    struct tls_keys *client = layer->is_server ? &layer->read : &layer->write;
    struct tls_keys *server = layer->is_server ? &layer->write : &layer->read;
    if (!layer->is_tls13) {
        const int result =
            tls_keys_from_master(client, server, layer->cipher, handover->master_secret,
                                 handover->client_random, handover->server_random);
        client->sequence = server->sequence = 1;
        return result;
    }
    if (tls_keys_from_secret(client, layer->cipher, handover->client_secret) < 0 ||
        tls_keys_from_secret(server, layer->cipher, handover->server_secret) < 0)
        return -ENOMEM;
    layer->write.sequence = handover->records_written;
    return 0;
}

/* A count that was too low would use a nonce again, so the library's last record must fit it. */
static int follow_last_record(struct tls_record_layer *layer, struct aead *aead,
                              const uint8_t *record, size_t length) {
    if (length < TLS_HEADER || length != record_length(record) || check_header(layer, record) != 0)
        return -EBADMSG;
    /* The library chose the explicit nonce of record 0. Ours are that XOR a number above 0. */
    memcpy(layer->write.iv + TLS12_GCM_SALT, record + TLS_HEADER, explicit_nonce_length(layer));
    uint8_t text[TLS_RECORD_MAX];
    layer->write.sequence--;
    const int result = unprotect(layer, &layer->write, aead, record, text, &(struct content){0});
    explicit_bzero(text, length);
    return result;
}

/* Codes 1 to 4 mean 2^9 to 2^12 bytes (RFC 6066, 4). In TLS 1.3 the type counts as one of them. */
static uint16_t content_max(const struct tls_handover *handover) {
    const uint8_t code = handover->max_fragment_code;
    if (code < TLSEXT_max_fragment_length_512 || code > TLSEXT_max_fragment_length_4096)
        return TLS_CONTENT_MAX;
    return (uint16_t)((256 << code) - (handover->version == TLS1_3_VERSION ? 1 : 0));
}

int tls_record_start(struct tls_record_layer *layer, struct aead *aead,
                     const struct tls_handover *handover) {
    const int cipher = aead_find_cipher(handover->cipher_nid);
    *layer = (struct tls_record_layer){.cipher = (uint8_t)cipher,
                                       .content_max = content_max(handover),
                                       .is_tls13 = handover->version == TLS1_3_VERSION,
                                       .is_server = handover->is_server};
    const bool is_known = cipher >= 0 && (layer->is_tls13 || handover->version == TLS1_2_VERSION);
    int result = is_known ? derive_keys(layer, handover) : -EPROTONOSUPPORT;
    if (result == 0 && layer->write.sequence > 0)
        result =
            follow_last_record(layer, aead, handover->last_record, handover->last_record_length);
    if (result < 0)
        tls_record_free(layer);
    return result;
}

void tls_record_free(struct tls_record_layer *layer) {
    free(layer->partial);
    explicit_bzero(layer, sizeof *layer);
    /* Blank keys must seal nothing. */
    layer->input = TLS_INPUT_ABORTED;
    layer->content_max = TLS_CONTENT_MAX;
}

/* ---- Input. What takes a record's content returns the alert that it calls for, or 0. ---- */

static void end_input(struct tls_record_layer *layer, enum tls_input input, uint8_t alert) {
    layer->input = (uint8_t)input;
    layer->alert = alert;
    layer->message_begun = 0;
    if (input != TLS_INPUT_ENDED)
        layer->owes_reply = false;
}

/* TLS 1.3 goes by an alert's description alone (RFC 8446, 6), and TLS 1.2 by its level. */
static uint8_t take_alert(struct tls_record_layer *layer, struct content content) {
    if (content.length != 2)
        return SSL_AD_DECODE_ERROR;
    const uint8_t alert = content.data[1];
    const bool is_warning = layer->is_tls13
                                ? alert == SSL_AD_CLOSE_NOTIFY || alert == SSL_AD_USER_CANCELLED
                                : content.data[0] == SSL3_AL_WARNING;
    if (!is_warning)
        end_input(layer, TLS_INPUT_ABORTED, alert);
    else if (alert == SSL_AD_CLOSE_NOTIFY)
        end_input(layer, TLS_INPUT_ENDED, alert);
    return 0;
}

/* We offer no authentication after the handshake, so a CertificateRequest is not among these. */
static bool may_follow_handshake(const struct tls_record_layer *layer, uint8_t type) {
    if (!layer->is_tls13)
        return type == (layer->is_server ? SSL3_MT_CLIENT_HELLO : SSL3_MT_HELLO_REQUEST);
    return type == SSL3_MT_KEY_UPDATE || (type == SSL3_MT_NEWSESSION_TICKET && !layer->is_server);
}

static uint8_t take_message_header_byte(struct tls_record_layer *layer, uint8_t byte) {
    if (layer->message_begun++ == 0) {
        layer->message_type = byte;
        layer->message_left = 0;
        return may_follow_handshake(layer, byte) ? 0 : SSL_AD_UNEXPECTED_MESSAGE;
    }
    layer->message_left = layer->message_left << 8 | byte;
    const bool has_wrong_length =
        (layer->message_type == SSL3_MT_KEY_UPDATE && layer->message_left != 1) ||
        (layer->message_type == SSL3_MT_HELLO_REQUEST && layer->message_left != 0);
    return layer->message_begun == TLS_MESSAGE_HEADER && has_wrong_length ? SSL_AD_DECODE_ERROR : 0;
}

/* `rest` is the record from the message's body on. Nothing may follow it under the old keys. */
static uint8_t take_key_update(struct tls_record_layer *layer, struct content rest) {
    if (rest.length != 1)
        return SSL_AD_UNEXPECTED_MESSAGE;
    if (rest.data[0] > SSL_KEY_UPDATE_REQUESTED)
        return SSL_AD_ILLEGAL_PARAMETER;
    layer->owes_reply |= rest.data[0] == SSL_KEY_UPDATE_REQUESTED;
    return tls_keys_update(&layer->read, layer->cipher) < 0 ? SSL_AD_INTERNAL_ERROR : 0;
}

/* A message may span records and share them. Tickets and hellos are passed over, not kept. */
static uint8_t take_messages(struct tls_record_layer *layer, struct content rest) {
    uint8_t alert = 0;
    while (rest.length > 0 && alert == 0) {
        size_t taken = 1;
        if (layer->message_begun < TLS_MESSAGE_HEADER) {
            alert = take_message_header_byte(layer, rest.data[0]);
        } else {
            if (layer->message_type == SSL3_MT_KEY_UPDATE)
                alert = take_key_update(layer, rest);
            taken = MIN(rest.length, layer->message_left);
            layer->message_left -= (uint32_t)taken;
        }
        if (layer->message_begun == TLS_MESSAGE_HEADER && layer->message_left == 0) {
            layer->message_begun = 0;
            layer->owes_reply |= !layer->is_tls13;
        }
        rest.data += taken;
        rest.length -= taken;
    }
    return alert;
}

/* The limit is a rate, as any count would in the end cut an idle peer that renews its keys. */
static bool is_within_rate(struct tls_record_layer *layer, bool has_data, nanos now) {
    if (has_data) {
        if (layer->paid_until > now)
            layer->paid_until = MAX(now, layer->paid_until - rate_cost(TLS_DATALESS_PER_SECOND, 1));
        return true;
    }
    if (rate_available(layer->paid_until, TLS_DATALESS_PER_SECOND, now) == 0)
        return false;
    layer->paid_until = rate_spend(layer->paid_until, TLS_DATALESS_PER_SECOND, 1, now);
    return true;
}

static uint8_t take_content(struct tls_record_layer *layer, struct content content, nanos now) {
    const bool is_data = content.type == SSL3_RT_APPLICATION_DATA;
    /* Only TLS 1.2 lets other records come between the parts of a message. */
    if (layer->is_tls13 && layer->message_begun > 0 && content.type != SSL3_RT_HANDSHAKE)
        return SSL_AD_UNEXPECTED_MESSAGE;
    if (!is_within_rate(layer, is_data && content.length > 0, now))
        return SSL_AD_UNEXPECTED_MESSAGE;
    if (is_data)
        return 0;
    if (content.type == SSL3_RT_ALERT && content.length > 0)
        return take_alert(layer, content);
    if (content.type == SSL3_RT_HANDSHAKE && content.length > 0)
        return take_messages(layer, content);
    return SSL_AD_UNEXPECTED_MESSAGE;
}

/* Adds a whole record's data at `*out`, and moves that past it. */
static uint8_t take_record(struct tls_record_layer *layer, struct aead *aead, const uint8_t *record,
                           uint8_t **out, nanos now) {
    struct content content;
    const int result = unprotect(layer, &layer->read, aead, record, *out, &content);
    if (result < 0)
        return result == -EBADMSG ? SSL_AD_BAD_RECORD_MAC : SSL_AD_INTERNAL_ERROR;
    const uint8_t alert = take_content(layer, content, now);
    if (alert == 0 && content.type == SSL3_RT_APPLICATION_DATA)
        *out += content.length;
    return alert;
}

/* Moves bytes to the partial record, up to the end of its header or its own. */
static bool hold(struct tls_record_layer *layer, const uint8_t **bytes, const uint8_t *end) {
    const size_t held = layer->partial_length, arrived = (size_t)(end - *bytes);
    const size_t length = held > 0 ? tls_record_known_length(layer->partial, held)
                                   : tls_record_known_length(*bytes, arrived);
    uint8_t *partial = realloc(layer->partial, length);
    if (!partial)
        return false;
    const size_t taken = MIN(arrived, length - held);
    memcpy(partial + held, *bytes, taken);
    *bytes += taken;
    layer->partial = partial;
    layer->partial_length = (uint16_t)(held + taken);
    return true;
}

static void drop_partial(struct tls_record_layer *layer) {
    free(take_pointer(layer->partial));
    layer->partial_length = 0;
}

/* Takes the next record, or what there is of it. Only one that came in parts is ever copied. */
static uint8_t take_bytes(struct tls_record_layer *layer, struct aead *aead, const uint8_t **bytes,
                          const uint8_t *end, uint8_t **out, nanos now) {
    const bool is_resumed = layer->partial_length > 0;
    if (is_resumed && !hold(layer, bytes, end))
        return SSL_AD_INTERNAL_ERROR;
    const uint8_t *record = is_resumed ? layer->partial : *bytes;
    const size_t arrived = is_resumed ? layer->partial_length : (size_t)(end - *bytes);
    uint8_t alert = arrived < TLS_HEADER ? 0 : check_header(layer, record);
    if (alert != 0)
        return alert;
    if (arrived < tls_record_known_length(record, arrived))
        return is_resumed || hold(layer, bytes, end) ? 0 : SSL_AD_INTERNAL_ERROR;

    alert = take_record(layer, aead, record, out, now);
    if (is_resumed)
        drop_partial(layer);
    else
        *bytes += record_length(record);
    return alert;
}

size_t tls_record_open(struct tls_record_layer *layer, struct aead *aead, const uint8_t *bytes,
                       size_t length, uint8_t *out, nanos now) {
    uint8_t *next = out;
    for (const uint8_t *end = bytes + length; bytes < end && layer->input == TLS_INPUT_OPEN;) {
        const uint8_t alert = take_bytes(layer, aead, &bytes, end, &next, now);
        if (alert != 0) {
            end_input(layer, TLS_INPUT_REFUSED, alert);
            drop_partial(layer);
        }
    }
    return (size_t)(next - out);
}

/* ---- Output ---- */

static int put_alert(struct tls_record_layer *layer, struct aead *aead, uint8_t level,
                     uint8_t alert, uint8_t **out) {
    const uint8_t body[] = {level, alert};
    return protect(layer, aead, (struct content){SSL3_RT_ALERT, body, sizeof body}, out);
}

static int put_key_update(struct tls_record_layer *layer, struct aead *aead, uint8_t **out) {
    static const uint8_t body[] = {SSL3_MT_KEY_UPDATE, 0, 0, 1, SSL_KEY_UPDATE_NOT_REQUESTED};
    const int result =
        protect(layer, aead, (struct content){SSL3_RT_HANDSHAKE, body, sizeof body}, out);
    return result < 0 ? result : tls_keys_update(&layer->write, layer->cipher);
}

static int put_reply(struct tls_record_layer *layer, struct aead *aead, uint8_t **out) {
    layer->owes_reply = false;
    return layer->is_tls13 ? put_key_update(layer, aead, out)
                           : put_alert(layer, aead, SSL3_AL_WARNING, SSL_AD_NO_RENEGOTIATION, out);
}

/* A key's last record is kept for the KeyUpdate or the alert that ends its use. */
static int renew_spent_key(struct tls_record_layer *layer, struct aead *aead, uint8_t **out) {
    const uint64_t limit = layer->is_tls13 ? TLS13_RECORDS_PER_KEY : TLS12_RECORDS_PER_KEY;
    if (layer->write.sequence < limit - 1)
        return 0;
    return layer->is_tls13 ? put_key_update(layer, aead, out) : -EKEYEXPIRED;
}

size_t tls_record_seal_room(const struct tls_record_layer *layer, size_t length) {
    return TLS_CONTROL_MAX + length + howmany(length, layer->content_max) * OVERHEAD_MAX;
}

ssize_t tls_record_seal(struct tls_record_layer *layer, struct aead *aead, const uint8_t *data,
                        size_t length, uint8_t *out) {
    if (layer->output_ended || layer->input == TLS_INPUT_ABORTED ||
        layer->input == TLS_INPUT_REFUSED)
        return -EPIPE;
    uint8_t *next = out;
    int result = layer->owes_reply ? put_reply(layer, aead, &next) : 0;
    for (size_t done = 0; done < length && result == 0; done += layer->content_max) {
        const struct content content = {SSL3_RT_APPLICATION_DATA, data + done,
                                        MIN(length - done, layer->content_max)};
        result = renew_spent_key(layer, aead, &next);
        if (result == 0)
            result = protect(layer, aead, content, &next);
    }
    layer->output_ended = result < 0;
    return result < 0 ? result : next - out;
}

ssize_t tls_record_seal_end(struct tls_record_layer *layer, struct aead *aead,
                            uint8_t out[static TLS_CONTROL_MAX]) {
    if (layer->output_ended || layer->input == TLS_INPUT_ABORTED)
        return -EPIPE;
    layer->output_ended = true;
    uint8_t *next = out;
    const int result = layer->input == TLS_INPUT_REFUSED
                           ? put_alert(layer, aead, SSL3_AL_FATAL, layer->alert, &next)
                           : put_alert(layer, aead, SSL3_AL_WARNING, SSL_AD_CLOSE_NOTIFY, &next);
    return result < 0 ? result : next - out;
}
