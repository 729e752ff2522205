/*
 * From a handshake's secrets to the keys of its records, by OpenSSL's key derivation functions.
 * Each function returns 0 or -ENOMEM.
 */
#pragma once

#include "tls/aead.h"

#define TLS_SECRET_MAX 48
#define TLS_RANDOM 32

/* AES-GCM in TLS 1.2 derives this much of a nonce, and each record carries the rest. */
#define TLS12_GCM_SALT 4

/* What protects one direction. */
struct tls_keys {
    uint64_t sequence;              /* of the next record */
    uint8_t secret[TLS_SECRET_MAX]; /* TLS 1.3 derives the next keys from it */
    uint8_t key[AEAD_KEY_MAX];
    uint8_t iv[AEAD_NONCE];
};

/* TLS 1.3: the keys of a traffic secret (RFC 8446, 7.3), and those of the one after it (7.2). */
int tls_keys_from_secret(struct tls_keys *keys, enum aead_cipher cipher,
                         const uint8_t secret[static TLS_SECRET_MAX]);
int tls_keys_update(struct tls_keys *keys, enum aead_cipher cipher);

/* TLS 1.2: the keys with which each side writes (RFC 5246, 6.3). */
int tls_keys_from_master(struct tls_keys *client, struct tls_keys *server, enum aead_cipher cipher,
                         const uint8_t master_secret[static TLS_SECRET_MAX],
                         const uint8_t client_random[static TLS_RANDOM],
                         const uint8_t server_random[static TLS_RANDOM]);
