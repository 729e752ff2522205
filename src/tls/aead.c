#include "tls/aead.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <string.h>

static const struct {
    int nid;
    size_t key_length;
} ciphers[AEAD_CIPHERS] = {
    [AEAD_AES_128_GCM] = {NID_aes_128_gcm, 16},
    [AEAD_AES_256_GCM] = {NID_aes_256_gcm, 32},
    [AEAD_CHACHA20_POLY1305] = {NID_chacha20_poly1305, 32},
};

int aead_find_cipher(int nid) {
    for (int cipher = 0; cipher < AEAD_CIPHERS; cipher++)
        if (ciphers[cipher].nid == nid)
            return cipher;
    return -EPROTONOSUPPORT;
}

size_t aead_key_length(enum aead_cipher cipher) {
    return ciphers[cipher].key_length;
}

/* What stays in the thread's error queue would be blamed on its next handshake. */
static int fail(int error) {
    ERR_clear_error();
    return error;
}

static EVP_CIPHER_CTX *new_context(enum aead_cipher cipher) {
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    if (context &&
        !EVP_EncryptInit_ex2(context, EVP_get_cipherbynid(ciphers[cipher].nid), NULL, NULL, NULL))
        EVP_CIPHER_CTX_free(take_pointer(context));
    return context;
}

/* Returns a context that has taken all but the text, or NULL. */
static EVP_CIPHER_CTX *begin(struct aead *aead, const struct aead_message *message, bool seals) {
    struct aead_context *context = &aead->contexts[message->cipher];
    if (!context->library && !(context->library = new_context(message->cipher)))
        return NULL;
    const bool is_expanded =
        context->has_key && CRYPTO_memcmp(context->key, message->key, AEAD_KEY_MAX) == 0;
    memcpy(context->key, message->key, AEAD_KEY_MAX);
    int count;
    context->has_key = EVP_CipherInit_ex2(context->library, NULL, is_expanded ? NULL : message->key,
                                          message->nonce, seals, NULL) &&
                       EVP_CipherUpdate(context->library, NULL, &count, message->associated,
                                        (int)message->associated_length);
    return context->has_key ? context->library : NULL;
}

int aead_seal(struct aead *aead, const struct aead_message *message, const uint8_t *trailer,
              uint8_t *out) {
    uint8_t *tag = out + message->length + (trailer ? 1 : 0);
    OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, AEAD_TAG),
                           OSSL_PARAM_END};
    EVP_CIPHER_CTX *context = begin(aead, message, true);
    int count;
    const bool is_sealed =
        context && EVP_EncryptUpdate(context, out, &count, message->text, (int)message->length) &&
        (!trailer || EVP_EncryptUpdate(context, out + message->length, &count, trailer, 1)) &&
        EVP_EncryptFinal_ex(context, tag, &count) && EVP_CIPHER_CTX_get_params(context, params);
    return is_sealed ? 0 : fail(-ENOMEM);
}

int aead_open(struct aead *aead, const struct aead_message *message, uint8_t *out) {
    uint8_t tag[AEAD_TAG];
    memcpy(tag, message->text + message->length, sizeof tag);
    const OSSL_PARAM params[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, sizeof tag), OSSL_PARAM_END};
    EVP_CIPHER_CTX *context = begin(aead, message, false);
    if (!context)
        return fail(-ENOMEM);
    int count;
    const bool is_authentic =
        EVP_CIPHER_CTX_set_params(context, params) &&
        EVP_DecryptUpdate(context, out, &count, message->text, (int)message->length) &&
        EVP_DecryptFinal_ex(context, out + message->length, &count) > 0;
    return is_authentic ? 0 : fail(-EBADMSG);
}

void aead_free(struct aead *aead) {
    for (int cipher = 0; cipher < AEAD_CIPHERS; cipher++)
        EVP_CIPHER_CTX_free(aead->contexts[cipher].library);
    explicit_bzero(aead, sizeof *aead);
}
