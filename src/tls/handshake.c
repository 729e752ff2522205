#include "tls/handshake.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>

#include "tls/context.h"
#include "tls/core_dumps.h"
#include "tls/identity.h"
#include "wire/wire.h"

/* More than OpenSSL's largest hello and chain together. Only records without content get past it.
 */
#define RECEIVE_MAX (256 * KIB)

static int read_input(BIO *bio, char *data, size_t size, size_t *count) {
    struct tls_handshake *handshake = BIO_get_data(bio);
    *count = MIN(size, handshake->input_length);
    BIO_clear_retry_flags(bio);
    if (*count == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, handshake->input, *count);
    handshake->input += *count;
    handshake->input_length -= *count;
    return 1;
}

static int write_output(BIO *bio, const char *data, size_t length, size_t *count) {
    struct tls_handshake *handshake = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    buffer_append(&handshake->output, data, length);
    *count = length;
    return !handshake->output.failed;
}

static long answer_control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Returns NULL when out of memory, and then tries again the next time. */
static const BIO_METHOD *memory_method(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static BIO_METHOD *method;
    pthread_mutex_lock(&lock);
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "handshake"))) {
        BIO_meth_set_read_ex(method, read_input);
        BIO_meth_set_write_ex(method, write_output);
        BIO_meth_set_ctrl(method, answer_control);
    }
    const BIO_METHOD *made = method;
    pthread_mutex_unlock(&lock);
    return made;
}

/* A line of the key log is "LABEL CLIENT_RANDOM SECRET". No call gives TLS 1.3's secrets. */
static void take_secret(const SSL *tls, const char *line) {
    static const char client[] = "CLIENT_TRAFFIC_SECRET_0 ", server[] = "SERVER_TRAFFIC_SECRET_0 ";
    struct tls_handshake *handshake = SSL_get_app_data(tls);
    const bool is_clients = strncmp(line, client, sizeof client - 1) == 0;
    if (!is_clients && strncmp(line, server, sizeof server - 1) != 0)
        return;
    struct tls_handover *handover = &handshake->handover;
    size_t length;
    handshake->has_secret[is_clients] =
        OPENSSL_hexstr2buf_ex(is_clients ? handover->client_secret : handover->server_secret,
                              TLS_SECRET_MAX, &length, strrchr(line, ' ') + 1, '\0');
}

/*
 * OpenSSL 3.0 spends 1.5% of a handshake on spelling out each line of the key log. The traffic
 * secrets come after a Finished, so the log is on only from there to the end of the step.
 */
static void on_message(int is_ours, int version, int type, const void *message, size_t length,
                       SSL *tls, void *argument) {
    (void)is_ours, (void)argument;
    if (version == TLS1_3_VERSION && type == SSL3_RT_HANDSHAKE && length > 0 &&
        *(const uint8_t *)message == SSL3_MT_FINISHED)
        SSL_CTX_set_keylog_callback(SSL_get_SSL_CTX(tls), take_secret);
}

void tls_handshake_prepare_context(SSL_CTX *context) {
    SSL_CTX_set_read_ahead(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS); /* while it waits for the peer */
    core_dumps_omit_memory();
}

struct tls_handshake *tls_handshake_new(SSL *tls) {
    const BIO_METHOD *method = tls ? memory_method() : NULL;
    struct tls_handshake *handshake = method ? calloc(1, sizeof *handshake) : NULL;
    BIO *bio = handshake ? BIO_new(method) : NULL;
    if (!bio || !SSL_set_app_data(tls, handshake)) {
        BIO_free(bio);
        free(handshake);
        SSL_free(tls);
        return NULL;
    }
    BIO_set_data(bio, handshake);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    SSL_set_msg_callback(tls, on_message);
    handshake->tls = tls;
    return handshake;
}

void tls_handshake_free(struct tls_handshake *handshake) {
    if (!handshake)
        return;
    SSL_free(handshake->tls);
    buffer_free(&handshake->output);
    buffer_free(&handshake->error);
    buffer_free(&handshake->last_record);
    explicit_bzero(handshake, sizeof *handshake);
    free(handshake);
}

static enum tls_failure classify(unsigned long error) {
    if (ERR_GET_LIB(error) != ERR_LIB_SSL)
        return TLS_FAILED_OTHERWISE;
    switch (ERR_GET_REASON(error)) {
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_VERSION_TOO_LOW:
    case SSL_R_INAPPROPRIATE_FALLBACK:
        return TLS_FAILED_VERSION;
    case SSL_R_NO_SHARED_CIPHER:
    case SSL_R_NO_SHARED_GROUPS:
    case SSL_R_NO_SUITABLE_KEY_SHARE:
    case SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS:
    case SSL_R_NO_SUITABLE_SIGNATURE_ALGORITHM:
        return TLS_FAILED_CIPHER;
    case SSL_R_NO_APPLICATION_PROTOCOL:
        return TLS_FAILED_ALPN;
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
        return TLS_FAILED_NO_CERTIFICATE;
    default:
        return ERR_GET_REASON(error) >= SSL_AD_REASON_OFFSET && !ERR_COMMON_ERROR(error)
                   ? TLS_FAILED_BY_ALERT
                   : TLS_FAILED_OTHERWISE;
    }
}

