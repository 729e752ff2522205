#include "tls/ticket.h"

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>

#define KEY_COUNT (1 + TICKET_LIFETIME / TICKET_KEY_PERIOD)
#define NAME_SIZE 16
#define IV_SIZE 16

struct ticket_key {
    nanos made; /* 0 if there is none */
    uint8_t name[NAME_SIZE];
    uint8_t cipher_key[32];
    uint8_t mac_key[32];
};

#define OBJECT struct ticket_key
static const struct state_field key_fields[] = {
    STATE_TIME(1, made),
    STATE_BYTES(2, name),
    STATE_BYTES(3, cipher_key),
    STATE_BYTES(4, mac_key),
    {0},
};
#undef OBJECT

static struct {
    pthread_mutex_t lock;
    nanos now;
    struct ticket_key keys[KEY_COUNT]; /* the newest first */
    _Atomic(EVP_CIPHER *) cipher;
} ring = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void erase_key(struct ticket_key *key) {
    explicit_bzero(key, sizeof *key);
}

/* Needs the lock. */
static void advance(nanos now) {
    ring.now = MAX(ring.now, now);
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (ring.now - ring.keys[i].made >= TICKET_KEY_PERIOD + TICKET_LIFETIME)
            erase_key(&ring.keys[i]);
}

void ticket_keys_advance(nanos now) {
    pthread_mutex_lock(&ring.lock);
    advance(now);
    pthread_mutex_unlock(&ring.lock);
}

/* Needs the lock. Returns NULL if a new one is due and there are no random bytes for it. */
static const struct ticket_key *sealing_key(void) {
    if (ring.keys[0].made != 0 && ring.now - ring.keys[0].made < TICKET_KEY_PERIOD)
        return &ring.keys[0];
    cleanup(erase_key) struct ticket_key key;
    if (RAND_priv_bytes((uint8_t *)&key, sizeof key) != 1)
        return NULL;
    key.made = ring.now;
    memmove(&ring.keys[1], &ring.keys[0], sizeof ring.keys - sizeof key);
    ring.keys[0] = key;
    return &ring.keys[0];
}

static const struct ticket_key *key_named(const uint8_t *name) {
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (ring.keys[i].made != 0 && memcmp(ring.keys[i].name, name, NAME_SIZE) == 0)
            return &ring.keys[i];
    return NULL;
}

/* Returns 0 to do without the ticket, 1 to use it, 2 to replace it as well, or -1. */
static int on_ticket(SSL *tls, uint8_t *name, uint8_t *iv, EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac,
                     int is_sealing) {
    cleanup(erase_key) struct ticket_key key = {0};
    pthread_mutex_lock(&ring.lock);
    advance(clock_now());
    const struct ticket_key *found = is_sealing ? sealing_key() : key_named(name);
    if (found)
        key = *found;
    const bool is_old = ring.now - key.made >= TICKET_KEY_PERIOD;
    pthread_mutex_unlock(&ring.lock);
    if (!found)
        return is_sealing ? -1 : 0;
    if (is_sealing) {
        memcpy(name, key.name, NAME_SIZE);
        if (RAND_bytes(iv, IV_SIZE) != 1)
            return -1;
    }
    char digest[] = "SHA256";
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, key.mac_key, sizeof key.mac_key),
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0), OSSL_PARAM_END};
    if (!EVP_CipherInit_ex2(cipher, ring.cipher, key.cipher_key, iv, is_sealing, NULL) ||
        !EVP_MAC_CTX_set_params(mac, parameters))
        return -1;
    /* A TLS 1.3 client uses each ticket once. */
    return !is_sealing && (is_old || SSL_version(tls) == TLS1_3_VERSION) ? 2 : 1;
}

bool ticket_keys_attach(SSL_CTX *context) {
    if (!ring.cipher)
        ring.cipher = EVP_CIPHER_fetch(NULL, "AES-256-CBC", NULL);
    SSL_CTX_set_timeout(context, TICKET_LIFETIME / SECOND);
    return ring.cipher && SSL_CTX_set_tlsext_ticket_key_evp_cb(context, on_ticket);
}

void ticket_keys_save(struct state_writer *writer) {
    pthread_mutex_lock(&ring.lock);
    for (size_t i = 0; i < KEY_COUNT && ring.keys[i].made != 0; i++) {
        const size_t record = state_begin(writer, STATE_TICKET_KEY);
        state_put_fields(writer, key_fields, &ring.keys[i]);
        state_end(writer, record);
    }
    pthread_mutex_unlock(&ring.lock);
}

int ticket_keys_restore(const struct state_reader *reader) {
    size_t count = 0;
    state_for_each_record (record, reader, STATE_TICKET_KEY)
        if (count < KEY_COUNT && state_get_fields(record, key_fields, &ring.keys[count++]) < 0)
            return -EBADMSG;
    return 0;
}
