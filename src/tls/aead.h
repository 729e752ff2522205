/*
 * OpenSSL's authenticated ciphers, for callers that keep their keys as plain bytes. A thread shares
 * one `struct aead` among all its sessions: an expanded key for each would take ten times the
 * memory of a session, to save a few percent of the time.
 */
#pragma once

#include <openssl/types.h>

#include "base/util.h"

#define AEAD_KEY_MAX 32
#define AEAD_NONCE 12
#define AEAD_TAG 16

/* The upgrade state stores these numbers. */
enum aead_cipher {
    AEAD_AES_128_GCM,
    AEAD_AES_256_GCM,
    AEAD_CHACHA20_POLY1305,
    AEAD_CIPHERS,
};

/* Starts out zeroed, and belongs to one thread. */
struct aead {
    struct aead_context {
        EVP_CIPHER_CTX *library;
        bool has_key;
        uint8_t key[AEAD_KEY_MAX]; /* the last one used, which need not be expanded again */
    } contexts[AEAD_CIPHERS];
};

struct aead_message {
    enum aead_cipher cipher;
    const uint8_t *key; /* AEAD_KEY_MAX bytes, of which the cipher may use only the first */
    uint8_t nonce[AEAD_NONCE];
    const uint8_t *associated; /* authenticated, but not encrypted */
    size_t associated_length;
    const uint8_t *text;
    size_t length;
};

/* From OpenSSL's NID. Returns an `enum aead_cipher`, or -EPROTONOSUPPORT. */
int aead_find_cipher(int nid);

size_t aead_key_length(enum aead_cipher cipher);

/*
 * Encrypts the text and then `trailer`, if that is not NULL, and adds the tag. `out` does not
 * overlap the text. Returns 0 or -ENOMEM.
 */
int aead_seal(struct aead *aead, const struct aead_message *message, const uint8_t *trailer,
              uint8_t *out);

/* The tag follows the text. Returns 0, -ENOMEM, or -EBADMSG, after which `out` must not be used. */
int aead_open(struct aead *aead, const struct aead_message *message, uint8_t *out);

void aead_free(struct aead *aead);