static int explain_failure(struct tls_handshake *handshake) {
    const unsigned long error = ERR_peek_last_error();
    const bool has_bad_certificate = ERR_GET_LIB(error) == ERR_LIB_SSL &&
                                     ERR_GET_REASON(error) == SSL_R_CERTIFICATE_VERIFY_FAILED;
    handshake->failure = has_bad_certificate ? TLS_FAILED_BAD_CERTIFICATE : classify(error);
    if (!has_bad_certificate || tls_verify_result(handshake->tls, &handshake->error) == 0)
        buffer_puts(&handshake->error, ERR_reason_error_string(error) ?: "the peer closed it");
    ERR_clear_error();
    const bool lacks_memory =
        handshake->output.failed || ERR_GET_REASON(error) == ERR_R_MALLOC_FAILURE;
    return lacks_memory ? -ENOMEM : -EPROTO;
}

/* Keeps the last of the records in the output from `start` on, and returns how many there are. */
static uint64_t note_records(struct tls_handshake *handshake, size_t start) {
    const struct buffer *output = &handshake->output;
    uint64_t count = 0;
    size_t last = start;
    for (size_t at = start; at + TLS_HEADER <= output->length; count++) {
        last = at;
        at += TLS_HEADER + (size_t)wire_get_u16((const uint8_t *)output->data + at + 3);
    }
    if (count > 0) {
        buffer_clear(&handshake->last_record);
        buffer_append(&handshake->last_record, output->data + last, output->length - last);
    }
    return count;
}

/*
 * No call gives sequence numbers. A TLS 1.3 server's last step comes after the client's Finished,
 * so all that it wrote in that step, which is its tickets, is under the traffic keys.
 */
static int hand_over(struct tls_handshake *handshake, uint64_t last_step_records,
                     struct transport **session) {
    const SSL *tls = handshake->tls;
    const SSL_SESSION *agreed = SSL_get_session(tls);
    struct tls_handover *handover = &handshake->handover;
    handover->version = SSL_version(tls);
    handover->cipher_nid = SSL_CIPHER_get_cipher_nid(SSL_get_current_cipher(tls));
    handover->is_server = SSL_is_server(tls);
    handover->max_fragment_code = SSL_SESSION_get_max_fragment_length(agreed);
    handover->last_record = (const uint8_t *)handshake->last_record.data;
    handover->last_record_length = handshake->last_record.length;
    bool has_secrets = handshake->has_secret[false] && handshake->has_secret[true];
    if (handover->version == TLS1_3_VERSION) {
        handover->records_written = handover->is_server ? last_step_records : 0;
    } else {
        has_secrets = SSL_SESSION_get_master_key(agreed, handover->master_secret, TLS_SECRET_MAX) ==
                      TLS_SECRET_MAX;
        SSL_get_client_random(tls, handover->client_random, TLS_RANDOM);
        SSL_get_server_random(tls, handover->server_random, TLS_RANDOM);
    }
    if (SSL_has_pending(tls))
        return buffer_fail(&handshake->error, -EPROTO, "a message follows Finished in its record");
    struct tls_identity identity = {0};
    if (handshake->last_record.failed ||
        (handover->is_server && tls_identity_read(&identity, tls) < 0))
        return -ENOMEM;
    const int result = has_secrets ? tls_session_new(handover, &identity.peer, session) : -ENOKEY;
    return result == 0 || result == -ENOMEM
               ? result
               : buffer_fail(&handshake->error, -EPROTO, "cannot take over OpenSSL's keys: %s",
                             strerror(-result));
}

int tls_handshake_step(struct tls_handshake *handshake, struct transfer *transfer,
                       struct transport **session) {
    if (handshake->received > RECEIVE_MAX)
        return buffer_fail(&handshake->error, -EPROTO, "the peer has sent over %zu KiB",
                           RECEIVE_MAX / KIB);
    handshake->received += transfer->length;
    handshake->input = transfer->data;
    handshake->input_length = transfer->length;
    const size_t written_before = handshake->output.length;
    ERR_clear_error();
    const int outcome = SSL_get_error(handshake->tls, SSL_do_handshake(handshake->tls));
    SSL_CTX_set_keylog_callback(SSL_get_SSL_CTX(handshake->tls), NULL);
    transfer->data += transfer->length - handshake->input_length;
    transfer->length = handshake->input_length;
    handshake->input_length = 0;
    if (outcome != SSL_ERROR_NONE && outcome != SSL_ERROR_WANT_READ)
        return explain_failure(handshake);
    const uint64_t records = note_records(handshake, written_before);
    return outcome == SSL_ERROR_NONE ? hand_over(handshake, records, session) : -EAGAIN;
}

const char *tls_handshake_server_name(const struct tls_handshake *handshake) {
    return SSL_get_servername(handshake->tls, TLSEXT_NAMETYPE_host_name);
}
