/* The forms that a password takes in a login to MySQL or MariaDB. Pure. */
#pragma once

#include "base/buffer.h"

#define MYSQL_NONCE_SIZE 20

enum mysql_plugin {
    MYSQL_NATIVE_PASSWORD,
    MYSQL_CACHING_SHA2_PASSWORD,
    MYSQL_OTHER_PLUGIN,
};

/* Each appends to `out`, and returns 0, or -EINVAL if OpenSSL refuses. */

/* The proof of the password for one of the two known plugins. An empty password has none. */
int mysql_password_scramble(enum mysql_plugin plugin, const char *password,
                            const uint8_t nonce[static MYSQL_NONCE_SIZE], struct buffer *out);

/* The password itself, for the holder of an RSA key that is given in PEM form. */
int mysql_password_encrypt(const char *password, const uint8_t nonce[static MYSQL_NONCE_SIZE],
                           const void *pem, size_t pem_length, struct buffer *out);
