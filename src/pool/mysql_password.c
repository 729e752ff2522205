#include "pool/mysql_password.h"

#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <string.h>

#define RSA_SIZE_MAX 1024 /* 8192 bits */

/* With H as the hash and S as H(H(password)), it is H(password) XOR H(S and the nonce). */
int mysql_password_scramble(enum mysql_plugin plugin, const char *password,
                            const uint8_t nonce[static MYSQL_NONCE_SIZE], struct buffer *out) {
    if (!password[0])
        return 0;
    const bool is_native = plugin == MYSQL_NATIVE_PASSWORD;
    const EVP_MD *hash = is_native ? EVP_sha1() : EVP_sha256();
    const size_t size = is_native ? SHA_DIGEST_LENGTH : SHA256_DIGEST_LENGTH;
    uint8_t proof[EVP_MAX_MD_SIZE], mask[EVP_MAX_MD_SIZE];
    uint8_t salted[EVP_MAX_MD_SIZE + MYSQL_NONCE_SIZE];
    /* The plugins differ in which of the two comes first. */
    memcpy(salted + (is_native ? 0 : size), nonce, MYSQL_NONCE_SIZE);
    if (!EVP_Digest(password, strlen(password), proof, NULL, hash, NULL) ||
        !EVP_Digest(proof, size, salted + (is_native ? MYSQL_NONCE_SIZE : 0), NULL, hash, NULL) ||
        !EVP_Digest(salted, size + MYSQL_NONCE_SIZE, mask, NULL, hash, NULL))
        return -EINVAL;
    for (size_t i = 0; i < size; i++)
        proof[i] ^= mask[i];
    buffer_append(out, proof, size);
    return 0;
}

int mysql_password_encrypt(const char *password, const uint8_t nonce[static MYSQL_NONCE_SIZE],
                           const void *pem, size_t pem_length, struct buffer *out) {
    uint8_t masked[RSA_SIZE_MAX], encrypted[RSA_SIZE_MAX];
    const size_t length = strlen(password) + 1;
    if (length > sizeof masked)
        return -EINVAL;
    for (size_t i = 0; i < length; i++)
        masked[i] = (uint8_t)password[i] ^ nonce[i % MYSQL_NONCE_SIZE];

    char no_passphrase[] = ""; /* or an encrypted key would prompt for one */
    BIO *input = BIO_new_mem_buf(pem, (int)pem_length);
    EVP_PKEY *key = input ? PEM_read_bio_PUBKEY(input, NULL, NULL, no_passphrase) : NULL;
    EVP_PKEY_CTX *context = key ? EVP_PKEY_CTX_new(key, NULL) : NULL;
    size_t size = sizeof encrypted;
    const bool ok = context && EVP_PKEY_get_size(key) <= RSA_SIZE_MAX &&
                    EVP_PKEY_encrypt_init(context) > 0 &&
                    EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING) > 0 &&
                    EVP_PKEY_encrypt(context, encrypted, &size, masked, length) > 0;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(input);
    if (ok)
        buffer_append(out, encrypted, size);
    return ok ? 0 : -EINVAL;
}
