#include "tls/session.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>

_Static_assert(TLS_RECORD_MAX <= TRANSPORT_HELD_MAX && TLS_CONTROL_MAX <= TRANSPORT_CONTROL_MAX,
               "the channel must leave the record layer enough room");

struct tls_session {
    struct transport transport;
    struct tls_record_layer records;
    bool is_resumed;
    char names[]; /* the peer's three texts, each with its NUL */
};

#define OBJECT struct tls_session
static const struct state_field session_fields[] = {
    STATE_NUMBER(1, transport.framing),
    STATE_NUMBER(2, transport.end_length),
    STATE_FLAG(3, is_resumed),
    {0},
};
#undef OBJECT

enum {
    TAG_RECORDS = 4,
    TAG_ALPN = 5,
    TAG_SUBJECT = 6,
    TAG_COMMON_NAME = 7
};

static pthread_key_t ciphers_key;

static void free_ciphers(void *ciphers) {
    aead_free(ciphers);
}

static void make_ciphers_key(void) {
    pthread_key_create(&ciphers_key, free_ciphers);
}

/* The calling thread's, which are freed when it ends. */
static struct aead *own_ciphers(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local struct aead ciphers;
    static _Thread_local bool is_registered;
    if (!is_registered) {
        pthread_once(&once, make_ciphers_key);
        is_registered = pthread_setspecific(ciphers_key, &ciphers) == 0;
    }
    return &ciphers;
}

/* A transport that encodes is the channel's first. */
static struct tls_record_layer *records_of(const struct channel *channel) {
    return &container_of(channel->transport, struct tls_session, transport)->records;
}

static void take_from_room(struct transfer *transfer, size_t length) {
    transfer->data = transfer->room;
    transfer->length = length;
    transfer->room += length;
}

/* What came before a bad record or an alert is still passed on, as it is before a reset. */
static int decode(struct channel *channel, struct transfer *transfer) {
    struct tls_record_layer *records = records_of(channel);
    take_from_room(transfer,
                   tls_record_open(records, own_ciphers(), (const uint8_t *)transfer->data,
                                   transfer->length, (uint8_t *)transfer->room, channel->read_at));
    if (records->input == TLS_INPUT_ENDED)
        channel_end_input(channel);
    else if (records->input != TLS_INPUT_OPEN)
        channel_break(channel, CHANNEL_TRANSPORT_ERROR);
    return 0;
}

static int encode(struct channel *channel, struct transfer *transfer) {
    const ssize_t length =
        tls_record_seal(records_of(channel), own_ciphers(), (const uint8_t *)transfer->data,
                        transfer->length, (uint8_t *)transfer->room);
    take_from_room(transfer, (size_t)MAX(length, 0));
    if (length < 0)
        channel_break(channel, CHANNEL_TRANSPORT_ERROR);
    return length == -ENOMEM ? -ENOMEM : 0;
}

static size_t control(struct channel *channel, bool ends, char out[static TRANSPORT_CONTROL_MAX]) {
    struct tls_record_layer *records = records_of(channel);
    const bool is_refused = records->input == TLS_INPUT_REFUSED;
    if (records->output_ended || (channel->error != 0 && !is_refused))
        return 0;
    ssize_t length = 0;
    if (ends || is_refused)
        length = tls_record_seal_end(records, own_ciphers(), (uint8_t *)out);
    else if (tls_record_is_awaited(records))
        length = tls_record_seal(records, own_ciphers(), NULL, 0, (uint8_t *)out);
    if (length < 0)
        channel_break(channel, CHANNEL_TRANSPORT_ERROR);
    return (size_t)MAX(length, 0);
}

static bool is_midway(const struct transport *transport) {
    return tls_record_is_midway(&((const struct tls_session *)transport)->records);
}

static void clear(struct transport *transport) {
    tls_record_free(&container_of(transport, struct tls_session, transport)->records);
}

