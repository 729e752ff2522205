#include "tls/keys.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/params.h>
#include <string.h>

/* In both versions, the cipher of a suite decides its hash. */
static const struct hash {
    const char *name;
    size_t length;
} hashes[AEAD_CIPHERS] = {
    [AEAD_AES_128_GCM] = {OSSL_DIGEST_NAME_SHA2_256, 32},
    [AEAD_AES_256_GCM] = {OSSL_DIGEST_NAME_SHA2_384, 48},
    [AEAD_CHACHA20_POLY1305] = {OSSL_DIGEST_NAME_SHA2_256, 32},
};

/* OpenSSL only reads these, but has one type for what it reads and what it writes. */
static OSSL_PARAM input(const char *name, unsigned type, const void *data, size_t length) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (OSSL_PARAM)OSSL_PARAM_DEFN(name, type, (void *)(uintptr_t)data, length);
}

static OSSL_PARAM bytes_input(const char *name, const void *data, size_t length) {
    return input(name, OSSL_PARAM_OCTET_STRING, data, length);
}

static OSSL_PARAM hash_input(const struct hash *hash) {
    return input(OSSL_KDF_PARAM_DIGEST, OSSL_PARAM_UTF8_STRING, hash->name, strlen(hash->name));
}

static EVP_KDF_CTX *kdf_new(const char *name) {
    EVP_KDF *method = EVP_KDF_fetch(NULL, name, NULL);
    EVP_KDF_CTX *kdf = EVP_KDF_CTX_new(method);
    EVP_KDF_free(method);
    return kdf;
}

static int kdf_finish(EVP_KDF_CTX *kdf, bool has_derived) {
    EVP_KDF_CTX_free(kdf);
    if (has_derived)
        return 0;
    ERR_clear_error();
    return -ENOMEM;
}

/* HKDF-Expand-Label, with an empty context. */
static bool expand_label(EVP_KDF_CTX *kdf, const struct hash *hash, const uint8_t *secret,
                         const char *label, uint8_t *out, size_t length) {
    static const char prefix[] = "tls13 ";
    int mode = EVP_KDF_HKDF_MODE_EXPAND_ONLY;
    const OSSL_PARAM params[] = {OSSL_PARAM_int(OSSL_KDF_PARAM_MODE, &mode),
                                 hash_input(hash),
                                 bytes_input(OSSL_KDF_PARAM_KEY, secret, hash->length),
                                 bytes_input(OSSL_KDF_PARAM_PREFIX, prefix, strlen(prefix)),
                                 bytes_input(OSSL_KDF_PARAM_LABEL, label, strlen(label)),
                                 OSSL_PARAM_END};
    return kdf && EVP_KDF_derive(kdf, out, length, params) > 0;
}

static bool expand_secret(EVP_KDF_CTX *kdf, struct tls_keys *keys, enum aead_cipher cipher) {
    const struct hash *hash = &hashes[cipher];
    return expand_label(kdf, hash, keys->secret, "key", keys->key, aead_key_length(cipher)) &&
           expand_label(kdf, hash, keys->secret, "iv", keys->iv, sizeof keys->iv);
}

int tls_keys_from_secret(struct tls_keys *keys, enum aead_cipher cipher,
                         const uint8_t secret[static TLS_SECRET_MAX]) {
    *keys = (struct tls_keys){0};
    memcpy(keys->secret, secret, hashes[cipher].length);
    EVP_KDF_CTX *kdf = kdf_new(OSSL_KDF_NAME_TLS1_3_KDF);
    return kdf_finish(kdf, expand_secret(kdf, keys, cipher));
}

int tls_keys_update(struct tls_keys *keys, enum aead_cipher cipher) {
    const struct hash *hash = &hashes[cipher];
    struct tls_keys next = {0};
    EVP_KDF_CTX *kdf = kdf_new(OSSL_KDF_NAME_TLS1_3_KDF);
    const bool has_derived =
        expand_label(kdf, hash, keys->secret, "traffic upd", next.secret, hash->length) &&
        expand_secret(kdf, &next, cipher);
    if (has_derived)
        *keys = next;
    explicit_bzero(&next, sizeof next);
    return kdf_finish(kdf, has_derived);
}

int tls_keys_from_master(struct tls_keys *client, struct tls_keys *server, enum aead_cipher cipher,
                         const uint8_t master_secret[static TLS_SECRET_MAX],
                         const uint8_t client_random[static TLS_RANDOM],
                         const uint8_t server_random[static TLS_RANDOM]) {
    static const char label[] = "key expansion";
    const OSSL_PARAM params[] = {hash_input(&hashes[cipher]),
                                 bytes_input(OSSL_KDF_PARAM_SECRET, master_secret, TLS_SECRET_MAX),
                                 bytes_input(OSSL_KDF_PARAM_SEED, label, strlen(label)),
                                 bytes_input(OSSL_KDF_PARAM_SEED, server_random, TLS_RANDOM),
                                 bytes_input(OSSL_KDF_PARAM_SEED, client_random, TLS_RANDOM),
                                 OSSL_PARAM_END};
    uint8_t block[2 * (AEAD_KEY_MAX + AEAD_NONCE)] = {0};
    EVP_KDF_CTX *kdf = kdf_new(OSSL_KDF_NAME_TLS1_PRF);
    const bool has_derived = kdf && EVP_KDF_derive(kdf, block, sizeof block, params) > 0;

    const size_t key_length = aead_key_length(cipher);
    const size_t iv_length = cipher == AEAD_CHACHA20_POLY1305 ? AEAD_NONCE : TLS12_GCM_SALT;
    *client = *server = (struct tls_keys){0};
    memcpy(client->key, block, key_length);
    memcpy(server->key, block + key_length, key_length);
    memcpy(client->iv, block + 2 * key_length, iv_length);
    memcpy(server->iv, block + 2 * key_length + iv_length, iv_length);
    explicit_bzero(block, sizeof block);
    return kdf_finish(kdf, has_derived);
}