static const struct transport_type session_type = {
    .decode = decode, .encode = encode, .control = control, .is_midway = is_midway, .clear = clear};

static struct tls_session *allocate(const struct tls_peer *peer) {
    const char *const names[] = {peer->alpn ?: "", peer->subject ?: "", peer->common_name ?: ""};
    size_t size = offsetof(struct tls_session, names);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        size += strnlen(names[i], TLS_NAME_MAX) + 1;
    struct tls_session *session = calloc(1, MAX(size, sizeof *session));
    if (!session)
        return NULL;
    session->transport = (struct transport){.type = &session_type, .awaits_end = true};
    session->is_resumed = peer->is_resumed;
    char *next = session->names;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        next = (char *)mempcpy(next, names[i], strnlen(names[i], TLS_NAME_MAX)) + 1;
    return session;
}

int tls_session_new(const struct tls_handover *handover, const struct tls_peer *peer,
                    struct transport **made) {
    cleanup_free struct tls_session *session = allocate(peer);
    const int result =
        session ? tls_record_start(&session->records, own_ciphers(), handover) : -ENOMEM;
    if (result == 0)
        *made = &take_pointer(session)->transport;
    return result;
}

const struct tls_session *tls_session_of(const struct channel *channel) {
    return (const struct tls_session *)channel_find_transport(channel, &session_type);
}

const char *tls_session_version(const struct tls_session *session) {
    if (!session)
        return NULL;
    return session->records.is_tls13 ? "TLSv1.3" : "TLSv1.2";
}

static const char *take_name(const char **names) {
    const char *name = *names;
    *names += strlen(name) + 1;
    return name[0] ? name : NULL;
}

struct tls_peer tls_session_peer(const struct tls_session *session) {
    const char *names = session ? session->names : "\0\0";
    struct tls_peer peer = {.is_resumed = session && session->is_resumed};
    peer.alpn = take_name(&names);
    peer.subject = take_name(&names);
    peer.common_name = take_name(&names);
    return peer;
}

const char *tls_session_error(const struct tls_session *session) {
    const bool has_failed = session && (session->records.input == TLS_INPUT_ABORTED ||
                                        session->records.input == TLS_INPUT_REFUSED);
    if (!has_failed)
        return NULL;
    const int alert = session->records.alert; /* OpenSSL 3.0 has no words for this one */
    return alert == SSL_AD_CERTIFICATE_REQUIRED ? "certificate required"
                                                : SSL_alert_desc_string_long(alert);
}

void tls_session_save(const struct tls_session *session, struct state_writer *writer, uint8_t tag) {
    const struct tls_peer peer = tls_session_peer(session);
    const size_t record = state_begin(writer, tag);
    state_put_fields(writer, session_fields, session);
    tls_record_save(&session->records, writer, TAG_RECORDS);
    state_put_text(writer, TAG_ALPN, peer.alpn);
    state_put_text(writer, TAG_SUBJECT, peer.subject);
    state_put_text(writer, TAG_COMMON_NAME, peer.common_name);
    state_end(writer, record);
}

int tls_session_restore(struct channel *channel, struct state_record record) {
    const struct state_record records = state_find(record, TAG_RECORDS);
    if (!records.data || channel->fd < 0 || (channel->output && output_is_pipe(channel->output)))
        return -EBADMSG;
    struct tls_session *session = allocate(
        &(struct tls_peer){.alpn = state_text(state_find(record, TAG_ALPN)),
                           .subject = state_text(state_find(record, TAG_SUBJECT)),
                           .common_name = state_text(state_find(record, TAG_COMMON_NAME))});
    if (!session)
        return -ENOMEM;
    channel_add_transport(channel, &session->transport);
    const int result = state_get_fields(record, session_fields, session)
                           ?: tls_record_restore(&session->records, records);
    session->transport.awaits_end = session->records.input != TLS_INPUT_ENDED;
    return result;
}
